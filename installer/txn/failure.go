package txn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"kpkg.dev/kpkg/installer/approval"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/event"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/phase"
	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/state"
)

// KeepFailedAdvice ends the error of a change that was undone.
const KeepFailedAdvice = " To look into such a failure where it happened, add --keep-failed"

const (
	maxFailureText = 500
	maxStepsText   = 300
)

// fail unwinds the transaction, unless it may not or can't.
func (r *run) fail(ctx context.Context, cause error) error {
	if cluster.Interrupted(ctx, cause) || !r.mayUnwind(cause) {
		return r.leavePending(ctx, cause)
	}
	r.tx.Report.Warn("", "undoing the transaction: "+r.culprit()+" has failed")
	if err := r.unwind(ctx, cause); err != nil {
		return r.unfinished(fmt.Errorf("%w\nUndoing the change failed too: %w", cause, err))
	}
	return fmt.Errorf("%w\nThe change was undone%s.%s", cause, r.undoExceptions(), KeepFailedAdvice)
}

// culprit names what has failed. Why it has is left to the error.
func (r *run) culprit() string {
	for _, c := range r.tx.Changes {
		if r.members[c].failed {
			return r.tx.Graph.Label(c)
		}
	}
	return "it"
}

func (r *run) mayUnwind(cause error) bool {
	options := r.tx.Env.Options
	// A change that needs approval stays pending, so that the next plan can ask.
	_, needsApproval := errors.AsType[*approval.NeededError](cause)
	if options.KeepFailed || options.Disposable || needsApproval {
		return false
	}
	for _, m := range r.members {
		if m.unwind != nil || !phase.Of(m.journal.Record()).CanUnwind() {
			return false
		}
	}
	return true
}

func (r *run) unwind(ctx context.Context, cause error) error {
	if err := r.markFailed(ctx, cause, beginUnwinding); err != nil {
		return err
	}
	err := r.tx.Graph.DependentsFirst(ctx, r.tx.Changes, func(ctx context.Context, c *Change) error {
		m := r.members[c]
		m.unwind = NewUnwind(r.tx.Env, c, m.journal, m.backend)
		r.tx.Report.Mark(event.Undoing, c.Key)
		return m.unwind.Perform(ctx)
	})
	if err != nil {
		return err
	}
	return r.finish(ctx)
}

// undoExceptions qualifies "undone" by the steps whose work stays.
func (r *run) undoExceptions() string {
	var steps []string
	for _, c := range r.tx.Changes {
		for _, step := range r.members[c].unwind.NotUndone {
			if r.tx.Graph.IsAmbiguous(c) {
				step += " of " + r.tx.Graph.Label(c)
			}
			steps = append(steps, step)
		}
	}
	switch len(steps) {
	case 0:
		return ""
	case 1:
		// A hook's name says what it is.
		if strings.HasPrefix(steps[0], "the ") {
			return ", but for what " + steps[0] + " did"
		}
		return ", but for what the step " + steps[0] + " did"
	}
	return ", but for what these steps did: " + r.tx.Env.Store.Redactor.Shorten(strings.Join(steps, ", "), maxStepsText)
}

// leavePending stops with the change pending, and notes the failure if it can.
func (r *run) leavePending(ctx context.Context, cause error) error {
	if !cluster.Interrupted(ctx, cause) {
		// If this fails too, the record says "cut short", and the advice is the same.
		_ = r.markFailed(ctx, cause, func(*state.Record) {})
	}
	return r.unfinished(cause)
}

// markFailed journals the failure, and what else is given, in each record that is still pending.
func (r *run) markFailed(ctx context.Context, cause error, also func(*state.Record)) error {
	failure := r.firstLine(cause, maxFailureText)
	return r.each(ctx, r.tx.Changes, func(m *member) error {
		if m.journal.Pending() == nil {
			return nil
		}
		return m.journal.Update(ctx, func(record *state.Record) {
			record.Pending.Failure = failure
			also(record)
		})
	})
}

func (r *run) firstLine(err error, limit int) string {
	line, _, _ := strings.Cut(r.tx.Env.Store.Redactor.Text(err.Error()), "\n")
	return message.Shorten(line, limit)
}

// unfinished adds to an error what the user can do about the pending change.
func (r *run) unfinished(cause error) error {
	if r.tx.Env.Options.Disposable {
		return cause
	}
	var advice string
	for _, c := range r.tx.Changes {
		pending := r.members[c].journal.Pending()
		if pending == nil {
			continue
		}
		// One member's point of no return holds for all.
		if advice == "" || pending.NoReturn != "" {
			advice = instance.PendingAdvice(c.Key, pending)
		}
	}
	if errors.Is(cause, state.ErrLockLost) || errors.Is(cause, state.ErrChanged) {
		advice = "Another run may have taken over: see `kpkg status`"
	}
	return &UnfinishedError{cause, cmp.Or(advice, "Run the same command again to finish it")}
}

// UnfinishedError is a failure that has left its change pending.
type UnfinishedError struct {
	Cause  error
	advice string
}

func (e *UnfinishedError) Error() string {
	return e.Cause.Error() + "\nThe change is unfinished. " + e.advice
}
func (e *UnfinishedError) Unwrap() error { return e.Cause }
