package installer

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/pkgformat"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// StepStatus says whether a step's work stands.
type StepStatus struct {
	Name string `json:"name"`
	// For names the dependent whose binding has the step, if one does.
	For  string `json:"for,omitempty"`
	Done bool   `json:"done"`
	// Revision is the one that ran it, or zero.
	Revision int `json:"revision,omitempty"`
	// Detail says why it is not done, or what is special about it.
	Detail string `json:"detail,omitempty"`
}

// StepRequest names a step of an instance.
type StepRequest struct {
	Instance, Step string
	// For names a dependent, for a step of its binding.
	For string
}

// Steps lists an instance's steps, in the order in which they began. It waits for no lock.
func (in *Installer) Steps(ctx context.Context, place Place, name string) ([]StepStatus, error) {
	summary, err := in.Locate(ctx, place, name)
	if err != nil {
		return nil, err
	}
	m, err := in.read(ctx, summary.Key())
	if err != nil {
		return nil, in.secrets.error(err)
	}
	return in.stepStatuses(ctx, m)
}

func (in *Installer) stepStatuses(ctx context.Context, m *member) ([]StepStatus, error) {
	statuses := []StepStatus{}
	if len(m.record.Steps) == 0 {
		return statuses, nil
	}
	data, err := in.boundData(ctx, m)
	if err != nil {
		return nil, err
	}
	for _, step := range m.record.Steps {
		status := StepStatus{Name: in.secrets.text(step.Name), Done: step.Done(data), Revision: step.Revision}
		if dependent, binding := step.Scope.Dependent(); binding {
			status.For = dependent
		}
		switch replaced := step.ReplacedData(data); {
		case !step.Finished:
			status.Detail = "begun, not finished"
		case step.Undoing:
			status.Detail = "partly undone"
		case len(replaced) > 0:
			status.Detail = "the data of " + strings.Join(replaced, " and ") + " was replaced since"
		case step.UndoOwed:
			status.Detail = "--no-hooks passed over its undo"
		}
		statuses = append(statuses, status)
	}
	return statuses, nil
}

// stepsDue returns the steps of the installed revision that the next change will run again.
func (in *Installer) stepsDue(ctx context.Context, m *member) ([]StepStatus, error) {
	if m.current == nil || m.record.Pending != nil {
		return nil, nil
	}
	statuses, err := in.stepStatuses(ctx, m)
	return slices.DeleteFunc(statuses, func(s StepStatus) bool {
		return s.Done || s.For != "" || !slices.Contains(m.current.output.Steps, s.Name)
	}), err
}

// boundData returns, by requirement, the present data of the providers that have a binding for an instance.
func (in *Installer) boundData(ctx context.Context, m *member) (map[string]state.DataRef, error) {
	data := map[string]state.DataRef{}
	for requirement, key := range m.record.Summary().Relations.Uses {
		if key.ClusterScoped() || key.Namespace != m.key.Namespace {
			continue
		}
		provider, err := in.store.Load(ctx, key)
		if state.Unreadable(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if provider.Binding(m.key.Name) != nil {
			data[requirement] = state.DataRef{Provider: key.Name, ID: provider.DataID}
		}
	}
	return data, nil
}

// find returns the step that is meant, whether or not it has begun. That of an unfinished action comes first.
func (request StepRequest) find(record *state.Record) state.StepRef {
	switch {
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
	if near := pkgformat.Suggest(ref.Name, names); near != "" {
		return "; did you mean " + near + "?"
	}
	return ""
}

// RedoStep plans to run the installed program again, with one finished step taken as not done.
func (in *Installer) RedoStep(ctx context.Context, place Place, request StepRequest) (*Plan, error) {
	m, err := in.loadPresent(ctx, place, request.Instance)
	if err != nil {
		return nil, err
	}
	m.op, m.redo = state.OpReinstall, request.find(m.record)
	if pending := m.record.Pending; pending != nil && pending.Redo != m.redo {
		return nil, m.unfinishedError()
	}
	named := m.current.output.Steps
	if binding := m.record.Binding(request.For); binding != nil {
		named = binding.Output.Steps
	}
	if m.record.Step(m.redo.Scope, m.redo.Name) == nil && !slices.Contains(named, request.Step) {
		return nil, fmt.Errorf("%s has no step %q%s\nSee `kpkg steps %[1]s`", m.key.Name, request.Step, nearStep(m.record, m.redo))
	}
	w := &wish{member: m, text: request.Instance, builds: []repoindex.Build{m.current.build()}, keepsVersion: true}
	return in.resolve(ctx, place, []*wish{w}, Settings{})
}

// checkRedo makes it a problem of the plan if the program doesn't come to the step that is to run again.
func (rec *recorder) checkRedo() {
	pending := rec.ledger.Pending
	if pending.Redo.Name != "" && !pending.Redone && !rec.cutShort {
		rec.refuse(fmt.Errorf("the program doesn't come to the step %s with this version and these values, so it can't be run again\n"+
			"Such a step is for one upgrade only: roll back to before it, and upgrade again", pending.Redo.Name))
	}
}

// StepMarking is the marking of a step as done, before it is saved.
type StepMarking struct {
	// Remark says what the user should know first, if anything.
	Remark string
	// AlreadyDone says that there is nothing to save.
	AlreadyDone bool

	in *Installer
	m  *member
}

// MarkStepDone prepares to have a step skipped from now on, as when its work was done by hand. It need not have begun.
func (in *Installer) MarkStepDone(ctx context.Context, place Place, request StepRequest) (*StepMarking, error) {
	m, err := in.loadNamed(ctx, place, request.Instance)
	if err != nil {
		return nil, in.secrets.error(err)
	}
	if request.For != "" && m.record.Binding(request.For) == nil {
		return nil, fmt.Errorf("%s has no binding for %s\nSee `kpkg steps %[1]s`", m.key.Name, request.For)
	}
	if err := checkStepName(request.Step); err != nil {
		return nil, err
	}
	data, err := in.boundData(ctx, m)
	if err != nil {
		return nil, err
	}
	ref := request.find(m.record)
	marking, mark := &StepMarking{in: in, m: m}, m.record.Step(ref.Scope, ref.Name)
	if mark == nil {
		marking.Remark = fmt.Sprintf("%s has no mark of a step %q, which will be skipped when the program comes to it%s", m.key.Name, ref.Name, nearStep(m.record, ref))
		m.record.PutStep(state.Step{Name: ref.Name, Scope: ref.Scope, Finished: true, Data: data})
		return marking, nil
	}
	marking.AlreadyDone = mark.Done(data) && !mark.UndoOwed
	for _, requirement := range mark.ReplacedData(data) {
		mark.Data[requirement] = data[requirement]
	}
	mark.Finished, mark.Undoing, mark.UndoOwed = true, false, false
	return marking, nil
}

// Save writes the mark. The error is [ErrStale] if the record has changed meanwhile.
func (s *StepMarking) Save(ctx context.Context) error {
	return s.in.underLock(ctx, []*member{s.m}, func(ctx context.Context) error { return s.in.store.Save(ctx, s.m.record) })
}
