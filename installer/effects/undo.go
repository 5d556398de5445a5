package effects

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/state"
)

// undoOutcome says what came of asking for a step to be undone.
type undoOutcome int

const (
	stepUndone undoOutcome = iota
	stepHasNoUndo
	// stepUndoSkipped is for --no-hooks, where nobody knows whether the undo code covers the step.
	stepUndoSkipped
)

// Undo has a release's program undo steps, last first. From is the release before it. It returns the names of the steps whose work stays.
func (r *Runner) Undo(ctx context.Context, steps []state.Step, rel, from *instance.Release) (notUndone []string, err error) {
	steps, notUndone, err = r.forgetHooks(ctx, steps)
	if err != nil {
		return notUndone, err
	}
	for _, step := range slices.Backward(steps) {
		outcome, err := r.undoStep(ctx, step, rel, from)
		if err != nil {
			return notUndone, WithHint(ctx, fmt.Errorf("undoing the step %s: %w", step.Name, err), "--no-hooks", "To go on without the package's undo code, add --no-hooks")
		}
		if outcome != stepUndone {
			why := "the package has no undo code for it"
			if outcome == stepUndoSkipped {
				why = "--no-hooks is given"
			}
			r.Backend.Warn(fmt.Sprintf("can't undo the step %s, as %s: what it did stays", step.Name, why))
			notUndone = append(notUndone, step.Name)
		}
		if err := r.journalUndo(ctx, step, outcome); err != nil {
			return notUndone, err
		}
	}
	return notUndone, nil
}

func (r *Runner) undoStep(ctx context.Context, step state.Step, rel, from *instance.Release) (undoOutcome, error) {
	switch {
	case rel == nil || !rel.Handles(protocol.EntryUndo):
		return stepHasNoUndo, nil
	case r.NoHooks:
		return stepUndoSkipped, r.commitToRollback(ctx, step.Name)
	}
	start := protocol.Start{
		Entry: protocol.EntryUndo, From: from.Previous(), RollbackTo: r.RollbackTo,
		Step: &protocol.StepState{Name: step.Name, Finished: step.Finished, Result: step.Result},
	}
	h, err := r.newHost(ctx, Call{Release: rel, Start: start, Steps: step.Scope, Exports: r.LastExports(rel)})
	if err != nil {
		return stepUndone, err
	}
	done, err := h.run(ctx)
	// What follows an undo comes from the record, so a plan can go on past one whose end it can't see.
	if err != nil && !errors.Is(err, ErrUnforeseen) {
		return stepUndone, err
	}
	if done.Unhandled {
		return stepHasNoUndo, nil
	}
	return stepUndone, h.beginUndo(ctx)
}

// beginUndo journals that the step being undone can't be relied on any more. It is called at the undo code's
// first change and no sooner: until then the program may yet say that it has no such code, and the step stays done.
func (h *host) beginUndo(ctx context.Context) error {
	name := h.stepToUndo
	if name == "" {
		return nil
	}
	h.stepToUndo = ""
	h.backend.Work("undo the step " + name)
	if err := h.runner.commitToRollback(ctx, name); err != nil {
		return err
	}
	return h.journal.Update(ctx, func(record *state.Record) { record.Step(h.stepScope, name).Undoing = true })
}

// commitToRollback is a rollback's point of no return: only the newer program could redo the step.
func (r *Runner) commitToRollback(ctx context.Context, step string) error {
	if r.RollbackTo == "" {
		return nil
	}
	return r.PassNoReturn(ctx, "it has begun to undo the step "+step)
}

// journalUndo clears a step's mark. If its work stands, the step instead stays finished, and belongs to no revision.
func (r *Runner) journalUndo(ctx context.Context, step state.Step, outcome undoOutcome) error {
	halfUndone := outcome == stepUndoSkipped && step.Undoing
	stands := outcome != stepUndone && step.Finished && !halfUndone && step.Scope != state.ScopeRun
	return r.Journal.Update(ctx, func(record *state.Record) {
		if !stands {
			record.DropSteps(func(s state.Step) bool { return s.Scope == step.Scope && s.Name == step.Name })
			return
		}
		step.Revision, step.Undoing, step.UndoOwed = 0, false, outcome == stepUndoSkipped
		record.PutStep(step)
	})
}

// runOwedUndo runs the undo code that --no-hooks passed over, now that the program has come to the step again.
// If there is such code the step then runs afresh, and otherwise it counts as done.
func (h *host) runOwedUndo(ctx context.Context, name string) error {
	mark := h.journal.Record().Step(h.stepScope, name)
	if mark == nil || !mark.UndoOwed {
		return nil
	}
	step, key := *mark, h.inst.Key
	outcome, err := h.runner.undoStep(ctx, step, h.release, h.inst.Current)
	if err != nil {
		return fmt.Errorf("undoing the step %s, which --no-hooks left: %w\nIf its work stands as it is, run `kpkg steps done %s %[1]s%[4]s`", name, err, key.Name, key.NamespaceFlag())
	}
	if outcome == stepUndoSkipped {
		return fmt.Errorf("the step %s was left by an earlier --no-hooks, and only the package's undo code can settle it\nLeave out --no-hooks", name)
	}
	return h.runner.journalUndo(ctx, step, outcome)
}
