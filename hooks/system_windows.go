package hooks

import (
	"context"
	"syscall"
	"time"

	"golang.org/x/sys/windows"
)

// withMemory leaves an instance's memory on Go's heap.
func withMemory(ctx context.Context) (_ context.Context, free func()) { return ctx, func() {} }

// makePrivate relies on the access list that dir inherits from the user's profile.
func makePrivate(string) error { return nil }

// detached keeps Ctrl-C and the end of the console from a process, and gives it the lowest priority.
func detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.DETACHED_PROCESS | windows.IDLE_PRIORITY_CLASS}
}

// lowerPriority has nothing to add to [detached].
func lowerPriority() {}

func processCPU() time.Duration {
	var created, exited, kernel, user windows.Filetime
	_ = windows.GetProcessTimes(windows.CurrentProcess(), &created, &exited, &kernel, &user) // fails only for a wrong handle
	const tick = 100 * time.Nanosecond
	duration := func(t windows.Filetime) time.Duration {
		return (time.Duration(t.HighDateTime)<<32 | time.Duration(t.LowDateTime)) * tick
	}
	return duration(kernel) + duration(user)
}

// keepFilesFromChildren has nothing to do, as Go passes on only the handles that it is told to.
func keepFilesFromChildren() error { return nil }
