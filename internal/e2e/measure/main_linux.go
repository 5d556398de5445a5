// Measure runs a program, and prints what it cost. A benchmark can't do so itself: Linux
// counts a parent's peak resident size as the least that its child can have.
//
// The first line comes when the program ends: its wall and CPU time in nanoseconds, and
// its peak resident size in KiB, with its child processes. The second comes when the
// processes that it left behind have ended: their CPU time, their peak, and whether they
// were killed. SIGINT or SIGTERM kills all that measure has started.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func main() {
	log.SetFlags(0)
	// A subreaper inherits the orphans among its descendants, however they detach.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		log.Fatal("becoming a subreaper: ", err)
	}
	if _, err := os.Stat("/proc/thread-self/children"); err != nil {
		log.Fatal("child processes can't be counted on a kernel without CONFIG_PROC_CHILDREN: ", err)
	}
	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	cmd := exec.Command(os.Args[1], os.Args[2:]...)
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	var wall time.Duration
	var err error
	peakKiB := watch(interrupted, func() {
		start := time.Now()
		err = cmd.Run()
		wall = time.Since(start)
	})
	if err != nil {
		killAll(descendants(os.Getpid()))
		log.Fatal(err)
	}
	state := cmd.ProcessState
	// The kernel's peak is exact, but is only that of the largest process.
	peakKiB = max(peakKiB, state.SysUsage().(*syscall.Rusage).Maxrss)
	fmt.Println(int64(wall), int64(state.UserTime()+state.SystemTime()), peakKiB)

	// The kernel's peak of an orphan is no use, as it starts from that of its parent.
	var cpu time.Duration
	peakKiB = watch(interrupted, func() { cpu = reapOrphans() })
	fmt.Println(int64(cpu), peakKiB, interrupted.Err() != nil)
}

// reapOrphans waits until no child is left, and returns the CPU time that they took.
func reapOrphans() (cpu time.Duration) {
	for {
		var usage syscall.Rusage
		_, err := syscall.Wait4(-1, nil, 0, &usage)
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return cpu
		}
		cpu += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
}
