package approval

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/ssa"
)

// Gate allows or refuses each write of one run. A nil Gate allows everything. It is safe for concurrent use.
type Gate struct {
	approval *Approval
	// open allows any write that calls for no warning.
	open bool

	mu sync.Mutex
	// asked holds the objects that the run has asked about.
	asked sets.Set[object.ID]
}

// NewGate returns the gate for the run of an approved plan.
func NewGate(approval *Approval) *Gate {
	return &Gate{approval: approval, asked: sets.New[object.ID]()}
}

// Open returns a gate for code whose writes no plan lists: a check, or undo code after a failure.
// It still refuses what a plan would have called out.
func (g *Gate) Open() *Gate {
	if g == nil {
		return nil
	}
	return &Gate{approval: g.approval, open: true, asked: sets.New[object.ID]()}
}

// Allow judges an apply, a patch or a Job. Powers describes what the result would grant, and is called only for a write that the plan didn't show.
func (g *Gate) Allow(id object.ID, w Write, powers func() []string) error {
	if g == nil {
		return nil
	}
	first := g.ask(id)
	planned := g.approval.Writes[id]
	if slices.ContainsFunc(planned, func(p Write) bool { return covers(p, w, first) || g.replacesJob(id, p, w) }) {
		return nil
	}
	if !g.mayDiffer(planned, first) {
		return deviation(id, planned, w)
	}
	if w.Action == ssa.Unchanged {
		return nil
	}
	return g.AllowCallOuts(powers()...)
}

// ask reports whether this is the run's first write of an object.
func (g *Gate) ask(id object.ID) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	first := !g.asked.Has(id)
	g.asked.Insert(id)
	return first
}

// covers reports whether a planned write is the one that the run is about to make.
// After the first, an object's state is the run's own doing, so only the content has to match.
func covers(planned, actual Write, first bool) bool {
	if planned.Digest != actual.Digest || planned.Action == ssa.Delete {
		return false
	}
	if first && len(newlyForced(planned, actual)) > 0 {
		return false
	}
	deletionFinished := planned.Action == ssa.Recreate && actual.Action == ssa.Create
	return !first || planned.Action == actual.Action || actual.Action == ssa.Unchanged || deletionFinished
}

// replacesJob reports whether the plan showed a Job as recreated, and the old one has meanwhile gone by itself.
func (g *Gate) replacesJob(id object.ID, planned, actual Write) bool {
	gone := actual.Action == ssa.Create || actual.Action == ssa.Recreate
	return gone && object.IsJob(id) && g.approval.Recreatable.Has(id) && planned.Action == ssa.Update && planned.Digest == actual.Digest
}

// LeavesInPlace reports whether the plan found an object and didn't replace it, and the run has not yet come to it.
func (g *Gate) LeavesInPlace(id object.ID) bool {
	if g == nil || g.open || g.hasAsked(id) || g.approval.Recreatable.Has(id) {
		return false
	}
	planned := g.approval.Writes[id]
	if len(planned) == 0 || planned[0].Provisional {
		return false
	}
	return slices.Contains([]ssa.Action{ssa.Unchanged, ssa.Update, ssa.Adopt}, planned[0].Action)
}

func newlyForced(planned, actual Write) []string {
	return sets.List(sets.New(actual.Forces...).Delete(planned.Forces...))
}

// mayDiffer reports whether the plan said that a write depends on a result.
func (g *Gate) mayDiffer(planned []Write, first bool) bool {
	switch {
	case g.open:
		return true
	case first && len(planned) > 0:
		return planned[0].Provisional
	}
	return g.approval.Provisional || slices.ContainsFunc(planned, func(p Write) bool { return p.Provisional })
}

func deviation(id object.ID, planned []Write, actual Write) error {
	if len(planned) == 0 {
		return &DeviationError{fmt.Sprintf("tried to write %s, which the plan didn't show", id)}
	}
	if fields := newlyForced(planned[0], actual); len(fields) > 0 && planned[0].Action == actual.Action {
		return &DeviationError{fmt.Sprintf("would now overwrite %s of %s, which someone has set since the plan", strings.Join(fields, ", "), id)}
	}
	if planned[0].Digest == actual.Digest {
		return &DeviationError{fmt.Sprintf("would now have to %s %s, for which the plan showed %q: the object has changed since", actual.Action, id, planned[0].Action)}
	}
	return &DeviationError{fmt.Sprintf("tried to write %s with other content than the plan showed", id)}
}

// AllowCallOuts returns a [NeededError] for those of the warnings that the plan didn't give.
func (g *Gate) AllowCallOuts(callOuts ...string) error {
	if g == nil {
		return nil
	}
	missing := slices.DeleteFunc(slices.Clone(callOuts), g.approval.CalledOut.Has)
	if len(missing) > 0 {
		return &NeededError{missing}
	}
	return nil
}

// AllowMilestone judges a step or a point of no return.
func (g *Gate) AllowMilestone(what string) error {
	if g == nil || g.open || g.approval.AnyMilestone || g.approval.Milestones.Has(what) {
		return nil
	}
	return &DeviationError{"would now " + what + ", which the plan didn't show"}
}

// AllowRecreate judges the deletion of an object whose update the server has refused as immutable.
func (g *Gate) AllowRecreate(id object.ID) error {
	if g == nil || g.approval.Recreatable.Has(id) || g.mayDiffer(g.approval.Writes[id], false) {
		return nil
	}
	return &DeviationError{fmt.Sprintf("would now have to recreate %s, which the plan didn't show", id)}
}

// AllowDelete judges a deletion. Scratch says that the object is this change's own, and no part of the installed revision.
// Data goes only if the plan showed that very object, whatever it could or couldn't foresee.
func (g *Gate) AllowDelete(live object.Live, scratch bool) error {
	if g == nil {
		return nil
	}
	id, planned := live.ID(), g.approval.Writes[live.ID()]
	isData := object.IsData(id, live.Object)
	shown := slices.ContainsFunc(planned, func(p Write) bool {
		sameObject := p.Digest == string(live.Object.GetUID()) || p.Digest == ""
		return p.Action == ssa.Delete && sameObject
	})
	switch {
	case shown:
	case isData:
		return &DeviationError{fmt.Sprintf("would now lose the data %s, whose deletion the plan didn't show", id)}
	case !scratch && !g.mayDiffer(planned, !g.hasAsked(id)):
		return &DeviationError{fmt.Sprintf("would now delete %s, which the plan didn't show", id)}
	}
	return nil
}

// Deleted notes that the run has deleted an object. A later write of it is then a creation, whatever action the plan showed.
func (g *Gate) Deleted(id object.ID) {
	if g != nil {
		g.ask(id)
	}
}

func (g *Gate) hasAsked(id object.ID) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.asked.Has(id)
}

// AllowResult compares what the program has made in all with what it made in the plan.
// That finds what no single write shows: an object that was left out, or that ends in one of its earlier states.
func (g *Gate) AllowResult(planned, actual *object.Inventory) error {
	if g == nil {
		return nil
	}
	for _, id := range g.approval.Required {
		if !g.hasAsked(id) {
			return leftOut(id)
		}
	}
	for _, item := range planned.Items() {
		id := item.ID()
		if g.mayDiffer(g.approval.Writes[id], false) {
			continue
		}
		made, ok := actual.Get(id)
		if !ok {
			return leftOut(id)
		}
		if !bytes.Equal(made.Encoded, item.Encoded) {
			return &DeviationError{fmt.Sprintf("left %s with other content than the plan showed", id)}
		}
	}
	return nil
}

func leftOut(id object.ID) error {
	return &DeviationError{fmt.Sprintf("left out %s, which the plan showed", id)}
}
