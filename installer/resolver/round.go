package resolver

import (
	"context"
	"slices"
)

// round is one search, over the releases that are known when it starts and
// those of the new instances that it comes to consider.
type round struct {
	*indexedProblem
	search
	variables []*variable // requests, then installed instances, then new ones as they come up
	byRef     map[Ref]*variable
	offers    map[string][]*variable // by the names that any of their releases answers to
	conflicts map[string][]*rule     // by the name that they are against
	wants     []*rule                // requirements and recommendations that may bring something in
	twins     []*variable            // new instances of a package that their namespace has already
	unasked   map[string]*variable   // wildcards for what the Source has under a name
	answers   map[question]literal

	reconsider bool // a twin has come up, which earlier decisions did not try to avoid
}

func newRound(ix *indexedProblem, budget int) *round {
	return &round{
		indexedProblem: ix, search: search{budget: budget}, byRef: map[Ref]*variable{}, answers: map[question]literal{},
		offers: map[string][]*variable{}, conflicts: map[string][]*rule{}, unasked: map[string]*variable{},
	}
}

// run settles the variables, or returns the proof that this can't be done.
func (r *round) run(ctx context.Context) (proof *clause, err error) {
	for i := range r.Requests {
		r.addRequest(&r.Requests[i])
	}
	for i := range r.Installed {
		if instance := &r.Installed[i]; r.requested[instance.Ref] == nil && !r.removing[instance.Ref] {
			if err := r.addInstalled(instance); err != nil {
				return nil, err
			}
		}
	}
	for {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if r.budget < 0 {
			return nil, errTooHard
		}
		if broken := r.propagate(); broken != nil {
			if proof := r.learn(broken); proof != nil {
				return proof, nil
			}
			continue
		}
		r.budget -= len(r.variables) + len(r.wants)
		if err := r.expandSettled(); err != nil {
			return nil, err
		}
		if r.reconsider {
			r.reconsider = false
			r.backjump(0)
		}
		if len(r.queue) > 0 {
			continue
		}
		l, ok := r.next()
		if !ok {
			return nil, nil
		}
		r.decide(l)
	}
}

func (r *round) expandSettled() error {
	for _, v := range r.variables {
		if i := v.domain.first(); !v.expanded[i] && v.settled() {
			if err := r.expand(v, i); err != nil {
				return err
			}
		}
	}
	return nil
}

// next returns the next thing to try. A decision is only given up once it is
// proved impossible beside earlier ones, so this order is the order of preference.
func (r *round) next() (literal, bool) {
	for _, v := range r.variables[:len(r.Requests)] {
		if !v.settled() {
			return v.is(v.domain.first()), true
		}
	}
	for _, want := range r.wants {
		if old := want.subject.v.instance; old != nil && want.taken == nil && len(want.options) > 0 && want.subject.holds() {
			if o := want.options[0]; o.v.existing() && o.v.Ref == old.Uses[want.need.name] && o.possible() && !o.holds() {
				return o, true
			}
		}
	}
	for _, v := range r.twins {
		if v.domain.has(0) && !v.settled() {
			return v.is(0), true
		}
	}
	for _, staying := range []bool{true, false} {
		for _, v := range r.variables {
			if v.instance != nil && !v.settled() && v.best().current == staying {
				return v.is(v.domain.first()), true
			}
		}
	}
	for _, want := range r.wants {
		if want.taken != nil && !want.taken.settled() && want.subject.holds() {
			return want.taken.is(on), true
		}
	}
	// What must be there anyway goes first, as it may settle a choice of providers.
	for _, v := range r.variables {
		if !v.settled() && v.best().release != nil {
			return v.is(v.domain.first()), true
		}
	}
	for _, want := range r.wants {
		if want.subject.holds() && !want.skipped() && !slices.ContainsFunc(want.options, literal.holds) {
			return want.options[slices.IndexFunc(want.options, literal.possible)], true
		}
	}
	return literal{}, false
}

func (r *rule) skipped() bool { return r.taken != nil && !r.taken.domain.has(on) }

// openWildcards reports whether the solution has wildcards, and has the next round look them up.
func (r *round) openWildcards() (found bool) {
	for _, v := range r.variables {
		if v.best().wildcard {
			r.opened[v.Ref], found = true, true
		}
	}
	for name, v := range r.unasked {
		if v.best().wildcard {
			r.openedNames[name], found = true, true
		}
	}
	return found
}
