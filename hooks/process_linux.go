package hooks

import (
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// startProcess starts cmd so that it dies with kpkg, and its children with it when it is cancelled.
func startProcess(cmd *exec.Cmd, lim limits) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if err := cmd.Start(); err != nil {
		return err
	}
	// RLIMIT_AS would count the address space that Go reserves and never uses.
	// This fails if the program has exited, or if a lower limit already holds.
	size := uint64(lim.memoryBytes)
	_ = unix.Prlimit(cmd.Process.Pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: size, Max: size}, nil)
	return nil
}
