package repoindex

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"golang.org/x/sync/errgroup"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
)

// maxPulled bounds the builds that are read one by one, where there is no index.
const maxPulled = 20

// ErrSourceOrigin marks a package that only its source folder can give again.
var ErrSourceOrigin = errors.New("was installed from a source folder")

var errNotListed = errors.New("is no longer in the repository")

// Find opens the newest package that matches a spec. A source folder must be built instead.
func (c *Catalog) Find(ctx context.Context, spec Spec) (*registry.Package, error) {
	origin := registry.Origin{Reference: spec.Location}
	switch {
	case spec.Indexed():
		builds, err := c.Named(ctx, spec, false)
		if err != nil {
			return nil, err
		}
		return c.Open(ctx, builds[0])
	case spec.Kind == SpecOCI && spec.isDigest():
		return c.openDigest(ctx, origin, spec.Range)
	case spec.Kind == SpecOCI:
		return c.FindAt(ctx, origin, path.Base(spec.Location), spec.Range)
	case spec.Kind == SpecFile:
		return c.client.OpenFile(ctx, spec.Location)
	}
	return nil, fmt.Errorf("%s is a source folder: build it first, with `kpkg build`", spec.Location)
}

// Named returns, newest first, the builds that an indexed spec admits: at least one. A name
// with no range that no package has means the first package that provides it.
func (c *Catalog) Named(ctx context.Context, spec Spec, prereleases bool) ([]Build, error) {
	if spec.Kind == SpecChart {
		return c.chartsNamed(ctx, spec, prereleases)
	}
	builds, err := c.Builds(ctx, spec.Location)
	if err == nil && len(builds) == 0 && spec.Range == "" {
		var providers []string
		providers, err = c.Providers(ctx, spec.Location)
		if err == nil && len(providers) > 0 {
			builds, err = c.Builds(ctx, providers[0])
		}
	}
	if err == nil && len(builds) == 0 {
		err = c.Unknown(ctx, spec.Location)
	}
	if err != nil {
		return nil, err
	}
	return Select(spec.Location, builds, spec.Range, prereleases)
}

// FindAt opens the newest version in a range at the origin that an instance came from.
func (c *Catalog) FindAt(ctx context.Context, origin registry.Origin, name, versionRange string) (*registry.Package, error) {
	builds, err := c.listAt(ctx, origin, name, versionRange)
	if err != nil {
		return nil, err
	}
	if versionRange == "" && origin.Local() {
		return c.Open(ctx, builds[0]) // a file may hold a prerelease
	}
	if origin.Repository != "" {
		return c.openNewest(ctx, name, builds, versionRange)
	}
	return c.openNewest(ctx, origin.Reference, builds, versionRange)
}

func (c *Catalog) openNewest(ctx context.Context, what string, builds []Build, versionRange string) (*registry.Package, error) {
	builds, err := Select(what, builds, versionRange, false)
	if err != nil {
		return nil, err
	}
	build, err := c.complete(ctx, builds[0])
	if err != nil {
		return nil, err
	}
	return c.Open(ctx, build)
}

// BuildsAt returns what an origin offers in a range, newest first, with prereleases; it is an error if that is nothing.
// Of an oci:// address it gives at most 20, among them the newest that isn't a prerelease.
func (c *Catalog) BuildsAt(ctx context.Context, origin registry.Origin, name, versionRange string) ([]Build, error) {
	builds, err := c.listAt(ctx, origin, name, versionRange)
	if err != nil {
		return nil, err
	}
	what := origin.Reference
	if origin.Repository != "" {
		what = name
	}
	builds, err = Select(what, builds, versionRange, true)
	if err != nil || builds[0].Digest != "" || origin.OnWeb() {
		return builds, err
	}
	if len(builds) > maxPulled {
		if i := slices.IndexFunc(builds, func(b Build) bool { return !isPrerelease(b.Version) }); i >= maxPulled {
			builds[maxPulled-1] = builds[i]
		}
		builds = builds[:maxPulled]
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i := range builds {
		group.Go(func() (err error) {
			builds[i], err = c.complete(ctx, builds[i])
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return builds, nil
}

// Versions lists all that an origin has of a package, newest first. Only Version and Release are sure to be set.
func (c *Catalog) Versions(ctx context.Context, origin registry.Origin, name string) ([]pkgformat.Manifest, error) {
	builds, err := c.listAt(ctx, origin, name, "")
	return Manifests(builds), err
}

// listAt returns at least one build, newest first. Those that are known by a tag alone need [Catalog.complete].
// The range leaves nothing out, and only helps to find a build that a tag list lacks.
func (c *Catalog) listAt(ctx context.Context, origin registry.Origin, name, versionRange string) ([]Build, error) {
	s, err := c.sourceOf(origin)
	switch {
	case err != nil:
		return nil, err
	case isArchiveURL(origin):
		pkg, err := c.openChart(ctx, origin, name, "", "")
		if err != nil {
			return nil, err
		}
		return []Build{BuildOf(pkg)}, nil
	case origin.OnWeb(), origin.Repository != "" && !s.Charts:
		s.upgrading.Store(true)
		builds, err := s.builds(ctx, name, current)
		if err != nil || len(builds) > 0 {
			return builds, err
		}
		if _, err := c.base(); err != nil && s.Name == Base {
			return nil, fmt.Errorf("can't look for %s: %w", name, err)
		}
		return nil, fmt.Errorf("%w: %s %w %s; to take it from another, install it by its address", registry.ErrNoPackage, name, errNotListed, s.Name)
	case origin.InRegistry():
		versions, err := c.versionsAt(ctx, s, origin.Reference, name, versionRange)
		return buildsOf(versions, name, origin), err
	case pathKind(origin.Reference) == SpecSource:
		return nil, fmt.Errorf("%s %w: install the folder again, with `kpkg install %s`", name, ErrSourceOrigin, origin.Reference)
	}
	pkg, err := c.client.OpenFile(ctx, origin.Reference)
	if err != nil {
		return nil, err
	}
	return []Build{BuildOf(pkg)}, pkg.CheckName(name)
}

func (c *Catalog) complete(ctx context.Context, build Build) (Build, error) {
	if build.Digest != "" || build.Origin.OnWeb() {
		return build, nil
	}
	pkg, err := c.client.Pull(ctx, build.Origin.Reference, build.Tag())
	if err != nil {
		return Build{}, err
	}
	return Build{pkg.Manifest, pkg.Digest, build.Origin}, pkg.CheckName(build.Name)
}

// Reopen finds the package of an installed instance: in the cache, else at its
// origin by digest, else as the newest release there of the same series.
// A base package is first looked for in this kpkg, whose release of the same version may fix a fault of the
// installed one. In those two cases the result has another Digest.
func (c *Catalog) Reopen(ctx context.Context, origin registry.Origin, name, version, digest string) (*registry.Package, error) {
	if origin.Repository == Base {
		if pkg, err := c.FindAt(ctx, origin, name, "="+version); err == nil {
			return pkg, nil
		}
	}
	pkg, err := c.openKnown(ctx, Build{pkgformat.Manifest{Name: name, Version: version}, digest, origin})
	// Only a build that is gone has a stand-in; one that is damaged or untrusted is reported.
	if errors.Is(err, registry.ErrNotCached) || errors.Is(err, registry.ErrNoVersion) {
		pkg, err = c.findInSeries(ctx, origin, name, version)
	}
	if err != nil {
		return nil, fmt.Errorf("can't get the package of %s %s: %w", name, version, err)
	}
	if err := pkg.CheckName(name); err != nil {
		return nil, err
	}
	return pkg, nil
}

// findInSeries opens the newest release in a version's series. Where there is no index, only opening a release shows its boundaries.
func (c *Catalog) findInSeries(ctx context.Context, origin registry.Origin, name, version string) (*registry.Package, error) {
	known, err := c.Versions(ctx, origin, name)
	if err != nil {
		return nil, err
	}
	series := pkgformat.SeriesOf(pkgformat.Manifest{Version: version}, known...)
	for {
		asked := series.Range()
		pkg, err := c.FindAt(ctx, origin, name, asked)
		if err != nil || series.Holds(pkg.Manifest) {
			return pkg, err
		}
		series = series.With(pkg.Manifest)
		if series.Range() == asked {
			return nil, registry.NoVersionError(name+"@"+asked, known)
		}
	}
}
