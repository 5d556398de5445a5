package author

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"kpkg.dev/kpkg/pkgformat"
)

// pinnedEnvironment overrides the user's settings that change what Go emits,
// and leaves those for fetching modules. Go takes an empty variable from its
// `go env -w` file instead, so an empty list is written ",".
var pinnedEnvironment = []string{
	"CGO_ENABLED=0", "GO111MODULE=on", "GOFLAGS=-buildvcs=false", "GOEXPERIMENT=,",
	"GOFIPS140=off", "GOWASM=,", "GOAMD64=v1", "GOARM64=v8.0",
}

// compile builds the main package in dir, to bytes that depend only on the source and on Go's version.
func compile(ctx context.Context, dir string, platform pkgformat.Platform) (_ pkgformat.Program, err error) {
	if _, err := exec.LookPath("go"); err != nil {
		return pkgformat.Program{}, fmt.Errorf("building %s needs Go, and there is no `go` in PATH: install it from https://go.dev/dl, or use a built .kpkg file", dir)
	}
	scratch, err := os.MkdirTemp("", "kpkg-build-")
	if err != nil {
		return pkgformat.Program{}, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	output, err := filepath.Abs(filepath.Join(scratch, "program"))
	if err != nil {
		return pkgformat.Program{}, err
	}
	if log, err := runGo(ctx, dir, platform, "build", "-trimpath", "-ldflags=-s -w -buildid=", "-o", output, "."); err != nil {
		if ctx.Err() != nil {
			return pkgformat.Program{}, context.Cause(ctx)
		}
		if len(log) == 0 {
			log = []byte(err.Error())
		}
		return pkgformat.Program{}, fmt.Errorf("%s doesn't compile for %s:\n%s", dir, platform, bytes.TrimSpace(log))
	}
	data, err := os.ReadFile(output)
	if err != nil {
		return pkgformat.Program{}, err
	}
	if bytes.HasPrefix(data, []byte("!<arch>")) {
		return pkgformat.Program{}, fmt.Errorf("the Go code in %s is a library: a package's program must be `package main`", dir)
	}
	return pkgformat.Program{Platform: platform, Data: data}, nil
}

// runGo runs go in dir, for a platform and with the pinned environment, and returns all that it prints.
func runGo(ctx context.Context, dir string, platform pkgformat.Platform, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = dir
	cmd.Env = append(append(cmd.Environ(), pinnedEnvironment...), "GOOS="+platform.OS, "GOARCH="+platform.Arch)
	cmd.WaitDelay = time.Second
	return cmd.CombinedOutput()
}
