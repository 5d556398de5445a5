package installer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

const (
	maxStepName        = 512
	maxStepResultBytes = 64 << 10
	maxSteps           = 2000
)

func checkStepName(name string) error {
	if name == "" || len(name) > maxStepName {
		return fmt.Errorf("a step needs a name of 1 to %d bytes", maxStepName)
	}
	return nil
}

func (s *session) beginStep(ctx context.Context, name string) (protocol.Reply, error) {
	reply := protocol.Reply{Step: &protocol.StepState{Name: name}}
	if err := checkStepName(name); err != nil {
		return reply, err
	}
	switch {
	case s.entry == protocol.EntryUndo:
		return reply, errors.New("undo code can't run steps of its own: make it safe to repeat instead")
	case s.step != nil:
		return reply, fmt.Errorf("the step %s began inside the step %s, which has failed or not ended", name, s.stepName)
	case slices.Contains(s.steps, name):
		return reply, fmt.Errorf("the program has two steps named %s", name)
	case len(s.steps) == maxSteps:
		return reply, fmt.Errorf("the program has more than %d steps", maxSteps)
	}
	s.steps = append(s.steps, name)
	if err := s.payUndo(ctx, name); err != nil {
		return reply, err
	}
	ref, mark := state.StepRef{Scope: s.scope, Name: name}, s.ledger.Step(s.scope, name)
	if mark == nil && s.predatesRecord() {
		return reply, s.assumeDone(ctx, reply.Step)
	}
	done, redo := mark.Done(s.data), s.ledger.Pending.Redo == ref && !s.ledger.Pending.Redone
	if done && !redo {
		reply.Step.Finished, reply.Step.Result = true, mark.Result
		return reply, s.skipStep(ctx, *mark)
	}
	s.step, s.stepName = &product{}, name
	s.world.tell(newsWork, "run the step "+name)
	if done {
		// The installed revision relies on its earlier run, so the mark stays, and a failure doesn't undo it.
		return reply, nil
	}
	begun := state.Step{Name: name, Scope: s.scope, Revision: s.ledger.LastRevision + 1, Data: maps.Clone(s.data)}
	if _, binding := s.scope.Dependent(); binding {
		begun.Revision = s.ledger.LastRevision
	}
	return reply, s.world.journal(ctx, func(record *state.Record) { record.PutStep(begun) })
}

// predatesRecord reports whether the session's steps are taken to have run before the record was lost.
func (s *session) predatesRecord() bool {
	dependent, binding := s.scope.Dependent()
	return s.ledger.Pending.Recovers && (s.scope == "" || binding && s.run.record.Binding(dependent) != nil)
}

func (s *session) assumeDone(ctx context.Context, step *protocol.StepState) error {
	step.Finished = true
	s.world.tell(newsWork, "take the step "+step.Name+" as done")
	return s.world.journal(ctx, func(record *state.Record) {
		record.PutStep(state.Step{Name: step.Name, Scope: s.scope, Finished: true, Data: maps.Clone(s.data)})
	})
}

// skipStep takes over what a finished step made, and restores any of its objects that are gone, or are patched anew.
func (s *session) skipStep(ctx context.Context, mark state.Step) error {
	items, err := s.revive(ctx, mark.Objects, mark.Secrets)
	if err == nil {
		items, err = s.patched(ctx, items)
	}
	if err != nil {
		return err
	}
	s.made.add(items...)
	s.addExports(mark.Exports)
	s.addSecrets(mark.Secrets...)
	s.notes = append(s.notes, mark.Notes...)
	for name, value := range s.ledger.Pending.Renewed {
		s.vault.stage(name, value)
	}
	items = slices.DeleteFunc(items, func(it item) bool { return isJob(it.ID()) })
	repatched := s.current != nil && !samePatches(s.current, s.rel)
	if items, err = s.withoutExisting(ctx, items, func(object.ID) bool { return !repatched }); err != nil {
		return err
	}
	return s.world.apply(ctx, items)
}

func (s *session) endStep(ctx context.Context, result json.RawMessage) error {
	if s.step == nil {
		return errors.New("the program ended a step that it hadn't begun")
	}
	if len(result) > maxStepResultBytes {
		return fmt.Errorf("the result of the step %s is larger than %d KiB", s.stepName, maxStepResultBytes>>10)
	}
	made := s.step
	s.step = nil
	return s.world.journal(ctx, func(record *state.Record) {
		mark := record.Step(s.scope, s.stepName)
		mark.Finished, mark.Result, mark.Objects = true, result, made.made.encoded()
		mark.Secrets, mark.Exports, mark.Notes = made.secrets, made.exports, made.notes
		if record.Pending.Redo == (state.StepRef{Scope: s.scope, Name: s.stepName}) {
			record.Pending.Redone = true
		}
	})
}

// retireSteps bounds the marks of a record, dropping the oldest that its program no longer names.
func retireSteps(record *state.Record, named []string) {
	excess := len(record.Steps) - maxSteps
	record.DropSteps(func(step state.Step) bool {
		if excess <= 0 || step.Scope != "" || slices.Contains(named, step.Name) {
			return false
		}
		excess--
		return true
	})
}
