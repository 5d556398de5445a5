// Measure runs a program, and prints its wall and CPU time in nanoseconds and its
// peak resident size in KiB. A benchmark can't do so itself: Linux counts a
// parent's peak as the least that its child can have.
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"syscall"
	"time"
)

func main() {
	cmd := exec.Command(os.Args[1], os.Args[2:]...)
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	start := time.Now()
	if err := cmd.Run(); err != nil {
		log.Fatal(err)
	}
	wall, state := time.Since(start), cmd.ProcessState
	fmt.Println(int64(wall), int64(state.UserTime()+state.SystemTime()), state.SysUsage().(*syscall.Rusage).Maxrss)
}
