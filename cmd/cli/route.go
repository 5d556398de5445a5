package cli

import (
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/hop"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/reconcile"
	"kpkg.dev/kpkg/state"
)

// journey is what a command has done so far, if its upgrades take several transactions.
type journey struct {
	// routes are as the user has agreed to them.
	routes []hop.Route
	// hops are the transactions that have committed.
	hops []report
}

// covers reports whether a plan only goes on along the routes. Anything else needs a yes of its own.
func (j *journey) covers(p *reconcile.Plan) bool {
	isNew := func(c *plan.Change) bool { return c.Operation != state.OpBind && !j.isHop(c) }
	return len(j.hops) > 0 && len(p.TakeOvers) == 0 && !slices.ContainsFunc(p.Changes, isNew)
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
