package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/program"
	"kpkg.dev/kpkg/internal/author"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
)

// InstallRequest opens the package that an argument means, unless it is a name, whose version is chosen later.
func (a *App) InstallRequest(ctx context.Context, arg string, allowNative []string) (request choose.InstallRequest, err error) {
	request.Spec, err = repoindex.ParseSpec(arg)
	if err == nil && request.Spec.Kind != repoindex.SpecName {
		request.Package, err = a.OpenPackage(ctx, arg, allowNative)
	}
	return request, err
}

// OpenPackage finds the package that an argument names, and builds it if it is a source folder.
func (a *App) OpenPackage(ctx context.Context, arg string, allowNative []string) (*registry.Package, error) {
	spec, err := repoindex.ParseSpec(arg)
	if err != nil {
		return nil, err
	}
	if spec.Kind != repoindex.SpecSource {
		return a.Packages().Find(ctx, spec)
	}
	manifest, err := author.ReadManifest(spec.Location)
	if err != nil {
		return nil, err
	}
	// Building runs the program, to have it describe itself.
	if manifest.Runtime == pkgformat.RuntimeNative && !slices.Contains(allowNative, manifest.Name) {
		return nil, program.NativeRefusal(manifest.Name, spec.Location)
	}
	a.Err.Line(terminal.Bold(manifest.Name+": "), fmt.Sprintf("building %s", spec.Location))
	artifact, err := author.BuildForHost(ctx, spec.Location, a.Programs())
	if err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(spec.Location)
	if err != nil {
		return nil, err
	}
	return a.Registry().Add(ctx, artifact, registry.Origin{Reference: dir})
}

// Candidates returns the builds that an argument admits, newest first. For a
// name it reads only the index; for anything else it returns the one package too.
func (a *App) Candidates(ctx context.Context, arg string, allowNative []string) ([]repoindex.Build, *registry.Package, error) {
	spec, err := repoindex.ParseSpec(arg)
	if err != nil {
		return nil, nil, err
	}
	if spec.Kind == repoindex.SpecName {
		builds, err := a.Packages().Named(ctx, spec, false)
		return builds, nil, err
	}
	pkg, err := a.OpenPackage(ctx, arg, allowNative)
	if err != nil {
		return nil, nil, err
	}
	return []repoindex.Build{repoindex.BuildOf(pkg)}, pkg, nil
}

// Artifact builds a source folder, or reads a .kpkg file.
func (a *App) Artifact(ctx context.Context, path string) (*registry.Artifact, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return author.Build(ctx, path, a.Programs())
	}
	return registry.ReadFile(path)
}
