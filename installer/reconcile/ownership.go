package reconcile

import (
	"encoding/json"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/patch"
	"kpkg.dev/kpkg/installer/phase"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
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
	DroppedValues  []pkgvalues.Setting `json:"droppedValues,omitempty"`
	ReplacedValues []pkgvalues.Setting `json:"replacedValues,omitempty"`
	// DroppedPatches describes the stored patches that the file lacks.
	DroppedPatches []string `json:"droppedPatches,omitempty"`
}

// keeper returns the file that keeps an instance. It is zero if none does.
func keeperOf(c *txn.Change) state.Syncer {
	if !c.Present() {
		return state.Syncer{}
	}
	return c.Record.Sync
}

func (d Desired) claimOn(c *txn.Change) Claim { return d.Claims[keeperOf(c).Identity()] }

// syncerFor returns what a record is to say of the file. The listing is nil for a dependency.
func (d Desired) syncerFor(l *listing) state.Syncer {
	syncer := d.Syncer.Identity()
	if l == nil {
		return syncer
	}
	syncer.Overlay = l.entry.Overlay
	if l.entry.Namespace == "" && !l.Key.ClusterScoped() {
		syncer.Namespace = d.Syncer.Namespace
	}
	return syncer
}

// claim settles which file keeps each instance of the plan, and each that the plan leaves as it is.
func (r *reconciler) claim(p *Plan) {
	for _, c := range r.ownInstances() {
		if phase.Of(c.Record) == phase.Installed && p.Member(c.Key) == nil {
			p.Members = append(p.Members, plan.Idle(c))
		}
	}
	namespaces := r.namespaces()
	for _, m := range p.Members {
		c := m.Change
		heldBack := r.paused[c.Key] != nil && r.paused[c.Key].heldBack
		waitsForLastHop := len(p.Routes) > 0 && c.Target == nil
		if c.Op.Removes() || heldBack || waitsForLastHop {
			continue
		}
		c.Syncer = r.newKeeper(p, m)
		if isOwn := r.listing(c.Key) != nil || r.unlisted[c.Key] != nil || !c.Present(); isOwn && c.Syncer.Identity() == r.desired.Syncer.Identity() {
			c.Syncer.Elsewhere = elsewhere(namespaces, c.Key.Namespace, keeperOf(c).Elsewhere)
		}
		if c.Present() && c.Syncer != c.Record.Sync && !m.Changes {
			c.Record.Sync, c.Untidy = c.Syncer, true
		}
	}
}

// newKeeper returns the file that keeps a member after the sync, and tells the plan what the user must know of that.
func (r *reconciler) newKeeper(p *Plan, m *plan.Member) state.Syncer {
	c := m.Change
	l, keeper := r.listing(c.Key), keeperOf(c)
	ours := r.desired.syncerFor(l)
	changes := c.Target != nil && m.Changes
	switch claim := r.desired.claimOn(c); {
	case !c.Present():
		return ours
	case l == nil && r.unlisted[c.Key] == nil:
		return keeper // a provider that only serves the file's instances
	case claim == ClaimKeep:
		return ours
	case claim == ClaimChange:
		if changes {
			p.Notices = append(p.Notices, fmt.Sprintf("%s is kept by %s, which seems to be this file in another place, so it is changed", r.scope.label(c.Key), keeper))
		}
		return keeper
	case claim == ClaimMoved || keeper.ID == "":
	case c.Record.Reason == state.ReasonDependency && changes:
		// Another file only needs it, and this one says how it is to be.
	default:
		if changes {
			p.Refuse(c.Key, fmt.Sprintf("%s in namespace %s is kept by another file, %s\n"+
				"Change it there. If that file has become this one, add --moved-from %s; to take only this instance from it, first run `kpkg mark user %[1]s -n %[2]s`",
				c.Key.Name, c.Namespace, keeper, keeper.Place()))
		}
		return keeper
	}
	p.TakeOvers = append(p.TakeOvers, r.env.takeOver(c))
	return ours
}

func (env Env) takeOver(c *txn.Change) TakeOver {
	t := TakeOver{Name: c.Key.Name, Namespace: c.Namespace}
	if keeper := keeperOf(c); keeper.ID != "" {
		t.From = keeper.String()
	}
	stored := c.Active()
	if stored == nil || c.Target == nil {
		return t
	}
	wanted := c.Target.Settings(env.Store.Redactor)
	for _, setting := range stored.Settings(env.Store.Redactor) {
		switch {
		case !slices.ContainsFunc(wanted, func(s pkgvalues.Setting) bool { return s.Key == setting.Key }):
			t.DroppedValues = append(t.DroppedValues, setting)
		case setting.Value == "null" && slices.Contains(wanted, setting):
			// Only a chart stores a null, which sameValue would take for a deletion.
		case !sameValue(setting.Key, stored, c.Target):
			t.ReplacedValues = append(t.ReplacedValues, setting)
		}
	}
	for _, p := range stored.Input.Patches {
		if !slices.ContainsFunc(c.Target.Input.Patches, func(q state.Patch) bool { return sameEffect(p, q) }) {
			t.DroppedPatches = append(t.DroppedPatches, patch.Describe(p)+", from "+p.File)
		}
	}
	return t
}

// sameValue reports whether a setting is the same in two releases, which its display may not show.
func sameValue(key string, stored, target *instance.Release) bool {
	// An edit rounds a chart's other long integers, so both sides go through one.
	withValueOf := func(rel *instance.Release) (json.RawMessage, error) {
		edit, _ := pkgvalues.Keep(key, rel.Input.Values)
		return target.Schema.Edit(target.Input.Values, []pkgvalues.Edit{edit})
	}
	before, beforeErr := withValueOf(stored)
	after, afterErr := withValueOf(target)
	return beforeErr == nil && afterErr == nil && object.SameJSON(before, after)
}
