package author

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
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
	log, err := runGo(ctx, dir, hostPlatform, "test", "-trimpath", "./...")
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
