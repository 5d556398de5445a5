package state

import (
	"encoding/json"
	"slices"
)

// StepScope keeps the steps of different entry points apart.
type StepScope string

// ScopeRun holds the steps of an action or a removal, and a chart's hooks, which last for that one run.
const ScopeRun StepScope = "run"

// Step is the mark of a piece of work that runs once.
type Step struct {
	Name string `json:"name"`
	// Scope is empty for the steps of installs and upgrades.
	Scope StepScope `json:"scope,omitempty"`
	// Revision is the number of the revision that ran it, or was to. For a
	// binding's step it is the one that was installed at the time. It is
	// zero for a step that no revision can take back: one that has outlasted
	// its change for want of undo code, or that was only marked as done.
	Revision int  `json:"revision"`
	Finished bool `json:"finished,omitempty"`
	// Undoing is set once its undo has begun: its work can't be relied on any more.
	Undoing bool `json:"undoing,omitempty"`
	// UndoOwed says that its change was taken back with --no-hooks, so that any undo code has yet to run.
	UndoOwed bool `json:"undoOwed,omitempty"`
	// Hook says that the step is a chart's hook, or an event's hooks as a whole, and RanPods that it was a Job or a Pod.
	Hook    bool `json:"hook,omitempty"`
	RanPods bool `json:"ranPods,omitempty"`
	// Data holds, by requirement, the data of the providers that the program had bound to when the step began.
	Data    map[string]DataRef `json:"data,omitzero"`
	Result  json.RawMessage    `json:"result,omitempty"`
	Objects []json.RawMessage  `json:"objects,omitempty"`
	Secrets []SecretSpec       `json:"secrets,omitempty"`
	// Exports and Notes are what the step's work gave, for runs that skip it.
	Exports map[string]json.RawMessage `json:"exports,omitempty"`
	Notes   []string                   `json:"notes,omitempty"`
}

// DataRef names one state of a provider's data.
type DataRef struct {
	// Provider is as [Key.From] gives it. For is the binding's name, if that is not simply the dependent's.
	Provider string `json:"provider"`
	For      string `json:"for,omitempty"`
	// ID is the provider's [Record.DataID].
	ID string `json:"id,omitempty"`
}

// StepRef names a step of an instance.
type StepRef struct {
	Scope StepScope `json:"scope,omitempty"`
	Name  string    `json:"name"`
}

// Done reports whether the step's work stands, given the data that its instance's providers have now.
func (s *Step) Done(data map[string]DataRef) bool {
	return s != nil && s.Finished && !s.Undoing && len(s.ReplacedData(data)) == 0
}

// ReplacedData names, sorted, the requirements whose data is no longer that which the step worked on.
func (s *Step) ReplacedData(data map[string]DataRef) []string {
	var replaced []string
	for requirement, then := range s.Data {
		if now, bound := data[requirement]; bound && now != then {
			replaced = append(replaced, requirement)
		}
	}
	slices.Sort(replaced)
	return replaced
}

// Step returns the mark of a step, or nil.
func (r *Record) Step(scope StepScope, name string) *Step {
	if i := slices.IndexFunc(r.Steps, func(s Step) bool { return s.Scope == scope && s.Name == name }); i >= 0 {
		return &r.Steps[i]
	}
	return nil
}

// DropSteps clears the marks that match.
func (r *Record) DropSteps(match func(Step) bool) { r.Steps = slices.DeleteFunc(r.Steps, match) }

// DropHooks clears the marks of a chart's hooks.
func (r *Record) DropHooks() { r.DropSteps(func(s Step) bool { return s.Hook }) }

// StepsAfter returns the steps that later revisions than the given one began.
func (r *Record) StepsAfter(revision int) []Step {
	return slices.DeleteFunc(slices.Clone(r.Steps), func(s Step) bool { return s.Revision <= revision })
}

// PutStep replaces the mark of a step, in its place, or adds it.
func (r *Record) PutStep(mark Step) {
	if earlier := r.Step(mark.Scope, mark.Name); earlier != nil {
		*earlier = mark
		return
	}
	r.Steps = append(r.Steps, mark)
}

// UseStepsOf makes the record's steps those of a package. Another package's are set aside, for its return.
func (r *Record) UseStepsOf(pkg string) {
	if r.Package != "" && r.Package != pkg {
		if len(r.Steps) > 0 {
			if r.OtherSteps == nil {
				r.OtherSteps = map[string][]Step{}
			}
			r.OtherSteps[r.Package] = r.Steps
		}
		r.Steps = r.OtherSteps[pkg]
		delete(r.OtherSteps, pkg)
	}
	r.Package = pkg
}
