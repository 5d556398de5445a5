package installertest

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
)

// ProgramFunc is an [effects.Program] in Go.
type ProgramFunc func(ctx context.Context, start protocol.Start, host effects.Host) (protocol.Done, error)

// Run implements [effects.Program].
func (f ProgramFunc) Run(ctx context.Context, start protocol.Start, host effects.Host) (protocol.Done, error) {
	return f(ctx, start, host)
}

// Catalog is a repository of packages whose programs are Go funcs, and the runtime for them. Its zero value is empty.
type Catalog struct {
	// packages is newest first.
	packages []*registry.Package
	programs map[string]effects.Program
}

// Add publishes a package. Don't call it while the catalog is in use.
func (c *Catalog) Add(metadata pkgformat.Metadata, program ProgramFunc) *registry.Package {
	return c.AddAt(registry.Origin{Repository: "test"}, "sha256:"+metadata.Name+"-"+metadata.Version, metadata, program)
}

// AddAt is [Catalog.Add] for a package with a given origin and digest.
func (c *Catalog) AddAt(origin registry.Origin, digest string, metadata pkgformat.Metadata, program ProgramFunc) *registry.Package {
	metadata.Release, metadata.Scope = max(metadata.Release, 1), cmp.Or(metadata.Scope, pkgformat.ScopeNamespace)
	metadata.Runtime = cmp.Or(metadata.Runtime, pkgformat.RuntimeWASM)
	pkg := &registry.Package{Metadata: metadata, Digest: digest, Origin: origin}
	if c.programs == nil {
		c.programs = map[string]effects.Program{}
	}
	c.programs[digest], c.packages = program, append(c.packages, pkg)
	slices.SortFunc(c.packages, func(a, b *registry.Package) int { return pkgformat.Compare(b.Manifest, a.Manifest) })
	return pkg
}

// Builds implements [installer.Catalog].
func (c *Catalog) Builds(_ context.Context, name string) ([]repoindex.Build, error) {
	var builds []repoindex.Build
	for _, pkg := range c.packages {
		if pkg.Name == name {
			builds = append(builds, repoindex.BuildOf(pkg))
		}
	}
	return builds, nil
}

// BuildsAt implements [installer.Catalog].
func (c *Catalog) BuildsAt(ctx context.Context, _ registry.Origin, name, _ string) ([]repoindex.Build, error) {
	return c.Builds(ctx, name)
}

// Named implements [installer.Catalog].
func (c *Catalog) Named(ctx context.Context, spec repoindex.Spec, prereleases bool) ([]repoindex.Build, error) {
	builds, _ := c.Builds(ctx, spec.Location) // it never fails
	return repoindex.Select(spec.Location, builds, spec.Range, prereleases)
}

// Providers implements [installer.Catalog]. No package provides a capability.
func (c *Catalog) Providers(context.Context, string) ([]string, error) { return nil, nil }

// Find implements [installer.Catalog].
func (c *Catalog) Find(ctx context.Context, spec repoindex.Spec) (*registry.Package, error) {
	builds, err := c.Named(ctx, spec, false)
	if err != nil {
		return nil, err
	}
	return c.Open(ctx, builds[0])
}

// Open implements [installer.Catalog].
func (c *Catalog) Open(ctx context.Context, build repoindex.Build) (*registry.Package, error) {
	return c.Reopen(ctx, build.Origin, build.Name, build.Version, build.Digest)
}

// Reopen implements [installer.Catalog].
func (c *Catalog) Reopen(_ context.Context, _ registry.Origin, name, version, digest string) (*registry.Package, error) {
	if i := slices.IndexFunc(c.packages, func(pkg *registry.Package) bool { return pkg.Digest == digest }); i >= 0 {
		return c.packages[i], nil
	}
	return nil, fmt.Errorf("%s %s is not in the catalog", name, version)
}

// Program implements program.Runtime.
func (c *Catalog) Program(pkg *registry.Package) effects.Program { return c.programs[pkg.Digest] }

// Preload implements program.Runtime.
func (c *Catalog) Preload(context.Context, *registry.Package) {}
