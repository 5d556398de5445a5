package cli

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/internal/source"
	"kpkg.dev/kpkg/internal/sync"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
	"kpkg.dev/kpkg/registry"
)

// FileFlags name a file of desired state, and those laid over it.
type FileFlags struct {
	Paths []string
	// Confined holds a file from a source to what the agent allows it.
	Confined bool
}

// AddTo defines -f.
func (f *FileFlags) AddTo(command *cobra.Command) {
	command.Flags().StringArrayVarP(&f.Paths, "file", "f", []string{source.DefaultFile}, "the `file`; repeat to lay others over it")
}

// Source returns the address that the first file is fetched from, or nil if the files are on this machine.
func (f FileFlags) Source() (*source.Address, error) {
	switch {
	case slices.Contains(f.Paths, "-"):
		return nil, Usagef("-f must name a file, not standard input: its lock, and the paths that it holds, are found beside it")
	case slices.ContainsFunc(f.Paths[1:], source.IsAddress):
		return nil, Usagef("only the first -f can be an address: an overlay is a file of the same source, with a path from the first file's folder")
	case !source.IsAddress(f.Paths[0]) && f.Confined:
		return nil, Usagef("--watch and --confined are for a source: give -f git+URL or -f oci://NAME")
	case !source.IsAddress(f.Paths[0]):
		return nil, nil
	}
	address, err := source.Parse(f.Paths[0])
	if err != nil {
		return nil, Usagef("-f: %w", err)
	}
	return &address, nil
}

// OpenFiles reads the files and their lock, and first fetches them if they are in a source.
func (a *App) OpenFiles(ctx context.Context, flags FileFlags, allowNative []string) (*sync.Job, error) {
	checkout, err := a.FetchFiles(ctx, flags)
	if err != nil {
		return nil, err
	}
	return a.OpenFetched(checkout, flags, allowNative)
}

// FetchFiles returns the revision that the files' source has now, or nil if they are on this machine.
func (a *App) FetchFiles(ctx context.Context, flags FileFlags) (*source.Checkout, error) {
	address, err := flags.Source()
	if address == nil {
		return nil, err
	}
	a.namedSource = address.URL
	return a.fetch(ctx, *address)
}

// OpenFetched is [App.OpenFiles] for what [App.FetchFiles] has returned.
func (a *App) OpenFetched(checkout *source.Checkout, flags FileFlags, allowNative []string) (*sync.Job, error) {
	paths := slices.Clone(flags.Paths)
	if info, err := os.Stat(paths[0]); err == nil && info.IsDir() {
		paths[0] = filepath.Join(paths[0], source.DefaultFile)
	}
	if checkout != nil {
		paths, a.namedSource = pathsIn(checkout, flags.Paths[1:]), checkout.Address.URL
	}
	inputs := sync.Inputs{Checkout: checkout, Confined: flags.Confined}
	return sync.Open(inputs, paths, a.Packages(), func(ctx context.Context, path string) (*registry.Package, error) {
		if address, inSource := source.ParseOrigin(path); inSource {
			return a.openInSource(ctx, address)
		}
		if flags.Confined {
			return a.openUncompiled(ctx, path)
		}
		return a.OpenPackage(ctx, path, allowNative)
	})
}

// pathsIn returns the base file and its overlays, from the checkout's root.
func pathsIn(checkout *source.Checkout, overlays []string) []string {
	base := checkout.Address.File()
	paths := []string{base}
	for _, overlay := range overlays {
		paths = append(paths, yamldoc.Document{File: base}.Beside(overlay))
	}
	return paths
}
