package author

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"kpkg.dev/kpkg/charts/folder"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/author/manifests"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
)

// unversioned is the version of manifests that have no kpkg.yaml. Their digest tells one state from the next.
const unversioned = "0.0.0"

// SourceKind says what a path holds.
type SourceKind int

// The kinds of source.
const (
	// PackageSource is a folder with a kpkg.yaml, or a path with nothing at it.
	PackageSource SourceKind = iota
	ChartSource
	// ManifestSource is a file or a folder of objects, or a kustomization.
	ManifestSource
)

// Classify returns what a path holds. A file that marks its folder, such as Chart.yaml, stands for the folder.
func Classify(path string) (string, SourceKind) {
	info, err := os.Stat(path)
	if err != nil {
		return path, PackageSource
	}
	if name := filepath.Base(path); !info.IsDir() && (name == pkgformat.ManifestFile || yamldoc.IsToolMarker(name)) {
		path = filepath.Dir(path)
	}
	has := func(name string) bool {
		_, err := os.Stat(filepath.Join(path, name))
		return err == nil
	}
	switch {
	case has(pkgformat.ManifestFile):
		return path, PackageSource
	case has(pkgformat.ChartFile):
		return path, ChartSource
	}
	return path, ManifestSource
}

// Declarative builds the packages that hold no program.
type Declarative struct {
	// Catalog has the charts that a package or a chart names by address.
	Catalog folder.Catalog
	Warn    func(text string)
}

// Manifests packs a file or a folder of objects, as a package that is named after it.
func (d Declarative) Manifests(path string) (*registry.Artifact, error) {
	name := filepath.Base(path)
	if yamldoc.IsDocumentFile(name) {
		name = strings.TrimSuffix(name, filepath.Ext(name))
	}
	manifest := pkgformat.Manifest{Name: pkgformat.NameFrom(name), Version: unversioned, Scope: pkgformat.ScopeNamespace, Runtime: pkgformat.RuntimeManifests}
	if manifest.Name == "" {
		manifest.Name = "manifests"
	}
	return d.packManifests(manifest, path)
}

// Build packs the source folder of a kpkg.yaml that names a chart or manifests.
func (d Declarative) Build(ctx context.Context, dir string, manifest pkgformat.Manifest) (*registry.Artifact, error) {
	if manifest.Runtime == pkgformat.RuntimeManifests {
		return d.packManifests(manifest, beside(dir, manifest.Manifests))
	}
	archive, err := d.chartArchive(ctx, dir, manifest.Chart)
	if err != nil {
		return nil, fmt.Errorf("the chart of %s: %w", filepath.Join(dir, pkgformat.ManifestFile), err)
	}
	return registry.NewArtifact(pkgformat.DeclarativeMetadata(manifest), []pkgformat.Program{{Data: archive}})
}

func beside(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, filepath.FromSlash(path))
}

func (d Declarative) packManifests(manifest pkgformat.Manifest, path string) (*registry.Artifact, error) {
	set, err := manifests.Read(path)
	if err != nil {
		return nil, err
	}
	for _, file := range set.Skipped {
		d.Warn(file + " is left out, as it holds no Kubernetes object")
	}
	data, err := set.Encode()
	if err != nil {
		return nil, err
	}
	meta := pkgformat.DeclarativeMetadata(manifest)
	meta.Images = object.ImagesOf(set.Objects)
	return registry.NewArtifact(meta, []pkgformat.Program{{Data: data}})
}

// chartArchive takes a folder or an archive, by its path from dir, or a chart's address.
func (d Declarative) chartArchive(ctx context.Context, dir, chart string) ([]byte, error) {
	info, err := os.Stat(beside(dir, chart))
	if err == nil && info.IsDir() {
		return folder.Pack(ctx, beside(dir, chart), d.Catalog)
	}
	if err == nil || strings.HasPrefix(chart, ".") {
		chart = beside(dir, chart)
	}
	spec, err := repoindex.ParseSpec(chart)
	if err != nil {
		return nil, err
	}
	if spec.Kind == repoindex.SpecSource {
		return nil, fmt.Errorf("there is no chart at %s: name its folder, its .tgz or its address", spec.Location)
	}
	pkg, err := d.Catalog.Find(ctx, spec)
	if err != nil {
		return nil, err
	}
	if pkg.Runtime != pkgformat.RuntimeChart {
		return nil, fmt.Errorf("%s is not a chart", chart)
	}
	return pkg.Program(ctx)
}
