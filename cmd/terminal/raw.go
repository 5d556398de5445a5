package terminal

import (
	"context"
	"os"
	"time"

	"golang.org/x/term"
)

// MakeRaw passes each key on as it is pressed, Ctrl-C too, until restore is called.
func MakeRaw(keyboard *os.File) (restore func() error, err error) {
	before, err := term.MakeRaw(int(keyboard.Fd()))
	return func() error { return term.Restore(int(keyboard.Fd()), before) }, err
}

// Sizes returns a function that gives the terminal's size: at once on its first call, and afterwards when that
// has changed. Its ok is false once ctx has ended. It polls, since Windows has no signal for a resize.
func (s *Screen) Sizes(ctx context.Context) func() (width, height int, ok bool) {
	var lastWidth, lastHeight int
	return func() (int, int, bool) {
		for ctx.Err() == nil {
			width, height := s.Size()
			if width != lastWidth || height != lastHeight {
				lastWidth, lastHeight = width, height
				return width, height, true
			}
			time.Sleep(FramePeriod)
		}
		return 0, 0, false
	}
}

// IsTerminal reports whether the stream is a terminal of any kind, even a dumb one.
func (s *Screen) IsTerminal() bool { return IsTerminal(s.writer) }
