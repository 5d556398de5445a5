package e2e

import (
	"context"
	"os"
	"os/exec"

	"github.com/rogpeppe/go-internal/testscript"

	"kpkg.dev/kpkg/internal/upstream"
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

// downloadModule sets a variable to the folder of a Go module.
func downloadModule(ts *testscript.TestScript, args []string) {
	module, err := upstream.Download(context.Background(), args[1])
	ts.Check(err)
	ts.Setenv(args[0], module.Dir)
}
