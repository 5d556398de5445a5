package e2e

import (
	"os"
	"os/exec"

	"github.com/rogpeppe/go-internal/testscript"
)

// developer runs a program as whoever runs the tests would, with their tools and
// Go's caches, so that the script's own PATH can stay without them.
func developer(ts *testscript.TestScript, args []string) {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = ts.MkAbs("."), ts.Stdout(), ts.Stderr()
	// The variables given to `make test` must not reach another make.
	cmd.Env = append(os.Environ(), "MAKEFLAGS=", "DESTDIR=", "GOPROXY=off")
	ts.Check(cmd.Run())
}
