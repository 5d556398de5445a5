package terminal

import (
	"os"

	"golang.org/x/sys/windows"
)

// takesEscapes asks the console to act on escape sequences, which an old one can't.
func takesEscapes(console *os.File) bool {
	var mode uint32
	handle := windows.Handle(console.Fd())
	return windows.GetConsoleMode(handle, &mode) == nil &&
		windows.SetConsoleMode(handle, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) == nil
}

func inBackground(*os.File) bool { return false }

// aroundStops does nothing, as Windows has no job control.
func aroundStops(func() (resume func())) {}
