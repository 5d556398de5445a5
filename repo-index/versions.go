package repoindex

import (
	"slices"

	"github.com/Masterminds/semver/v3"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
)

// Select returns the builds in a range, newest first, or an error that lists those there are.
// A build can also be named as it is displayed, with its release. What is for messages.
func Select(what string, builds []Build, versionRange string, prereleases bool) ([]Build, error) {
	if versionRange == "" {
		versionRange = "*"
	}
	constraint, err := semver.NewConstraint(versionRange)
	if err != nil {
		return nil, pkgformat.ValidateRange(versionRange)
	}
	constraint.IncludePrerelease = prereleases
	var chosen []Build
	for _, build := range builds {
		if build.FullVersion() == versionRange {
			return []Build{build}, nil
		}
		if version, err := semver.NewVersion(build.Version); err == nil && constraint.Check(version) {
			chosen = append(chosen, build)
		}
	}
	switch {
	case len(chosen) > 0:
		slices.SortStableFunc(chosen, func(a, b Build) int { return pkgformat.Compare(b.Manifest, a.Manifest) })
		return chosen, nil
	case versionRange == "*":
		return nil, registry.NoVersionError(what+" has only prereleases, which must be asked for with @VERSION", Manifests(builds))
	}
	return nil, registry.NoVersionError(what+"@"+versionRange, Manifests(builds))
}

// Manifests returns the manifests of some builds, in their order.
func Manifests(builds []Build) []pkgformat.Manifest {
	manifests := make([]pkgformat.Manifest, len(builds))
	for i, build := range builds {
		manifests[i] = build.Manifest
	}
	return manifests
}

func isPrerelease(version string) bool {
	v, err := semver.NewVersion(version)
	return err == nil && v.Prerelease() != ""
}
