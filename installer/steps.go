package installer

import (
	"context"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/internal/message"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// StepRequest names a step of an instance.
type StepRequest struct {
	Instance, Step string
	// For names a dependent, for a step of its binding.
	For string
}

// find returns the step that is meant, whether or not it has begun. That of an unfinished action comes first.
func (request StepRequest) find(record *state.Record) state.StepRef {
	switch {
	case record.BindingNamed(request.For) != nil:
		return state.StepRef{Scope: state.BindingScope(record.BindingNamed(request.For).Dependent), Name: request.Step}
	case request.For != "":
		return state.StepRef{Scope: state.BindingScope(request.For), Name: request.Step}
	case record.Step(state.ScopeRun, request.Step) != nil:
		return state.StepRef{Scope: state.ScopeRun, Name: request.Step}
	}
	return state.StepRef{Name: request.Step}
}

// nearStep suggests a step that has begun, in place of one that hasn't.
func nearStep(record *state.Record, ref state.StepRef) string {
	var names []string
	for _, step := range record.Steps {
		if step.Scope == ref.Scope {
			names = append(names, step.Name)
		}
	}
	if near := message.Suggest(ref.Name, names); near != "" {
		return "; did you mean " + near + "?"
	}
	return ""
}

// RedoStep plans to run the installed program again, with one finished step taken as not done.
func (in *Installer) RedoStep(ctx context.Context, place installed.Place, request StepRequest) (*plan.Plan, error) {
	inst, err := installed.LoadPresent(ctx, in.store, place, request.Instance)
	if err != nil {
		return nil, err
	}
	c := txn.NewChange(inst)
	c.Op, c.Redo = state.OpReinstall, request.find(c.Record)
	if pending := c.Record.Pending; pending != nil && pending.Redo != c.Redo {
		return nil, &instance.UnfinishedError{Key: c.Key, Pending: c.Record.Pending}
	}
	named := c.Current.Output.Steps
	if binding := c.Record.BindingNamed(request.For); binding != nil {
		named = binding.Output.Steps
	}
	if c.Record.Step(c.Redo.Scope, c.Redo.Name) == nil && !slices.Contains(named, request.Step) {
		return nil, fmt.Errorf("%s has no step %q%s\nSee `kpkg steps %[1]s`", c.Key.Name, request.Step, nearStep(c.Record, c.Redo))
	}
	goal := &choose.Goal{Change: c, Text: request.Instance, Builds: []repoindex.Build{c.Current.Build()}, KeepsVersion: true}
	return in.resolve(ctx, place, []*choose.Goal{goal}, instance.Settings{})
}

// StepMarking is the marking of a step as done, before it is saved.
type StepMarking struct {
	// Remark says what the user should know first, if anything.
	Remark string
	// AlreadyDone says that there is nothing to save.
	AlreadyDone bool

	store  *instance.Store
	record *state.Record
}

// MarkStepDone prepares to have a step skipped from now on, as when its work was done by hand. It need not have begun.
func (in *Installer) MarkStepDone(ctx context.Context, place installed.Place, request StepRequest) (*StepMarking, error) {
	c, err := installed.LoadNamed(ctx, in.store, place, request.Instance)
	if err != nil {
		return nil, in.redact(err)
	}
	if request.For != "" && c.Record.BindingNamed(request.For) == nil {
		return nil, fmt.Errorf("%s has no binding for %s\nSee `kpkg steps %[1]s`", c.Key.Name, request.For)
	}
	if err := effects.CheckStepName(request.Step); err != nil {
		return nil, err
	}
	data, err := in.store.BoundData(ctx, &c)
	if err != nil {
		return nil, err
	}
	ref := request.find(c.Record)
	marking, mark := &StepMarking{store: in.store, record: c.Record}, c.Record.Step(ref.Scope, ref.Name)
	if mark == nil {
		marking.Remark = fmt.Sprintf("%s has no mark of a step %q, which will be skipped when the program comes to it%s", c.Key.Name, ref.Name, nearStep(c.Record, ref))
		c.Record.PutStep(state.Step{Name: ref.Name, Scope: ref.Scope, Finished: true, Data: data})
		return marking, nil
	}
	marking.AlreadyDone = mark.Done(data) && !mark.UndoOwed
	for _, requirement := range mark.ReplacedData(data) {
		mark.Data[requirement] = data[requirement]
	}
	mark.Finished, mark.Undoing, mark.UndoOwed = true, false, false
	return marking, nil
}

// Save writes the mark. The error is [instance.ErrStale] if the record has changed meanwhile.
func (s *StepMarking) Save(ctx context.Context) error {
	return s.store.Save(ctx, s.record)
}
