package cli

import (
	"errors"
	"io"
	"strings"
	"syscall"
	"testing"

	"kpkg.dev/kpkg/cmd/terminal"
)

// fullDisk fails every write.
type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func TestOutcomeWithLostOutput(t *testing.T) {
	for _, c := range []struct {
		outcome error
		changed bool
		want    string
	}{
		{nil, false, "its output is incomplete"},
		{ErrDifferences, false, "its output is incomplete"},
		{nil, true, "the change itself was made"},
		{errPlanNotShown, false, "; nothing was changed"},
		{errors.New("timed out"), false, "timed out\ncan't write to standard error"},
	} {
		a := &App{Out: terminal.NewScreen(io.Discard), Err: terminal.NewScreen(fullDisk{}), changed: c.changed}
		a.Err.Line("progress")
		err := a.WithOutputError(c.outcome)
		if !errors.Is(err, syscall.ENOSPC) || errors.Is(err, ErrDifferences) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

type closedPipe struct{}

func (closedPipe) Write([]byte) (int, error) { return 0, syscall.EPIPE }

func TestAReaderMayLeave(t *testing.T) {
	for stream, fails := range map[io.Writer]bool{closedPipe{}: false, fullDisk{}: true} {
		a := &App{Out: terminal.NewScreen(stream), Err: terminal.NewScreen(io.Discard)}
		a.LetReaderLeave()
		a.Out.Line("a line of a log")
		if err := a.WithOutputError(nil); (err != nil) != fails {
			t.Errorf("%T: got %v", stream, err)
		}
	}
}
