package repoindex

import (
	"fmt"

	"github.com/Masterminds/semver/v3"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
)

// newest returns the position of the newest build in a range. A build can also
// be named as it is displayed, with its release. Subject is for messages.
func newest(subject string, builds []pkgformat.Manifest, versionRange string) (int, error) {
	if versionRange == "" {
		versionRange = "*"
	}
	constraint, err := semver.NewConstraint(versionRange)
	if err != nil {
		return 0, pkgformat.ValidateRange(versionRange)
	}
	best, displayed := -1, -1
	for i, build := range builds {
		version, err := semver.NewVersion(build.Version)
		if err == nil && constraint.Check(version) && (best < 0 || pkgformat.Compare(build, builds[best]) > 0) {
			best = i
		}
		if build.FullVersion() == versionRange {
			displayed = i
		}
	}
	switch {
	case displayed >= 0:
		return displayed, nil
	case best >= 0:
		return best, nil
	case versionRange == "*":
		return 0, registry.NoVersionError(subject+" has only prereleases, which must be asked for with @VERSION", builds)
	}
	return 0, registry.NoVersionError(subject+"@"+versionRange, builds)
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
