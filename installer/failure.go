package installer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/state"
)

// CheckError is a package's own finding that its application doesn't work.
type CheckError struct {
	Instance state.Key
	cause    error
}

func (e *CheckError) Error() string { return "the check failed: " + e.cause.Error() }

func (e *CheckError) Unwrap() error { return e.cause }

// fail unwinds the transaction, unless it may not or can't.
func (tx *transaction) fail(ctx context.Context, cause error) error {
	final := tx.KeepFailed || tx.Disposable
	for _, r := range tx.runs {
		final = final || r.unwinding || r.ledger.Pending.NoReturn != ""
	}
	if final || cluster.Interrupted(ctx, cause) {
		return tx.leave(ctx, cause)
	}
	first, _, _ := strings.Cut(cause.Error(), "\n")
	tx.report(EventWarning, "", "undoing the transaction: "+shorten(tx.secrets.text(first), 100))
	err := tx.markFailed(ctx, cause)
	if err == nil {
		err = dependentsFirst(ctx, tx.plan.changing, func(ctx context.Context, m *member) error {
			tx.runs[m].unwinding = true
			tx.reportProgress(EventUndoing, m.key, "")
			return tx.runs[m].perform(ctx)
		})
	}
	if err == nil {
		err = tx.finish(ctx)
	}
	if err != nil {
		return tx.stopped(fmt.Errorf("%w\nUndoing the change failed too: %w", cause, err))
	}
	return fmt.Errorf("%w\nThe change was undone%s. To look into such a failure where it happened, add --keep-failed", cause, tx.undoExceptions())
}

// undoExceptions qualifies "undone" by the steps whose work stays.
func (tx *transaction) undoExceptions() string {
	var steps []string
	for _, m := range tx.plan.changing {
		steps = append(steps, tx.runs[m].notUndone...)
	}
	switch len(steps) {
	case 0:
		return ""
	case 1:
		return ", but for what the step " + steps[0] + " did"
	}
	return ", but for what these steps did: " + shorten(strings.Join(steps, ", "), 300)
}

// leave stops with the change pending, and notes the failure if it can.
func (tx *transaction) leave(ctx context.Context, cause error) error {
	if !cluster.Interrupted(ctx, cause) {
		// If this fails too, the record says "cut short", and the advice is the same.
		_ = tx.markFailed(ctx, cause)
	}
	return tx.stopped(cause)
}

func (tx *transaction) markFailed(ctx context.Context, cause error) error {
	first, _, _ := strings.Cut(tx.secrets.text(cause.Error()), "\n")
	return parallel.Each(ctx, tx.plan.changing, func(_ int, m *member) error {
		if r := tx.runs[m]; r.ledger.Pending != nil {
			return r.world.journal(ctx, func(record *state.Record) { record.Pending.Failure = shorten(first, 500) })
		}
		return nil
	})
}

func (tx *transaction) stopped(cause error) error {
	if tx.Disposable {
		return cause
	}
	var advice string
	for _, m := range tx.plan.changing {
		if r := tx.runs[m]; r != nil && r.ledger.Pending != nil && (advice == "" || r.ledger.Pending.NoReturn != "") {
			advice = PendingAdvice(m.key, r.ledger.Pending)
		}
	}
	if errors.Is(cause, state.ErrLockLost) || errors.Is(cause, state.ErrChanged) {
		advice = "Another run may have taken over: see `kpkg status`"
	}
	return fmt.Errorf("%w\nThe change is unfinished. %s", cause, cmp.Or(advice, "Run the same command again to finish it"))
}
