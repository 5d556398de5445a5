package effects

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/state"
)

const (
	maxStepName        = 512
	maxStepResultBytes = 64 << 10
	// MaxSteps bounds the steps of one run of a program, and those that a record keeps.
	MaxSteps = 2000
)

// openStep is the step that a program is in.
type openStep struct {
	name string
	made instance.Product
}

// CheckStepName refuses a name that no step can have.
func CheckStepName(name string) error {
	if name == "" || len(name) > maxStepName {
		return fmt.Errorf("a step needs a name of 1 to %d bytes", maxStepName)
	}
	return nil
}

func (h *host) mayBeginStep(name string) error {
	switch {
	case h.start.Entry == protocol.EntryUndo:
		return errors.New("undo code can't run steps of its own: make it safe to repeat instead")
	case h.openStep != nil:
		return fmt.Errorf("the step %s began inside the step %s, which has failed or not ended", name, h.openStep.name)
	case slices.Contains(h.made.Steps, name):
		return fmt.Errorf("the program has two steps named %s", name)
	case len(h.made.Steps) == MaxSteps:
		return fmt.Errorf("the program has more than %d steps", MaxSteps)
	}
	return nil
}

func (h *host) beginStep(ctx context.Context, name string) (protocol.Reply, error) {
	reply := protocol.Reply{Step: &protocol.StepState{Name: name}}
	if err := cmp.Or(CheckStepName(name), h.mayBeginStep(name)); err != nil {
		return reply, err
	}
	h.made.Steps = append(h.made.Steps, name)
	if err := h.runOwedUndo(ctx, name); err != nil {
		return reply, err
	}
	record := h.journal.Record()
	mark := record.Step(h.stepScope, name)
	if mark == nil && h.predatesRecord() {
		reply.Step.Finished = true
		return reply, h.assumeDone(ctx, name)
	}
	done := mark.Done(h.providerData)
	redo := record.Pending.Redo == state.StepRef{Scope: h.stepScope, Name: name} && !record.Pending.Redone
	if done && !redo {
		reply.Step.Finished, reply.Step.Result = true, mark.Result
		return reply, h.skipStep(ctx, *mark)
	}
	work := "run the step " + name
	if err := h.backend.Milestone(work); err != nil {
		return reply, err
	}
	h.openStep = &openStep{name: name}
	h.backend.Work(work)
	if done {
		// The installed revision relies on its earlier run, so the mark stays, and a failure doesn't undo it.
		return reply, nil
	}
	begun := state.Step{Name: name, Scope: h.stepScope, Revision: record.LastRevision + 1, Data: maps.Clone(h.providerData)}
	if _, ofBinding := h.stepScope.Dependent(); ofBinding {
		begun.Revision = record.LastRevision
	}
	return reply, h.journal.Update(ctx, func(record *state.Record) { record.PutStep(begun) })
}

// predatesRecord reports whether the program's steps are taken to have run before the record was lost.
func (h *host) predatesRecord() bool {
	if !h.journal.Pending().Recovers {
		return false
	}
	if dependent, ofBinding := h.stepScope.Dependent(); ofBinding {
		return h.inst.Record.Binding(dependent) != nil
	}
	return h.stepScope == ""
}

func (h *host) assumeDone(ctx context.Context, name string) error {
	h.backend.Work("take the step " + name + " as done")
	return h.journal.Update(ctx, func(record *state.Record) {
		record.PutStep(state.Step{Name: name, Scope: h.stepScope, Finished: true, Data: maps.Clone(h.providerData)})
	})
}

// skipStep adds what a finished step made to the product. It applies those of its objects that are gone, or all if the user's patches or the namespace have changed.
func (h *host) skipStep(ctx context.Context, mark state.Step) error {
	items, err := h.runner.loadStored(ctx, mark.Objects, mark.Secrets)
	if err == nil {
		items, err = h.patched(ctx, items)
	}
	if err != nil {
		return err
	}
	h.made.Objects.Add(items...)
	h.made.AddExports(mark.Exports)
	h.made.Secrets = collect.Union(h.made.Secrets, mark.Secrets)
	h.made.Notes = append(h.made.Notes, mark.Notes...)
	for name, value := range h.journal.Pending().Renewed {
		h.inst.Secrets.Stage(name, value)
	}
	items = slices.DeleteFunc(items, func(item object.Item) bool { return object.IsJob(item.ID()) })
	outdated := h.inst.Current != nil && (!h.inst.Current.SamePatches(h.release) || h.inst.Record.IsMoved())
	items, err = h.runner.withoutExisting(ctx, items, func(object.ID) bool { return !outdated })
	if err != nil {
		return err
	}
	return h.backend.Apply(ctx, items)
}

func (h *host) endStep(ctx context.Context, result json.RawMessage) error {
	step := h.openStep
	if step == nil {
		return errors.New("the program ended a step that it hadn't begun")
	}
	if len(result) > maxStepResultBytes {
		return fmt.Errorf("the result of the step %s is larger than %d KiB", step.name, maxStepResultBytes>>10)
	}
	h.openStep = nil
	if len(result) > 0 {
		h.backend.DependsOn("the result of the step " + step.name)
	}
	return h.journal.Update(ctx, func(record *state.Record) {
		mark := record.Step(h.stepScope, step.name)
		mark.Finished, mark.Result, mark.Objects = true, result, step.made.Objects.Encoded()
		mark.Secrets, mark.Exports, mark.Notes = step.made.Secrets, step.made.Exports, step.made.Notes
		if record.Pending.Redo == (state.StepRef{Scope: h.stepScope, Name: step.name}) {
			record.Pending.Redone = true
		}
	})
}
