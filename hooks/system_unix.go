//go:build unix

package hooks

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"syscall"

	"github.com/tetratelabs/wazero/experimental"
)

// withMemory backs an instance's memory by a mapping, which grows with no
// copying and goes back to the system when free is called after the run.
func withMemory(ctx context.Context) (_ context.Context, free func()) {
	var mapped []byte
	allocate := func(_, limit uint64) experimental.LinearMemory {
		var err error
		mapped, err = syscall.Mmap(-1, 0, int(limit), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
		if err != nil {
			return &linearMemory{}
		}
		return &linearMemory{mapped[:0]}
	}
	return experimental.WithMemoryAllocator(ctx, experimental.MemoryAllocatorFunc(allocate)), func() {
		if mapped != nil {
			_ = syscall.Munmap(mapped) // fails only for a range that isn't mapped
		}
	}
}

// linearMemory grows within its mapping, or on the heap if the system refused one.
type linearMemory struct{ bytes []byte }

func (m *linearMemory) Reallocate(size uint64) []byte {
	if int(size) > cap(m.bytes) {
		m.bytes = append(m.bytes, make([]byte, int(size)-len(m.bytes))...)
	}
	m.bytes = m.bytes[:size]
	return m.bytes
}

// Free does nothing: wazero calls it while the program's stack is still unwinding.
func (*linearMemory) Free() {}

// makePrivate sees to it that no other user can put machine code in dir.
func makePrivate(dir string) error {
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); !ok || int(stat.Uid) != os.Geteuid() {
		return fmt.Errorf("%s belongs to another user", dir)
	}
	if info.Mode().Perm()&0o077 == 0 {
		return nil
	}
	return os.Chmod(dir, 0o700)
}

// detached keeps Ctrl-C from a process. It stays in the session, as Linux weighs priorities only within one.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// keepFilesFromChildren stops the descriptors that kpkg was given from passing on to a process that
// outlives it. That would go on holding the caller's lock or pipe, as with `flock FILE kpkg sync`.
func keepFilesFromChildren() error {
	open, err := os.ReadDir("/dev/fd")
	for _, entry := range open {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
	return err
}

// lowerPriority is for a [detached] process. It names the group, since on Linux a process's ID means one thread.
func lowerPriority() {
	const lowest = 19
	_ = syscall.Setpriority(syscall.PRIO_PGRP, os.Getpid(), lowest) // at worst it runs as any other
}
