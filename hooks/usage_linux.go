package hooks

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// cpuClock reads a thread's or a process's processor time, by the ID that pthread_getcpuclockid or clock_getcpuclockid would give.
// If the system refuses, it reads the wall clock, so that a limit still holds.
func cpuClock(id int, thread bool) func() time.Duration {
	const schedulerTime, perThread = 2, 4
	clock := int32(^id<<3 | schedulerTime)
	if thread {
		clock |= perThread
	}
	var now unix.Timespec
	if unix.ClockGettime(clock, &now) != nil {
		began := time.Now()
		return func() time.Duration { return time.Since(began) }
	}
	return func() time.Duration {
		var now unix.Timespec
		_ = unix.ClockGettime(clock, &now) // fails only once it has ended
		return time.Duration(now.Nano())
	}
}

// threadCPU returns a reader, for any goroutine, of the processor time of the calling thread.
func threadCPU() func() time.Duration { return cpuClock(unix.Gettid(), true) }

// usageOfProcess follows a native program.
func usageOfProcess(pid int) func() usage {
	cpu := cpuClock(pid, false)
	return func() usage { return usage{cpu: cpu(), asleep: !hasRunnableThread(pid)} }
}

func hasRunnableThread(pid int) bool {
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid))
	for _, file := range files {
		stat, _ := os.ReadFile(file)
		// The state follows the name, which is in brackets and may hold any.
		if bytes.HasPrefix(stat[bytes.LastIndexByte(stat, ')')+1:], []byte(" R")) {
			return true
		}
	}
	return false
}
