package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

// errPlanNotShown ends a command that would otherwise ask about a plan that the user hasn't seen.
var errPlanNotShown = errors.New("nothing was changed, as the plan couldn't be shown")

// SurviveBrokenPipes turns a reader that has gone, such as head, into a failed write.
// By default SIGPIPE would kill kpkg, perhaps half way through a change.
func SurviveBrokenPipes() (stop func()) {
	// signal.Ignore would be inherited by the programs that kpkg starts.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGPIPE)
	return func() { signal.Stop(signals) }
}

// outputError says which stream has lost output, if one has.
func (a *App) outputError() error {
	return cmp.Or(a.Out.WriteError("standard output"), a.Err.WriteError("standard error"))
}

// UntilOutputFails returns a context that ends when a write fails. Without it, --watch would never report lost output.
func (a *App) UntilOutputFails(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	a.Out.NotifyFailure(cancel)
	a.Err.NotifyFailure(cancel)
	return ctx
}

// LetReaderLeave makes a closed pipe no failure, for output that has no end and is often read only in part.
func (a *App) LetReaderLeave() { a.readerMayLeave = true }

// WithOutputError returns a command's outcome, which is a failure if any of its output was lost.
func (a *App) WithOutputError(outcome error) error {
	a.Out.CloseFile()
	lost := a.outputError()
	switch {
	case lost == nil, a.readerMayLeave && errors.Is(lost, syscall.EPIPE):
		return outcome
	case errors.Is(outcome, errPlanNotShown):
		return fmt.Errorf("%w; %w", lost, outcome)
	case outcome != nil && !errors.Is(outcome, ErrDifferences):
		return errors.Join(outcome, lost)
	case a.changed:
		return fmt.Errorf("%w; the change itself was made: see `kpkg history`", lost)
	}
	return fmt.Errorf("%w; the command has done its work, but its output is incomplete", lost)
}
