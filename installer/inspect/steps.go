package inspect

import (
	"context"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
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

// Steps lists an instance's steps, in the order in which they began. It waits for no lock.
func (in Inspector) Steps(ctx context.Context, place installed.Place, name string) ([]StepStatus, error) {
	summary, err := installed.Locate(ctx, in.Store, place, name)
	if err != nil {
		return nil, err
	}
	inst, err := in.Store.Read(ctx, summary.Key())
	if err != nil {
		return nil, in.Store.Redactor.Error(err)
	}
	return in.stepStatuses(ctx, &inst)
}

func (in Inspector) stepStatuses(ctx context.Context, inst *instance.Instance) ([]StepStatus, error) {
	statuses := []StepStatus{}
	if len(inst.Record.Steps) == 0 {
		return statuses, nil
	}
	data, err := in.Store.BoundData(ctx, inst)
	if err != nil {
		return nil, err
	}
	for _, step := range inst.Record.Steps {
		status := StepStatus{Name: in.Store.Redactor.Text(step.Name), Done: step.Done(data), Revision: step.Revision}
		if dependent, binding := step.Scope.Dependent(); binding {
			status.For = dependent
			if made := inst.Record.Binding(dependent); made != nil {
				status.For = made.String()
			}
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
func (in Inspector) stepsDue(ctx context.Context, inst *instance.Instance) ([]StepStatus, error) {
	if inst.Current == nil || inst.Record.Pending != nil {
		return nil, nil
	}
	statuses, err := in.stepStatuses(ctx, inst)
	return slices.DeleteFunc(statuses, func(s StepStatus) bool {
		return s.Done || s.For != "" || !slices.Contains(inst.Current.Output.Steps, s.Name)
	}), err
}
