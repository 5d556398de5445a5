package author

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"time"
)

// ErrNoTests says that a source folder has no Go tests to run.
var ErrNoTests = errors.New("there are no Go tests")

var testedPackage = regexp.MustCompile(`(?m)^ok\s`)

// GoTest runs the Go tests in and below a source folder, under the settings of a build. They are not confined.
func GoTest(ctx context.Context, dir string) error {
	manifest, err := ReadManifest(dir)
	if err != nil {
		return err
	}
	if manifest.Program != "" {
		return fmt.Errorf("%w: the program is a ready-made module", ErrNoTests)
	}
	cmd := exec.CommandContext(ctx, "go", "test", "-trimpath", "./...")
	cmd.Dir = dir
	cmd.Env = append(append(cmd.Environ(), pinnedEnvironment...), "GOOS="+hostPlatform.OS, "GOARCH="+hostPlatform.Arch)
	cmd.WaitDelay = time.Second
	log, err := cmd.CombinedOutput()
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return fmt.Errorf("go test: %w\n%s", err, bytes.TrimSpace(log))
	case !testedPackage.Match(log):
		return ErrNoTests
	}
	return nil
}
