package plan

import (
	"fmt"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/health"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/ssa"
)

// checkWait makes it a problem of the plan if a wait can't end.
func (rec *recorder) checkWait(wait cluster.Wait) {
	id := wait.ID()
	planned, _ := rec.overlay.Get(id)
	shown := rec.found.byID[id]
	var endless error
	switch {
	case wait.Gone:
	case wait.Condition != "":
		endless = health.CheckCondition(id, wait.Condition)
	case planned == nil || shown == nil || rec.change.Backward():
	case shown.before == nil || shown.Action == ssa.Recreate:
		rec.noteNeeds(planned)
		endless = health.CheckTimeout(planned, rec.timeout)
	case health.Rolls(planned):
		rec.noteNeeds(planned)
	}
	if endless != nil {
		rec.found.refuse(endless)
	}
}

// noteNeeds is for a workload that the change is about to wait for.
func (rec *recorder) noteNeeds(workload *object.Object) {
	for _, id := range health.Needs(workload) {
		// Running pods may well do without an installed object that someone has deleted.
		if planned, _ := rec.overlay.Get(id); planned == nil && !rec.applier.Installed().Has(id) {
			rec.found.neededEarly[id] = object.IDOf(workload)
		}
	}
}

// checkNotTooLate makes it a problem of the plan if an object is made only after a wait for pods that can't start without it.
func (rec *recorder) checkNotTooLate(id object.ID) {
	if workload, needed := rec.found.neededEarly[id]; needed {
		rec.found.refuse(fmt.Errorf("the wait for %s would never end: its pods need %s, which the package makes only afterwards\n"+
			"The package must make that first; in a chart, make it a hook of the same event, with a lower weight", workload, id))
	}
}
