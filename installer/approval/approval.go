// Package approval holds a run to what its plan showed. It does no I/O.
package approval

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/ssa"
)

// Write is one thing that a plan showed for an object, or that a run is about to do.
type Write struct {
	Action ssa.Action
	// Digest identifies the manifest or the patch. For the deletion of data that was there before, it is the UID.
	Digest string
	// Forces names the fields that it takes from other managers.
	Forces []string
	// Provisional says that the plan showed it as depending on a result, so that the run's may differ.
	Provisional bool
}

// Approval is what the user agreed to for one instance. It doesn't change once the plan is made.
type Approval struct {
	// Writes holds what the plan showed, in order for each object.
	Writes map[object.ID][]Write
	// Provisional says that the plan told of a result which only a real run has, so that there may be writes which it didn't show.
	Provisional bool
	// Required holds the objects that the program must update before it ends.
	Required []object.ID
	// Milestones holds the steps and the point of no return that the plan came to.
	Milestones sets.Set[string]
	// AnyMilestone says that the program was given a value which may lead it to others.
	AnyMilestone bool
	// CalledOut holds the plan's warnings of what reaches past the sandbox.
	CalledOut sets.Set[string]
	// Recreatable holds the objects that the plan showed as recreated, or that the server couldn't try.
	Recreatable sets.Set[object.ID]
	// Displaces maps an object to those that must be deleted before it is written, as they hold something that it needs.
	Displaces map[object.ID][]object.ID
	// Pods holds the pods that the plan showed as holding up a rollout.
	Pods sets.Set[types.UID]
}

// Makes reports whether the plan creates or adopts an object.
func (a *Approval) Makes(id object.ID) bool {
	return slices.ContainsFunc(a.Writes[id], func(w Write) bool { return w.Action == ssa.Create || w.Action == ssa.Adopt })
}

// OnlyCreates reports whether the plan creates an object, and does nothing else to it.
func (a *Approval) OnlyCreates(id object.ID) bool {
	return len(a.Writes[id]) == 1 && a.Writes[id][0].Action == ssa.Create
}

// RequireUpdates makes the updates so far required, unless they depend on a result.
func (a *Approval) RequireUpdates() {
	for id, writes := range a.Writes {
		if writes[0].Action == ssa.Update && !writes[0].Provisional {
			a.Required = append(a.Required, id)
		}
	}
}

// DeviationError stops a run that does something other than its plan showed.
type DeviationError struct {
	// What says how, as the rest of a sentence that starts with "the program".
	What string
}

func (e *DeviationError) Error() string {
	return "the program " + e.What + "\nRun the command again to see a new plan. If this recurs, the package is at fault: " +
		"it may depend on the time, a random value, a map's order, or a result that it doesn't read in the plan"
}

// NeededError stops a run at something that its plan could not foresee, and would have called out.
type NeededError struct{ CallOuts []string }

func (e *NeededError) Error() string {
	return "stopped before something that the plan couldn't foresee, and that needs your yes: " + strings.Join(e.CallOuts, "; ") + "\nThe next plan shows it"
}

// PatchWrite describes a patch that turns before into after.
func PatchWrite(call protocol.Patch, before, after *object.Object) Write {
	write := Write{Action: ssa.Update, Digest: object.Digest(append([]byte(call.Type), call.Patch...))}
	if object.SameContent(before, after) {
		write.Action = ssa.Unchanged
	}
	return write
}
