package hooks

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
)

// nativeGuest runs an executable in a private folder, with none of the user's
// environment. That keeps honest programs apart from the user's settings; it is no sandbox.
func nativeGuest(name string, binary []byte, lim limits) guest {
	return func(ctx context.Context, s streams) error {
		dir, err := os.MkdirTemp("", "kpkg-run-")
		if err != nil {
			return fmt.Errorf("make a folder for the program of %s: %w", name, err)
		}
		defer func() { _ = os.RemoveAll(dir) }()
		path := filepath.Join(dir, "program")
		if runtime.GOOS == "windows" {
			path += ".exe"
		}
		// A fork while the file is open for writing would make running it fail with ETXTBSY.
		syscall.ForkLock.RLock()
		err = os.WriteFile(path, binary, 0o700)
		syscall.ForkLock.RUnlock()
		if err != nil {
			return fmt.Errorf("write the program of %s: %w", name, err)
		}

		cmd := exec.CommandContext(ctx, path)
		cmd.Dir = dir
		cmd.Env = []string{"HOME=" + dir, "TMPDIR=" + dir, "TMP=" + dir}
		cmd.Stdout, cmd.Stderr = s.stdout, s.stderr
		cmd.WaitDelay = exitGrace
		stdin, err := cmd.StdinPipe()
		if err != nil {
			return fmt.Errorf("start the program of %s: %w", name, err)
		}
		// Linux signals the child when the thread that started it ends, so hold on to this one.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		if err := startProcess(cmd, lim); err != nil {
			return fault(name, "could not be started: "+err.Error(),
				fmt.Sprintf("It must be built for %s/%s, and programs must be allowed to run in %s.",
					runtime.GOOS, runtime.GOARCH, os.TempDir()), nil)
		}
		s.meter.follow(usageOfProcess(cmd.Process.Pid))
		go func() {
			// A program that stops reading shows in how it ends.
			for message := s.stdin.next(); message != nil; message = s.stdin.next() {
				_, _ = stdin.Write(message)
			}
			_ = stdin.Close()
		}()

		var exit *exec.ExitError
		if errors.As(cmd.Wait(), &exit) {
			return exitError(exit.Error())
		}
		return nil
	}
}
