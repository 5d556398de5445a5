package reconcile

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/internal/bisect"
	"kpkg.dev/kpkg/state"
)

// errNarrowed ends a plan whose goals have turned out to include some that must be skipped.
var errNarrowed = errors.New("an instance depends on one that has failed")

// vet is called with the chosen changes, before any program runs. Only they show an optional dependency on what is set aside.
func (r *reconciler) vet(ctx context.Context, changes []*txn.Change) error {
	before := r.scope.excluded()
	r.changes = changes
	if err := r.spareMoving(ctx, changes); err != nil {
		return err
	}
	r.spread()
	if r.scope.excluded() > before {
		return errNarrowed
	}
	return nil
}

// spread skips what relies on the instances that are set aside, and what can only be finished together with them.
func (r *reconciler) spread() {
	r.scope.spread(r.changes)
	for _, c := range r.changes {
		if c.Record.Pending == nil || c.Op.Removes() {
			continue
		}
		for _, other := range c.Record.Pending.Members {
			if r.scope.isAside(other) && r.scope.present[other].Operation != "" {
				r.scope.skip(c.Key, other, "it has an unfinished transaction with %s")
			}
		}
	}
	r.scope.spread(r.changes)
}

// blame sets aside the instances that have made a plan fail, if it can find any. It returns an error that must end the sync.
func (r *reconciler) blame(ctx context.Context, err error) error {
	failures, named := errors.AsType[*plan.Failures](err)
	switch {
	case cluster.Interrupted(ctx, err):
		return err
	case errors.Is(err, errNarrowed):
		return nil
	case named:
		for key, failure := range *failures {
			r.scope.fail(key, failure.Error())
		}
	case !r.blameValues():
		if err := r.blameGoals(ctx); err != nil {
			return err
		}
	}
	r.spread()
	return nil
}

// blameValues finds the commonest fault with no request, and reports whether there was any.
func (r *reconciler) blameValues() (found bool) {
	if r.changes != nil || len(r.request.Goals) == 0 {
		return false
	}
	for _, l := range r.listed {
		if _, err := instance.NewRelease(l.entry.Package, state.Input{}, l.Overrides, r.env.Store.Redactor); err != nil {
			r.scope.fail(l.Key, err.Error())
			found = true
		}
	}
	return found
}

// blameGoals looks for the goals without which the rest can be planned. It runs no program if the resolver has refused them.
func (r *reconciler) blameGoals(ctx context.Context) error {
	chosen := r.changes != nil
	try := func(goals []*choose.Goal) (err error) {
		request := r.request
		request.Goals, request.Amend, request.Optionals = goals, nil, maps.Clone(request.Optionals)
		if chosen {
			_, err = r.env.Plan(ctx, request)
		} else {
			_, err = r.env.Chooser.Resolve(ctx, request)
		}
		return err
	}
	needs := func(a, b *choose.Goal) bool {
		together := a.Record.Pending != nil && b.Record.Pending != nil && a.Record.Pending.Transaction == b.Record.Pending.Transaction
		return together || r.scope.mayNeed(a.Key, b.Key)
	}
	fatal := func(err error) bool { return cluster.Interrupted(ctx, err) }
	culprits, err := bisect.Search[*choose.Goal]{Items: r.request.Goals, Try: try, Needs: needs, Fatal: fatal}.Culprits()
	staying, leaving := map[state.Key]error{}, map[state.Key]error{}
	for goal, failure := range culprits {
		if goal.Op.Removes() {
			leaving[goal.Key] = r.explain(failure)
		} else {
			staying[goal.Key] = r.explain(failure)
		}
	}
	// A removal may be refused only because one of the others is missing, and the next plan then doesn't ask for it.
	if len(staying) == 0 {
		staying = leaving
	}
	r.scope.failOrSkip(staying)
	return err
}

// blameProblems sets aside the instances that have problems in a plan.
func (r *reconciler) blameProblems(p *plan.Plan) {
	if len(p.ProblemsOf) == 0 {
		return
	}
	moves := findMoves(p)
	for _, key := range slices.SortedFunc(maps.Keys(p.ProblemsOf), state.Key.Compare) {
		var problems []string
		for _, problem := range p.ProblemsOf[key] {
			problems = append(problems, withoutName(key, problem))
		}
		if i := slices.IndexFunc(moves, func(m move) bool { return m.to == key }); i >= 0 {
			problems = append(problems, moves[i].advice())
		}
		r.scope.fail(key, strings.Join(problems, "\n"))
	}
	for _, m := range moves {
		m.hold(r.scope)
	}
	r.spread()
}

// conclude gives a finished plan its outcomes.
func (r *reconciler) conclude(p *Plan) {
	s := r.scope
	outcomes := map[state.Key]Outcome{}
	note := func(key state.Key, result Result, reason string) {
		outcomes[key] = Outcome{Key: key, Name: key.Name, Namespace: s.homeOf(key), Result: result, Reason: r.env.Store.Redactor.Text(reason)}
	}
	for _, l := range r.listed {
		if len(p.Routes) > 0 {
			note(l.Key, Planned, "") // it is compared with the file only after the last hop
		} else {
			note(l.Key, Unchanged, "")
		}
	}
	for _, m := range p.Members {
		c := m.Change
		takenOver := slices.ContainsFunc(p.TakeOvers, func(t TakeOver) bool { return t.Name == c.Key.Name && t.Namespace == c.Namespace })
		if m.Changes || takenOver {
			outcomes[c.Key] = Outcome{Key: c.Key, Name: c.Key.Name, Namespace: c.Namespace, Result: Planned}
		}
	}
	for i, key := range r.heldKeys {
		note(key, Skipped, r.heldBack[i])
	}
	needed := s.neededByNamed(p.Plan)
	for key, setback := range s.aside {
		if len(r.desired.Only) == 0 || needed[key] {
			note(key, setback.result, setback.reason)
		}
	}
	for _, key := range slices.Concat(s.listed, slices.SortedFunc(maps.Keys(outcomes), state.Key.Compare)) {
		if outcome, found := outcomes[key]; found {
			p.Outcomes = append(p.Outcomes, outcome)
			delete(outcomes, key)
		}
	}
}
