package cli

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/installer/hop"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/reconcile"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/state"
)

// journey is what a command has done so far, if its upgrades take several transactions.
type journey struct {
	// routes are as the user has agreed to them.
	routes []hop.Route
	// hops are the transactions that have committed.
	hops []report
	// stopped holds the approved changes of a sync that another instance's failure has stopped.
	stopped []*plan.Change
}

func (j *journey) addHop(committed report) {
	j.routes, j.hops = append(j.routes, committed.Routes...), append(j.hops, committed)
}

// covers reports whether a plan only goes on along the routes, or repeats what was stopped. Anything else needs a yes of its own.
func (j *journey) covers(p *reconcile.Plan) bool {
	isNew := func(c *plan.Change) bool { return c.Operation != state.OpBind && !j.isHop(c) && !j.repeats(c) }
	return len(j.hops)+len(j.stopped) > 0 && len(p.TakeOvers) == 0 && !slices.ContainsFunc(p.Changes, isNew)
}

// repeats reports whether a change is one that was stopped, with no object and no warning that the user has not seen.
func (j *journey) repeats(c *plan.Change) bool {
	i := slices.IndexFunc(j.stopped, func(was *plan.Change) bool { return was.Key == c.Key && was.Operation == c.Operation && was.To == c.To })
	if i < 0 {
		return false
	}
	was := j.stopped[i]
	isUnseen := func(now *plan.ObjectChange) bool {
		return now.Action != ssa.Unchanged && !slices.ContainsFunc(was.Objects, func(seen *plan.ObjectChange) bool {
			return seen.ObjectID == now.ObjectID && seen.Action == now.Action
		})
	}
	return !slices.ContainsFunc(c.Objects, isUnseen) && sets.New(was.Warnings...).HasAll(c.Warnings...)
}

func (j *journey) isHop(c *plan.Change) bool {
	return slices.ContainsFunc(j.routes, func(route hop.Route) bool {
		return route.Name == c.Name && route.Namespace == c.Namespace && slices.ContainsFunc(route.Hops, func(h hop.Hop) bool { return h.To == c.To })
	})
}

// explain adds to an error how far the command has come.
func (j *journey) explain(err error) error {
	var done []string
	for _, committed := range j.hops {
		for _, c := range committed.Changes {
			if j.isHop(c) {
				done = append(done, c.Name+" to "+c.To)
			}
		}
	}
	if err == nil || len(done) == 0 {
		return err
	}
	return fmt.Errorf("%w\nThe earlier hops stay committed: %s. The same command goes on from there", err, strings.Join(done, ", "))
}
