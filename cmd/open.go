package cmd

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/internal/author"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
)

// openPackage finds the package that an argument names, and builds it if it is a source folder.
func (a *app) openPackage(ctx context.Context, arg string, allowNative []string) (*registry.Package, error) {
	spec, err := repoindex.ParseSpec(arg)
	if err != nil {
		return nil, err
	}
	if spec.Kind != repoindex.SpecSource {
		return a.packages().Find(ctx, spec)
	}
	manifest, err := author.ReadManifest(spec.Location)
	if err != nil {
		return nil, err
	}
	// Building runs the program, to have it describe itself.
	if manifest.Runtime == pkgformat.RuntimeNative && !slices.Contains(allowNative, manifest.Name) {
		return nil, installer.NativeRefusal(manifest.Name, spec.Location)
	}
	a.err.line(bold(manifest.Name+": "), fmt.Sprintf("building %s", spec.Location))
	artifact, err := author.BuildForHost(ctx, spec.Location, a.programs())
	if err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(spec.Location)
	if err != nil {
		return nil, err
	}
	return a.registry().Add(ctx, artifact, registry.Origin{Reference: dir})
}

// candidates returns the builds that an argument admits, newest first. For a
// name it reads only the index; for anything else it returns the one package too.
func (a *app) candidates(ctx context.Context, arg string, allowNative []string) ([]repoindex.Build, *registry.Package, error) {
	spec, err := repoindex.ParseSpec(arg)
	if err != nil {
		return nil, nil, err
	}
	if spec.Kind == repoindex.SpecName {
		builds, err := a.packages().Named(ctx, spec, false)
		return builds, nil, err
	}
	pkg, err := a.openPackage(ctx, arg, allowNative)
	if err != nil {
		return nil, nil, err
	}
	return []repoindex.Build{repoindex.BuildOf(pkg)}, pkg, nil
}

// artifact builds a source folder, or reads a .kpkg file.
func (a *app) artifact(ctx context.Context, path string) (*registry.Artifact, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return author.Build(ctx, path, a.programs())
	}
	return registry.ReadFile(path)
}
