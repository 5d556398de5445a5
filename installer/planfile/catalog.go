package planfile

import (
	"context"
	"slices"

	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/program"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
)

// Catalog is the repositories and registries that packages come from.
type Catalog interface {
	choose.Catalog
	program.Catalog
}

// Pinned returns a catalog that lacks the releases of the plan's packages which are newer than the planned ones.
func (f *File) Pinned(catalog Catalog) Catalog { return pinned{catalog, f} }

type pinned struct {
	Catalog
	file *File
}

func (p pinned) Named(ctx context.Context, spec repoindex.Spec, prereleases bool) ([]repoindex.Build, error) {
	return p.withoutNewer(p.Catalog.Named(ctx, spec, prereleases))
}

func (p pinned) Builds(ctx context.Context, name string) ([]repoindex.Build, error) {
	return p.withoutNewer(p.Catalog.Builds(ctx, name))
}

func (p pinned) BuildsAt(ctx context.Context, origin registry.Origin, name, versionRange string) ([]repoindex.Build, error) {
	return p.withoutNewer(p.Catalog.BuildsAt(ctx, origin, name, versionRange))
}

// withoutNewer leaves builds as they are if none is planned, so that the comparison can say what has become of that one.
func (p pinned) withoutNewer(builds []repoindex.Build, err error) ([]repoindex.Build, error) {
	planned := slices.DeleteFunc(slices.Clone(builds), func(b repoindex.Build) bool {
		return !slices.ContainsFunc(p.file.Changes, func(c Change) bool { return c.Package == b.Name && c.To == b.FullVersion() })
	})
	if len(planned) == 0 {
		return builds, err
	}
	newest := slices.MaxFunc(planned, func(a, b repoindex.Build) int { return pkgformat.Compare(a.Manifest, b.Manifest) })
	return slices.DeleteFunc(slices.Clone(builds), func(b repoindex.Build) bool { return pkgformat.Compare(b.Manifest, newest.Manifest) > 0 }), err
}

// VersionAt returns the version that the plan takes from an oci:// address. It is empty if it takes none.
func (f *File) VersionAt(address string) string {
	for _, c := range f.Changes {
		if c.Source == address {
			return c.Version
		}
	}
	return ""
}
