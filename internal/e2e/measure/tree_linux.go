package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A sample takes about half a millisecond of the CPU that the program could use, so a long run gets fewer.
func sampleInterval(elapsed time.Duration) time.Duration {
	return min(max(elapsed/50, 20*time.Millisecond), 200*time.Millisecond)
}

// watch calls wait, and returns the most memory that this process's descendants
// were seen to hold at once meanwhile. It kills them if ctx ends.
func watch(ctx context.Context, wait func()) (peakKiB int64) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		wait()
	}()
	start := time.Now()
	for {
		select {
		case <-done:
			return peakKiB
		case <-time.After(sampleInterval(time.Since(start))):
		}
		pids := descendants(os.Getpid())
		peakKiB = max(peakKiB, residentKiB(pids))
		if ctx.Err() != nil {
			killAll(pids)
		}
	}
}

// Processes end at any time, so here and below a file of /proc that can't be read counts as empty.
func descendants(pid int) (pids []int) {
	threads := fmt.Sprintf("/proc/%d/task", pid)
	entries, _ := os.ReadDir(threads)
	for _, thread := range entries {
		children, _ := os.ReadFile(filepath.Join(threads, thread.Name(), "children"))
		for field := range strings.FieldsSeq(string(children)) {
			child, err := strconv.Atoi(field)
			if err == nil {
				pids = append(append(pids, child), descendants(child)...)
			}
		}
	}
	return pids
}

func killAll(pids []int) {
	for _, pid := range pids {
		_ = syscall.Kill(pid, syscall.SIGKILL) // it may have ended
	}
}

// residentKiB adds up the processes' private memory. Their mapped files count once, by the
// process that has the most: kpkg's children run the same binary, and share its pages.
func residentKiB(pids []int) int64 {
	var privatePages, filePages int64
	for _, pid := range pids {
		if !hasExecuted(pid) {
			continue
		}
		var size, resident, files int64
		statm, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
		if _, err := fmt.Sscan(string(statm), &size, &resident, &files); err == nil {
			privatePages += resident - files
			filePages = max(filePages, files)
		}
	}
	return (privatePages + filePages) * int64(os.Getpagesize()) / 1024
}

// hasExecuted is false between a process's fork and its exec, when it shows its parent's memory as its own.
func hasExecuted(pid int) bool {
	const flagsField, forkNoExec = 6, 0x40 // counted from after the name; PF_FORKNOEXEC
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) <= flagsField {
		return false
	}
	flags, err := strconv.ParseUint(fields[flagsField], 10, 64)
	return err == nil && flags&forkNoExec == 0
}
