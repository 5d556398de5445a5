// Package reconcile plans to bring a cluster to what a file says: which instances it changes, takes over, removes or leaves.
package reconcile

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/inspect"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/txn"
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
	// NeverInstalled lists the instances, of any file, whose first install was undone.
	NeverInstalled []state.Summary
	// Dependencies holds the builds that the instances' dependencies are to have, if they are needed.
	Dependencies map[state.Key]repoindex.Build
	// OverwritePaused lets the file change a paused instance, at the cost of its hand edits.
	OverwritePaused bool
	// Only, if not empty, names the entries to sync. What they need is synced too, and nothing is removed.
	Only    []state.Key
	Settled Settled
}

// Plan is a plan, and what a sync does or leaves undone besides.
type Plan struct {
	*plan.Plan
	// TakeOvers need the user's yes, as changes do.
	TakeOvers []TakeOver
	// HeldBack has, for each instance that can't be brought to the file now, the reason and the way on.
	HeldBack []string
	// Outcomes has one for each instance that the sync changes, has found as it should be, or leaves out.
	Outcomes []Outcome
}

// LeftOut returns the outcomes of the instances that have failed, or are skipped.
func (p *Plan) LeftOut() []Outcome {
	return slices.DeleteFunc(slices.Clone(p.Outcomes), func(o Outcome) bool { return !o.Result.leftOut() })
}

// Differs reports whether the cluster is not as the file says.
func (p *Plan) Differs() bool { return len(p.Changes)+len(p.TakeOvers)+len(p.LeftOut()) > 0 }

// Env is what a sync works with.
type Env struct {
	Store     *instance.Store
	Chooser   choose.Chooser
	Inspector inspect.Inspector
	// Plan resolves and plans a request. It adds to the request's Optionals.
	Plan func(context.Context, choose.Request) (*plan.Plan, error)
}

// Sync plans to bring the cluster to a file. Present lists what is installed, including instances whose records are unreadable.
// An instance that can't be planned is set aside with those that depend on it, and the rest is planned again.
func (env Env) Sync(ctx context.Context, place installed.Place, desired Desired, present []state.Summary) (*Plan, error) {
	for _, entry := range desired.Instances {
		env.Store.Redactor.Add(entry.Hidden...)
	}
	scope, damageMarked := newScope(desired, present, !env.Chooser.Options.NoRecommends), false
	for {
		r := &reconciler{env: env, place: place, desired: desired, present: present, scope: scope, unlisted: map[state.Key]*txn.Change{}, paused: map[state.Key]*pause{}}
		before := scope.excluded()
		p, err := r.reconcile(ctx)
		if state.Unreadable(err) && !damageMarked {
			// A record can be damaged behind a sound summary, which only reading it shows.
			present, damageMarked = env.markDamaged(ctx, present), true
			continue
		}
		if err == nil {
			scope.narrow(p.Plan)
			if scope.excluded() == before {
				r.blameProblems(p.Plan) // else they may come from what is now left alone
			}
		} else if fatal := r.blame(ctx, err); fatal != nil {
			return nil, env.Store.Redactor.Error(fatal)
		}
		switch {
		case scope.excluded() > before:
		case err != nil:
			return nil, env.Store.Redactor.Error(r.explain(err))
		default:
			r.conclude(p)
			return p, nil
		}
	}
}

// reconciler makes one plan for a file.
type reconciler struct {
	env     Env
	place   installed.Place
	desired Desired
	present []state.Summary
	scope   *scope

	// request is the last that was planned. Changes are those that were chosen for it, if it came so far.
	request choose.Request
	changes []*txn.Change

	listed   []*listing
	unlisted map[state.Key]*txn.Change
	// unrecorded is looked for only if something might leave.
	unrecorded []installed.Use
	// examined lists the instances that no other needs, and whose uses by any object are therefore in unrecorded.
	examined []state.Key
	// wanted lists those of them that stay for objects which the sync itself writes.
	wanted []state.Key
	// unbinding holds the goals from [reconciler.strandedBindings].
	unbinding []*choose.Goal
	paused    map[state.Key]*pause
	notices   []string
	heldBack  []string
	// heldKeys names the instances in heldBack.
	heldKeys []state.Key
}

// hold leaves out an instance that has not failed, but can't be synced now.
func (r *reconciler) hold(key state.Key, reason string) {
	r.heldBack, r.heldKeys = append(r.heldBack, reason), append(r.heldKeys, key)
}

func (r *reconciler) reconcile(ctx context.Context) (*Plan, error) {
	for _, key := range r.desired.Unlisted {
		r.env.Store.Locks.Expect(key)
	}
	if err := r.loadListed(ctx); err != nil {
		return nil, err
	}
	if err := r.loadUnlisted(ctx); err != nil {
		return nil, err
	}
	if err := r.findPaused(ctx); err != nil {
		return nil, err
	}
	goals, err := r.listedGoals()
	if err != nil {
		return nil, err
	}
	planned, err := r.settle(ctx, goals)
	if err != nil {
		return nil, err
	}
	r.reportPaused(planned)
	r.checkStops(planned)
	r.notices = append(r.notices, r.keptSeries(planned.Members)...)
	p := &Plan{Plan: planned, HeldBack: r.heldBack}
	p.Notices = append(p.Notices, r.notices...)
	if err := r.rememberSecrets(ctx, planned); err != nil {
		return nil, err
	}
	r.claim(p)
	return p, nil
}

func (r *reconciler) loadUnlisted(ctx context.Context) error {
	readable := slices.DeleteFunc(slices.Clone(r.desired.Unlisted), func(key state.Key) bool {
		return !r.scope.plans(key) || r.unreadableCause(key, nil) != nil
	})
	instances, err := r.env.Store.LoadEach(ctx, readable)
	if err != nil {
		return err
	}
	for _, inst := range instances {
		c := txn.NewChange(inst)
		// It may have changed hands since it was listed.
		if r.desired.claimOn(c) != ClaimNone {
			r.unlisted[c.Key] = c
		}
	}
	if len(r.unlisted) == 0 {
		return nil
	}
	found := installed.Set{Summaries: r.present}
	err = found.AddUnrecordedUses(ctx, r.env.Store)
	r.unrecorded = found.Unrecorded
	return err
}

// settle plans until it is known what leaves: only a plan shows which of the dependencies the programs still ask for.
func (r *reconciler) settle(ctx context.Context, listed []*choose.Goal) (*plan.Plan, error) {
	request := choose.Request{Place: r.place, Optionals: choose.Optionals{}, Pins: r.desired.pins(), Amend: r.vet}
	staying := append(r.unremovable(), r.wanted...)
	leaving, err := r.unused(ctx, plan.Empty(), slices.AppendSeq(slices.Clone(staying), maps.Keys(r.desired.Dependencies)))
	if err != nil {
		return nil, err
	}
	for {
		request.Goals = slices.Concat(listed, r.leftovers(leaving), r.unbinding)
		r.request, r.changes = request, nil
		p, err := r.env.Plan(ctx, request)
		if err != nil {
			return nil, err
		}
		if len(p.Routes) > 0 {
			return p, nil // nothing leaves before the last hop
		}
		wanted, err := r.usedByPlanned(ctx, p, leaving)
		if err != nil {
			return nil, err
		}
		if len(wanted) > 0 {
			r.wanted = append(r.wanted, wanted...)
			return r.settle(ctx, listed)
		}
		more, err := r.unused(ctx, p, staying)
		if err != nil {
			return nil, err
		}
		maps.Copy(more, leaving)
		if len(more) > len(leaving) {
			leaving = more
			continue
		}
		unbinding, err := r.strandedBindings(ctx, p)
		if err != nil {
			return nil, err
		}
		if len(unbinding) == 0 {
			r.reportUsed(p, leaving)
			return p, nil
		}
		r.unbinding = append(r.unbinding, unbinding...)
	}
}

// unused returns those of the unneeded instances that no object uses either.
func (r *reconciler) unused(ctx context.Context, p *plan.Plan, spared []state.Key) (map[state.Key]bool, error) {
	for _, key := range slices.SortedFunc(maps.Keys(r.unneeded(p, spared)), state.Key.Compare) {
		if slices.Contains(r.examined, key) {
			continue
		}
		uses, err := installed.ObjectUses(ctx, r.env.Store.Cluster, r.unlisted[key].Instance)
		if err != nil {
			return nil, err
		}
		r.examined, r.unrecorded = append(r.examined, key), append(r.unrecorded, uses...)
	}
	return r.unneeded(p, spared), nil
}

// usedByPlanned returns those of the leaving instances that the plan's own objects would rely on, such as a new chart's Certificate.
func (r *reconciler) usedByPlanned(ctx context.Context, p *plan.Plan, leaving map[state.Key]bool) ([]state.Key, error) {
	if len(leaving) == 0 {
		return nil, nil
	}
	planned := map[object.ID]*object.Object{}
	for _, m := range p.Changing() {
		for _, item := range m.Result.Objects.Items() {
			planned[item.ID()] = m.Change.Mark(item)
		}
	}
	var used []state.Key
	for key := range leaving {
		uses, err := installed.ObjectUses(ctx, installed.WithPlanned(r.env.Store.Cluster, planned), r.unlisted[key].Instance)
		if err != nil {
			return nil, err
		}
		uses = slices.DeleteFunc(uses, func(use installed.Use) bool { return planned[use.Object] == nil || leaving[use.User] })
		if len(uses) > 0 {
			used, r.unrecorded = append(used, key), append(r.unrecorded, uses...)
		}
	}
	return used, nil
}

// reportUsed says which objects keep the instances that would otherwise leave.
func (r *reconciler) reportUsed(p *plan.Plan, leaving map[state.Key]bool) {
	lasting := slices.DeleteFunc(slices.Clone(r.unrecorded), func(use installed.Use) bool { return leaving[use.User] || p.Ends(use) })
	for _, key := range r.examined {
		if !leaving[key] {
			r.notices = append(r.notices, installed.WhyStaying(lasting, key)...)
		}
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
	for key, c := range r.unlisted {
		if r.desired.claimOn(c) == ClaimChange || r.protects(key) || r.scope.spares(key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// explain adds to a failure to plan what the sync has kept as it is, which may be the cause.
func (r *reconciler) explain(err error) error {
	kept := slices.Concat(r.heldBack, r.keptSeries(nil))
	if len(kept) == 0 {
		return err
	}
	return fmt.Errorf("%w\n%s", err, strings.Join(kept, "\n"))
}

// unneeded returns those of the unlisted instances that nothing else uses, once the plan is carried out.
func (r *reconciler) unneeded(p *plan.Plan, spared []state.Key) map[state.Key]bool {
	uses := map[state.Key][]state.Key{}
	for _, summary := range assumeUses(r.present) {
		uses[summary.Key()] = summary.Relations.Providers()
	}
	for _, m := range p.Members {
		if c := m.Change; c.Target != nil {
			uses[c.Key] = c.Relations.Providers()
		}
	}
	for _, u := range r.unrecorded {
		if !p.Ends(u) {
			uses[u.User] = append(uses[u.User], u.Provider)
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
		if c := r.unlisted[key]; c == nil {
			keep(providers...)
		} else if c.Record.Held && c.Reason == state.ReasonDependency {
			keep(key)
		}
	}
	return leaving
}

// leftovers says what becomes of the instances that the file has brought, and doesn't list.
func (r *reconciler) leftovers(leaving map[state.Key]bool) []*choose.Goal {
	var goals []*choose.Goal
	for _, key := range slices.SortedFunc(maps.Keys(r.unlisted), state.Key.Compare) {
		c := new(*r.unlisted[key])
		if leaving[key] {
			goals = append(goals, choose.Removal(c.Instance, false))
			continue
		}
		if c.Active() == nil || r.protects(key) {
			continue
		}
		build, follows := r.pinToFollow(c)
		delisted := c.Reason != state.ReasonDependency
		if !follows && !delisted && c.Record.Pending == nil {
			continue
		}
		if !follows {
			build = c.Active().Build()
		}
		goal := &choose.Goal{Change: c, Builds: []repoindex.Build{build}, MayHop: true}
		if delisted {
			c.Reason, goal.Notice = state.ReasonDependency, r.scope.label(key)+" is no longer listed, and stays as a dependency for as long as something needs it"
		}
		goals = append(goals, goal)
	}
	return goals
}
