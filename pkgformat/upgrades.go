package pkgformat

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/Masterminds/semver/v3"
)

// maxListEntries bounds each of oneWay, upgradeThrough and keywords.
const maxListEntries = 100

// OneWayBetween returns the lowest one-way boundary that lies between two releases of a package, in either order.
// It heeds what both declare, and what any other releases do. A prerelease of a boundary is already past it.
func OneWayBetween(a, b Manifest, others ...Manifest) (boundary string, crosses bool) {
	if len(a.OneWay)+len(b.OneWay)+len(others) == 0 {
		return "", false // most declare none, and parsing allocates
	}
	from, fromErr := semver.NewVersion(a.Version)
	to, toErr := semver.NewVersion(b.Version)
	if fromErr != nil || toErr != nil {
		return "", false
	}
	var lowest *semver.Version
	for _, declaring := range [][]Manifest{{a, b}, others} {
		for _, m := range declaring {
			for _, text := range m.OneWay {
				at, err := semver.NewVersion(text)
				between := err == nil && isPast(from, at) != isPast(to, at)
				if between && (lowest == nil || at.LessThan(lowest)) {
					lowest = at
				}
			}
		}
	}
	if lowest == nil {
		return "", false
	}
	return lowest.Original(), true
}

func isPast(version, boundary *semver.Version) bool {
	if boundary.Prerelease() == "" {
		version = semver.New(version.Major(), version.Minor(), version.Patch(), "", "")
	}
	return !version.LessThan(boundary)
}

// UpgradesFrom reports whether an instance at a version can go to this release at once, as far as upgradeFrom and upgradeThrough say.
func (m Manifest) UpgradesFrom(version string) bool {
	if m.UpgradeFrom == "" && len(m.UpgradeThrough) == 0 {
		return true
	}
	if CompareVersions(m.Version, version) <= 0 {
		return true
	}
	return InRange(version, m.UpgradeFrom) && len(m.StopsFrom(version)) == 0
}

// CompareVersions is [Compare] with no regard to releases.
func CompareVersions(a, b string) int { return Compare(Manifest{Version: a}, Manifest{Version: b}) }

// StopsFrom returns the ranges of upgradeThrough that an instance at a version has yet to pass on its way to this
// release, lowest first. A range that holds this release, or starts after it, is not on the way.
func (m Manifest) StopsFrom(version string) []string {
	if len(m.UpgradeThrough) == 0 {
		return nil
	}
	from, fromErr := semver.NewVersion(version)
	to, toErr := semver.NewVersion(m.Version)
	if fromErr != nil || toErr != nil {
		return nil
	}
	var stops []string
	for _, stop := range m.UpgradeThrough {
		start := startOf(stop)
		if start != nil && from.LessThan(start) && start.LessThan(to) && !InRange(m.Version, stop) {
			stops = append(stops, stop)
		}
	}
	slices.SortStableFunc(stops, func(a, b string) int { return startOf(a).Compare(startOf(b)) })
	return stops
}

// InRange reports whether a version, which may be a prerelease, is in a range. An empty range holds every version.
func InRange(version, versionRange string) bool {
	if versionRange == "" {
		return true
	}
	parsed, versionErr := semver.NewVersion(version)
	constraint, rangeErr := semver.NewConstraint(versionRange)
	if versionErr != nil || rangeErr != nil {
		return false
	}
	constraint.IncludePrerelease = true
	return constraint.Check(parsed)
}

var versionInRange = regexp.MustCompile(`\d+(\.\d+){0,2}(-[0-9A-Za-z.-]+)?`)

// possibleStarts returns the versions at which an interval of a range may start: zero, those
// that it names, and the patch, minor and major version after each. The semver library only tests versions.
func possibleStarts(versionRange string) []*semver.Version {
	starts := []*semver.Version{semver.New(0, 0, 0, "", "")}
	for _, text := range versionInRange.FindAllString(versionRange, -1) {
		if named, err := semver.NewVersion(text); err == nil {
			starts = append(starts, named, new(named.IncPatch()), new(named.IncMinor()), new(named.IncMajor()))
		}
	}
	return starts
}

// startOf returns the lowest version in a range, or nil if it holds none.
func startOf(versionRange string) *semver.Version {
	constraint, err := semver.NewConstraint(versionRange)
	if err != nil {
		return nil
	}
	candidates := slices.DeleteFunc(possibleStarts(versionRange), func(v *semver.Version) bool { return !constraint.Check(v) })
	if len(candidates) == 0 {
		return nil
	}
	return slices.MinFunc(candidates, (*semver.Version).Compare)
}

func validateStop(text string) error {
	if err := ValidateRange(text); err != nil {
		return err
	}
	if startOf(text) == nil {
		return fmt.Errorf("no version is in the range %.60q", text)
	}
	return nil
}
