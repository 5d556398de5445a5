package trial

import (
	"context"
	"errors"

	"github.com/Masterminds/semver/v3"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
)

// FindPrevious opens the newest release before pkg that is no prerelease, or returns nil if there is none.
// It looks at the origin or, if that is zero, in the repositories.
func FindPrevious(ctx context.Context, catalog *repoindex.Catalog, pkg *registry.Package, origin registry.Origin) (*registry.Package, error) {
	var builds []repoindex.Build
	var err error
	if origin == (registry.Origin{}) {
		builds, err = catalog.Builds(ctx, pkg.Name)
	} else {
		builds, err = catalog.BuildsAt(ctx, origin, pkg.Name, "<="+pkg.Version)
	}
	if err != nil && !errors.Is(err, registry.ErrNoVersion) {
		return nil, err
	}
	for _, build := range builds {
		if version, err := semver.NewVersion(build.Version); err == nil && version.Prerelease() == "" && pkgformat.Compare(build.Manifest, pkg.Manifest) < 0 {
			return catalog.Open(ctx, build)
		}
	}
	return nil, nil
}
