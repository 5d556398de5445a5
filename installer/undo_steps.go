package installer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/state"
)

// undoOutcome says what came of asking for a step to be undone.
type undoOutcome int

const (
	stepUndone undoOutcome = iota
	stepHasNoUndo
	// stepUndoSkipped is for a package whose undo code may not be run, and so may or may not cover the step.
	stepUndoSkipped
)

// undo has a release's program undo steps, last first.
func (r *run) undo(ctx context.Context, steps []state.Step, rel, from *release) error {
	for _, step := range slices.Backward(steps) {
		outcome, err := r.undoStep(ctx, step, rel, from)
		if err != nil {
			return withHint(ctx, fmt.Errorf("undoing the step %s: %w", step.Name, err), "--no-hooks", "To go on without the package's undo code, add --no-hooks")
		}
		if outcome != stepUndone {
			why := "the package has no undo code for it"
			if outcome == stepUndoSkipped {
				why = "--no-hooks is given"
			}
			r.world.tell(newsWarning, fmt.Sprintf("can't undo the step %s, as %s: what it did stays", step.Name, why))
			r.notUndone = append(r.notUndone, step.Name)
		}
		if err := r.settleUndo(ctx, step, outcome); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) undoStep(ctx context.Context, step state.Step, rel, from *release) (undoOutcome, error) {
	switch {
	case rel == nil || !rel.handles(protocol.EntryUndo):
		return stepHasNoUndo, nil
	case r.in.NoHooks:
		return stepUndoSkipped, r.commitToRollback(ctx, step.Name)
	}
	start := protocol.Start{
		Entry: protocol.EntryUndo, From: from.previous(),
		Step: &protocol.StepState{Name: step.Name, Finished: step.Finished, Result: step.Result},
	}
	if r.op == state.OpRollback && !r.unwinding {
		start.RollbackTo = r.target.Version
	}
	s, err := r.call(ctx, rel, start, step.Scope)
	// What follows an undo comes from the record, so a plan can go on past one whose end it can't see.
	if err != nil && !errors.Is(err, errUnforeseen) {
		return stepUndone, err
	}
	if s.unhandled {
		return stepHasNoUndo, nil
	}
	return stepUndone, s.beginUndo(ctx)
}

// beginUndo journals that the step being undone can't be relied on any more. That waits for the undo
// code's first change: until then the program may yet say that it has none, and the step must not run twice.
func (s *session) beginUndo(ctx context.Context) error {
	name := s.undoes
	if name == "" {
		return nil
	}
	s.undoes = ""
	s.world.tell(newsWork, "undo the step "+name)
	if err := s.commitToRollback(ctx, name); err != nil {
		return err
	}
	return s.world.journal(ctx, func(record *state.Record) { record.Step(s.scope, name).Undoing = true })
}

// commitToRollback is a rollback's point of no return: only the newer program could redo the step.
func (r *run) commitToRollback(ctx context.Context, step string) error {
	if r.op != state.OpRollback {
		return nil
	}
	return r.passNoReturn(ctx, "it has begun to undo the step "+step)
}

// settleUndo clears a step's mark, unless its work stands: then it stays finished, as no revision's.
func (r *run) settleUndo(ctx context.Context, step state.Step, outcome undoOutcome) error {
	halfUndone := outcome == stepUndoSkipped && step.Undoing
	stands := outcome != stepUndone && step.Finished && !halfUndone && step.Scope != state.ScopeRun
	return r.world.journal(ctx, func(record *state.Record) {
		if !stands {
			record.DropSteps(func(s state.Step) bool { return s.Scope == step.Scope && s.Name == step.Name })
			return
		}
		step.Revision, step.Undoing, step.UndoOwed = 0, false, outcome == stepUndoSkipped
		record.PutStep(step)
	})
}

// payUndo runs the undo code that --no-hooks passed over, now that the program has come to the step again.
// A step that has such code expects to run afresh, as a migration that copies the rows does. One that has none is done.
func (s *session) payUndo(ctx context.Context, name string) error {
	mark := s.ledger.Step(s.scope, name)
	if mark == nil || !mark.UndoOwed {
		return nil
	}
	step := *mark
	outcome, err := s.undoStep(ctx, step, s.rel, s.current)
	if err != nil {
		return fmt.Errorf("undoing the step %s, which --no-hooks left: %w\nIf its work stands as it is, run `kpkg steps done %s %[1]s%[4]s`", name, err, s.key.Name, namespaceFlag(s.key))
	}
	if outcome == stepUndoSkipped {
		return fmt.Errorf("the step %s was left by an earlier --no-hooks, and only the package's undo code can settle it\nLeave out --no-hooks", name)
	}
	return s.settleUndo(ctx, step, outcome)
}
