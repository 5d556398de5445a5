package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"syscall"
)

// errPlanNotShown ends a command that would otherwise ask about a plan that the user hasn't seen.
var errPlanNotShown = errors.New("nothing was changed, as the plan couldn't be shown")

// surviveBrokenPipes turns a reader that has gone, such as head, into a failed write.
// By default SIGPIPE would kill kpkg, perhaps half way through a change.
func surviveBrokenPipes() (stop func()) {
	// signal.Ignore would be inherited by the programs that kpkg starts.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGPIPE)
	return func() { signal.Stop(signals) }
}

// Write passes bytes on as they are. After one failure it writes no more, so that the output is cut short but has no holes.
func (s *screen) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil {
		return 0, s.failure
	}
	n, err := s.writer.Write(data)
	s.failure = err
	if err != nil && s.onFailure != nil {
		s.onFailure()
	}
	return n, err
}

// notifyFailure has notify called when a write first fails. notify must not use the screen.
func (s *screen) notifyFailure(notify func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.onFailure = notify
}

// closeFile closes a stream that was redirected to a file, since NFS reports a full disk only then.
func (s *screen) closeFile() {
	file, ok := s.writer.(*os.File)
	if !ok {
		return
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = cmp.Or(s.failure, file.Close())
}

// writeError returns the failure of a write, if there has been one. name is the stream's.
func (s *screen) writeError(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure == nil {
		return nil
	}
	cause := s.failure
	if pathErr, ok := errors.AsType[*fs.PathError](cause); ok {
		cause = pathErr.Err // its path is only /dev/stdout
	}
	return fmt.Errorf("can't write to %s: %w", name, cause)
}

// outputError says which stream has lost output, if one has.
func (a *app) outputError() error {
	return cmp.Or(a.out.writeError("standard output"), a.err.writeError("standard error"))
}

// untilOutputFails returns a context that ends when a write fails. Without it, --watch would never report lost output.
func (a *app) untilOutputFails(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	a.out.notifyFailure(cancel)
	a.err.notifyFailure(cancel)
	return ctx
}

// withOutputError returns a command's outcome, which is a failure if any of its output was lost.
func (a *app) withOutputError(outcome error) error {
	a.out.closeFile()
	lost := a.outputError()
	switch {
	case lost == nil:
		return outcome
	case errors.Is(outcome, errPlanNotShown):
		return fmt.Errorf("%w; %w", lost, outcome)
	case outcome != nil && !errors.Is(outcome, errDifferences):
		return errors.Join(outcome, lost)
	case a.changed:
		return fmt.Errorf("%w; the change itself was made: see `kpkg history`", lost)
	}
	return fmt.Errorf("%w; the command has done its work, but its output is incomplete", lost)
}
