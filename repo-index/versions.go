package repoindex

import (
	"fmt"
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

// SameMajor returns the range of a version's major version. It admits
// prereleases only if the version is one.
func SameMajor(version string) (string, error) {
	v, err := semver.NewVersion(version)
	if err != nil {
		return "", fmt.Errorf("%.60q is not a semantic version", version)
	}
	if v.Prerelease() != "" {
		return fmt.Sprintf(">=%d.0.0-0 <%d.0.0-0", v.Major(), v.Major()+1), nil
	}
	return fmt.Sprintf("%d.x", v.Major()), nil
}

func isPrerelease(version string) bool {
	v, err := semver.NewVersion(version)
	return err == nil && v.Prerelease() != ""
}
