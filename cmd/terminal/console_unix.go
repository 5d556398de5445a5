//go:build unix

package terminal

import (
	"os"
	"os/signal"

	"golang.org/x/sys/unix"
)

func takesEscapes(*os.File) bool { return true }

// inBackground reports whether the terminal is another job's for now.
func inBackground(terminal *os.File) bool {
	foreground, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && foreground != unix.Getpgrp()
}

// aroundStops has Ctrl-Z call prepare before the process stops, and its result when the process goes on.
// That lasts for good: once Go has caught SIGTSTP, it can't give the signal its default action back.
func aroundStops(prepare func() (resume func())) {
	// The group of a session's leader, as under `ssh -t`, has no shell to continue it. The kernel ignores Ctrl-Z there.
	session, err := unix.Getsid(0)
	if err != nil || session == unix.Getpgrp() {
		return
	}
	stops := make(chan os.Signal, 1)
	signal.Notify(stops, unix.SIGTSTP)
	go func() {
		for range stops {
			resume := prepare()
			stopSelf()
			// A second Ctrl-Z may have come before the stop.
			select {
			case <-stops:
			default:
			}
			resume()
		}
	}()
}

// stopSelf returns once the process has been continued. Kill alone may return before all threads have stopped.
func stopSelf() {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, unix.SIGCONT)
	defer signal.Stop(continued)
	if unix.Kill(unix.Getpid(), unix.SIGSTOP) == nil {
		<-continued
	}
}
