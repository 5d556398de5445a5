package installer

import (
	"fmt"
	"slices"

	"kpkg.dev/kpkg/installer/patch"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

// Claim is what a file may do with the instances that a record gives to some file.
type Claim int

// The claims.
const (
	// ClaimNone is for another file. Its instances may be listed, but not changed.
	ClaimNone Claim = iota
	// ClaimChange is for a file that seems to be this one, with no proof. Its instances may be changed, but not removed or taken.
	ClaimChange
	// ClaimKeep is for this very file.
	ClaimKeep
	// ClaimMoved is for a file that the user says has become this one.
	ClaimMoved
)

// TakeOver is an instance that the file comes to keep, though a person or another file installed it.
type TakeOver struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	// From is the file that has kept it. It is empty for an instance that was installed by hand.
	From string `json:"from,omitempty"`
	// DroppedValues are stored and not in the file, and ReplacedValues are otherwise there. Secrets are masked.
	DroppedValues  []pkgformat.Setting `json:"droppedValues,omitempty"`
	ReplacedValues []pkgformat.Setting `json:"replacedValues,omitempty"`
	// DroppedPatches describes the stored patches that the file lacks.
	DroppedPatches []string `json:"droppedPatches,omitempty"`
}

// keeper returns the file that keeps an instance. It is zero if none does.
func (m *member) keeper() state.Syncer {
	if !m.present() {
		return state.Syncer{}
	}
	return m.record.Sync
}

func (d Desired) claimOn(m *member) Claim { return d.Claims[m.keeper().Identity()] }

// syncerFor returns what a record is to say of the file. The listing is nil for a dependency.
func (d Desired) syncerFor(l *listing) state.Syncer {
	syncer := d.Syncer.Identity()
	if l == nil {
		return syncer
	}
	syncer.Overlay = l.instance.Overlay
	if l.instance.Namespace == "" && !l.key.ClusterScoped() {
		syncer.Namespace = d.Syncer.Namespace
	}
	return syncer
}

// claim settles which file keeps each instance of the plan, and each that the plan leaves as it is.
func (r *reconciler) claim(p *SyncPlan) error {
	for _, m := range r.ownMembers() {
		if m.present() && m.record.Pending == nil && !slices.Contains(keysOf(p.members), m.key) {
			if err := r.in.addIdle(p.Plan, m); err != nil {
				return err
			}
		}
	}
	for _, m := range p.members {
		heldBack := r.paused[m.key] != nil && r.paused[m.key].heldBack
		if m.op.Removes() || heldBack {
			continue
		}
		m.syncer = r.newKeeper(p, m)
		if m.present() && m.syncer != m.record.Sync && !m.planned.changes() {
			m.record.Sync, m.untidy = m.syncer, true
		}
	}
	return nil
}

// newKeeper returns the file that keeps a member after the sync, and tells the plan what the user must know of that.
func (r *reconciler) newKeeper(p *SyncPlan, m *member) state.Syncer {
	l, keeper := r.listing(m.key), m.keeper()
	ours := r.desired.syncerFor(l)
	changes := m.target != nil && m.planned.changes()
	switch claim := r.desired.claimOn(m); {
	case !m.present():
		return ours
	case l == nil && r.unlisted[m.key] == nil:
		return keeper // a provider that only serves the file's instances
	case claim == ClaimKeep:
		return ours
	case claim == ClaimChange:
		if changes {
			p.Notices = append(p.Notices, fmt.Sprintf("%s is kept by %s, which seems to be this file in another place, so it is changed", m.key.Name, keeper))
		}
		return keeper
	case claim == ClaimMoved || keeper.ID == "":
	case m.record.Reason == state.ReasonDependency && changes:
		// Another file only needs it, and this one says how it is to be.
	default:
		if changes {
			p.Problems = append(p.Problems, fmt.Sprintf("%s in namespace %s is kept by another file, %s\n"+
				"Change it there. If that file has become this one, add --moved-from %s; to take only this instance from it, first run `kpkg mark user %[1]s -n %[2]s`",
				m.key.Name, m.namespace, keeper, keeper.Place()))
		}
		return keeper
	}
	p.TakeOvers = append(p.TakeOvers, r.in.takeOver(m))
	return ours
}

func (in *Installer) takeOver(m *member) TakeOver {
	t := TakeOver{Name: m.key.Name, Namespace: m.namespace}
	if keeper := m.keeper(); keeper.ID != "" {
		t.From = keeper.String()
	}
	stored := m.active()
	if stored == nil || m.target == nil {
		return t
	}
	wanted := in.settings(m.target)
	for _, setting := range in.settings(stored) {
		switch {
		case !slices.ContainsFunc(wanted, func(s pkgformat.Setting) bool { return s.Key == setting.Key }):
			t.DroppedValues = append(t.DroppedValues, setting)
		case !sameValue(setting.Key, stored, m.target):
			t.ReplacedValues = append(t.ReplacedValues, setting)
		}
	}
	for _, p := range stored.input.Patches {
		if !slices.ContainsFunc(m.target.input.Patches, func(q state.Patch) bool { return sameEffect(p, q) }) {
			t.DroppedPatches = append(t.DroppedPatches, patch.Describe(p)+", from "+p.File)
		}
	}
	return t
}

// sameValue reports whether a setting is the same in two releases, which its display may not show.
func sameValue(key string, stored, target *release) bool {
	edit, _ := pkgformat.Keep(key, stored.input.Values)
	values, err := target.schema.Edit(target.input.Values, []pkgformat.Edit{edit})
	return err == nil && sameJSON(values, target.input.Values)
}
