package installer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/pkgformat"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// Desired is what a file wants of a cluster, with every version chosen.
type Desired struct {
	// Syncer is what records are to say of the file. Its namespace is for the instances that name none.
	Syncer state.Syncer
	// Claims says, by their identity, which of the files that records name are this one.
	Claims    map[state.Syncer]Claim
	Instances []DesiredInstance
	// Unlisted names the instances that the file has brought, and doesn't list.
	Unlisted []state.Key
	// Dependencies holds the builds that the instances' dependencies are to have, if they are needed.
	Dependencies map[state.Key]repoindex.Build
	// OverwritePaused lets the file change a paused instance, at the cost of its hand edits.
	OverwritePaused bool
}

// SyncPlan is a plan, and what a sync does or leaves undone besides.
type SyncPlan struct {
	*Plan
	// TakeOvers need the user's yes, as changes do.
	TakeOvers []TakeOver
	// HeldBack has, for each instance that can't be brought to the file now, the reason and the way on.
	HeldBack []string
}

// Differs reports whether the cluster is not as the file says.
func (p *SyncPlan) Differs() bool { return len(p.Changes)+len(p.TakeOvers)+len(p.HeldBack) > 0 }

// Survey lists what is installed, wholly or in part, in every namespace that the user may look in.
// It includes the instances whose records are unreadable.
func (in *Installer) Survey(ctx context.Context, place Place) ([]state.Summary, error) {
	found, err := in.survey(ctx, place, true)
	return slices.DeleteFunc(found.summaries, func(s state.Summary) bool { return !there(s) && !s.Status.Unreadable() }), err
}

// Sync plans to bring the cluster to a file. Present is from [Installer.Survey].
func (in *Installer) Sync(ctx context.Context, place Place, desired Desired, present []state.Summary) (*SyncPlan, error) {
	p, err := in.newReconciler(place, desired, present).reconcile(ctx)
	if state.Unreadable(err) {
		// A record can be damaged behind a sound summary, which only reading it shows.
		p, err = in.newReconciler(place, desired, in.markDamaged(ctx, present)).reconcile(ctx)
	}
	return p, in.secrets.error(err)
}

// reconciler makes one plan for a file.
type reconciler struct {
	in      *Installer
	place   Place
	desired Desired
	present []state.Summary

	listed   []*listing
	unlisted map[state.Key]*member
	// unrecorded is looked for only if something might leave.
	unrecorded []use
	paused     map[state.Key]*pause
	notices    []string
	heldBack   []string
}

func (in *Installer) newReconciler(place Place, desired Desired, present []state.Summary) *reconciler {
	return &reconciler{in: in, place: place, desired: desired, present: present, unlisted: map[state.Key]*member{}, paused: map[state.Key]*pause{}}
}

func (r *reconciler) reconcile(ctx context.Context) (*SyncPlan, error) {
	if err := r.loadListed(ctx); err != nil {
		return nil, err
	}
	if err := r.loadUnlisted(ctx); err != nil {
		return nil, err
	}
	if err := r.findPaused(ctx); err != nil {
		return nil, err
	}
	wishes, err := r.listedWishes()
	if err != nil {
		return nil, err
	}
	plan, err := r.settle(ctx, wishes)
	if err != nil {
		return nil, r.explain(err)
	}
	r.reportPaused(plan)
	r.notices = append(r.notices, r.keptMajors(plan.members)...)
	p := &SyncPlan{Plan: plan, HeldBack: r.heldBack}
	p.Notices = append(p.Notices, r.notices...)
	if err := r.rememberSecrets(ctx, plan); err != nil {
		return nil, err
	}
	return p, r.claim(p)
}

func (r *reconciler) loadUnlisted(ctx context.Context) error {
	for _, key := range r.desired.Unlisted {
		if r.unreadableCause(key, nil) != nil {
			continue
		}
		m, err := r.in.load(ctx, key)
		if err != nil {
			return err
		}
		// It may have changed hands since the survey.
		if r.desired.claimOn(m) != ClaimNone {
			r.unlisted[key] = m
		}
	}
	if len(r.unlisted) == 0 {
		return nil
	}
	found := survey{summaries: r.present}
	err := r.in.addUnrecordedUses(ctx, &found)
	r.unrecorded = found.unrecorded
	return err
}

// settle plans until it is known what leaves: only a plan shows which of the dependencies the programs still ask for.
func (r *reconciler) settle(ctx context.Context, listed []*wish) (*Plan, error) {
	resolution := resolution{Installer: r.in, ctx: ctx, place: r.place, options: options{}, pins: r.desired.pins()}
	staying := r.unremovable()
	leaving := r.unneeded(nil, slices.AppendSeq(slices.Clone(staying), maps.Keys(r.desired.Dependencies)))
	for {
		p, err := resolution.settle(slices.Concat(listed, r.leftovers(leaving)))
		if err != nil {
			return nil, err
		}
		more := r.unneeded(p.members, staying)
		maps.Copy(more, leaving)
		if len(more) == len(leaving) {
			return p, nil
		}
		leaving = more
	}
}

// pins returns the dependencies' builds, newest first. It is never nil.
func (d Desired) pins() []repoindex.Build {
	pins := []repoindex.Build{}
	for _, build := range d.Dependencies {
		if !slices.ContainsFunc(pins, func(b repoindex.Build) bool { return b.Digest == build.Digest }) {
			pins = append(pins, build)
		}
	}
	slices.SortFunc(pins, func(a, b repoindex.Build) int { return pkgformat.Compare(b.Manifest, a.Manifest) })
	return pins
}

// unremovable lists the unlisted instances that stay even if nothing needs them.
func (r *reconciler) unremovable() []state.Key {
	var keys []state.Key
	for key, m := range r.unlisted {
		if r.desired.claimOn(m) == ClaimChange || r.protects(key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// explain adds to a failure to plan what the sync has kept as it is, which may be the cause.
func (r *reconciler) explain(err error) error {
	kept := slices.Concat(r.heldBack, r.keptMajors(nil))
	if len(kept) == 0 {
		return err
	}
	return fmt.Errorf("%w\n%s", err, strings.Join(kept, "\n"))
}

// unneeded returns those of the unlisted instances that nothing else uses, once the members have their targets.
func (r *reconciler) unneeded(members []*member, spared []state.Key) map[state.Key]bool {
	uses := map[state.Key][]state.Key{}
	for _, summary := range assumeUses(r.present) {
		uses[summary.Key()] = summary.Relations.Providers()
	}
	for _, m := range members {
		if m.target != nil {
			uses[m.key] = m.relations.Providers()
		}
	}
	for _, u := range r.unrecorded {
		if !slices.ContainsFunc(members, func(m *member) bool { return u.endsIn(m.planned.overlay) }) {
			uses[u.user] = append(uses[u.user], u.provider)
		}
	}
	leaving := map[state.Key]bool{}
	for key := range r.unlisted {
		leaving[key] = true
	}
	var keep func(keys ...state.Key)
	keep = func(keys ...state.Key) {
		for _, key := range keys {
			if leaving[key] {
				delete(leaving, key)
				keep(uses[key]...)
			}
		}
	}
	keep(spared...)
	for key, providers := range uses {
		if m := r.unlisted[key]; m == nil {
			keep(providers...)
		} else if m.record.Held && m.reason == state.ReasonDependency {
			keep(key)
		}
	}
	return leaving
}

// leftovers says what becomes of the instances that the file has brought, and doesn't list.
func (r *reconciler) leftovers(leaving map[state.Key]bool) []*wish {
	var wishes []*wish
	for _, key := range slices.SortedFunc(maps.Keys(r.unlisted), state.Key.Compare) {
		m := new(*r.unlisted[key])
		if leaving[key] {
			wishes = append(wishes, removal(m, false))
			continue
		}
		if m.active() == nil || r.protects(key) {
			continue
		}
		build, follows := r.pinToFollow(m)
		delisted := m.reason != state.ReasonDependency
		if !follows && !delisted && m.record.Pending == nil {
			continue
		}
		if !follows {
			build = m.active().build()
		}
		w := &wish{member: m, builds: []repoindex.Build{build}}
		if delisted {
			m.reason, w.notice = state.ReasonDependency, key.Name+" is no longer listed, and stays as a dependency for as long as something needs it"
		}
		wishes = append(wishes, w)
	}
	return wishes
}
