package cli

import (
	"context"
	"fmt"
	"os"
	"slices"

	"kpkg.dev/kpkg/charts/folder"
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
	if err == nil && !request.Spec.Indexed() {
		request.Package, err = a.OpenPackage(ctx, arg, allowNative)
	}
	return request, err
}

// OpenPackage finds the package that an argument names, and builds or packs it if it is a folder.
func (a *App) OpenPackage(ctx context.Context, arg string, allowNative []string) (*registry.Package, error) {
	spec, err := repoindex.ParseSpec(arg)
	if err != nil {
		return nil, err
	}
	if spec.Kind != repoindex.SpecSource {
		return a.Packages().Find(ctx, spec)
	}
	path, kind := author.Classify(spec.Location)
	origin := registry.Origin{Reference: path}
	var artifact *registry.Artifact
	switch kind {
	case author.ChartSource:
		archive, err := folder.Pack(ctx, path, a.Packages())
		if err != nil {
			return nil, err
		}
		return a.Registry().AddChart(archive, origin)
	case author.ManifestSource:
		artifact, err = a.declarative().Manifests(path)
	default:
		artifact, err = a.buildForHost(ctx, path, allowNative)
	}
	if err != nil {
		return nil, err
	}
	return a.Registry().Add(ctx, artifact, origin)
}

func (a *App) declarative() author.Declarative {
	return author.Declarative{Catalog: a.Packages(), Warn: func(text string) { a.Err.Warn(text) }}
}

func (a *App) buildForHost(ctx context.Context, dir string, allowNative []string) (*registry.Artifact, error) {
	manifest, err := author.ReadManifest(dir)
	switch {
	case err != nil:
		return nil, err
	case manifest.Runtime.Declarative():
		return a.declarative().Build(ctx, dir, manifest)
	case manifest.Runtime == pkgformat.RuntimeNative && !slices.Contains(allowNative, manifest.Name):
		// Building runs the program, to have it describe itself.
		return nil, program.NativeRefusal(manifest.Name, dir)
	}
	a.Err.Line(terminal.Bold(manifest.Name+": "), fmt.Sprintf("building %s", dir))
	return author.BuildForHost(ctx, dir, a.Programs())
}

// Build builds a source folder that has a kpkg.yaml, for every platform.
func (a *App) Build(ctx context.Context, dir string) (*registry.Artifact, error) {
	if _, kind := author.Classify(dir); kind == author.ChartSource {
		return nil, fmt.Errorf("%s is a chart, and has no %s: add one, with a name, a version and the line `chart: .`", dir, pkgformat.ManifestFile)
	}
	manifest, err := author.ReadManifest(dir)
	if err == nil && manifest.Runtime.Declarative() {
		return a.declarative().Build(ctx, dir, manifest)
	}
	return author.Build(ctx, dir, a.Programs())
}

// Candidates returns the builds that an argument admits, newest first. For a
// name it reads only the index; for anything else it returns the one package too.
func (a *App) Candidates(ctx context.Context, arg string, allowNative []string) ([]repoindex.Build, *registry.Package, error) {
	spec, err := repoindex.ParseSpec(arg)
	if err != nil {
		return nil, nil, err
	}
	if spec.Indexed() {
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
		return a.Build(ctx, path)
	}
	return registry.ReadFile(path)
}
