package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/internal/sync"
	"kpkg.dev/kpkg/registry"
)

// FileFlags name a file of desired state, and those laid over it.
type FileFlags struct{ Paths []string }

// AddTo defines -f.
func (f *FileFlags) AddTo(command *cobra.Command) {
	command.Flags().StringArrayVarP(&f.Paths, "file", "f", []string{"packages.yaml"}, "the `file`; repeat to lay others over it")
}

// OpenFiles reads the files and their lock.
func (a *App) OpenFiles(_ context.Context, flags FileFlags, allowNative []string) (*sync.Job, error) {
	if slices.Contains(flags.Paths, "-") {
		return nil, Usagef("-f must name a file, not standard input: its lock, and the paths that it holds, are found beside it")
	}
	return sync.Open(flags.Paths, a.Packages(), func(ctx context.Context, dir string) (*registry.Package, error) {
		return a.OpenPackage(ctx, dir, allowNative)
	})
}
