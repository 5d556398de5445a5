package pkgformat

import (
	"fmt"
	"slices"

	"github.com/Masterminds/semver/v3"
)

// Series is the releases that an instance moves among without being asked: those
// of its major version that no one-way boundary sets apart from it.
type Series struct {
	// member has a version of the series, and every boundary that is known.
	member Manifest
}

// SeriesOf returns the series of a release. It heeds the boundaries that any other releases of the package declare.
func SeriesOf(release Manifest, others ...Manifest) Series {
	boundaries := slices.Clone(release.OneWay)
	for _, other := range others {
		boundaries = append(boundaries, other.OneWay...)
	}
	slices.Sort(boundaries)
	return Series{Manifest{Version: release.Version, OneWay: slices.Compact(boundaries)}}
}

// With returns the series as it is once more releases are known.
func (s Series) With(others ...Manifest) Series { return SeriesOf(s.member, others...) }

// Boundary returns the lowest one-way boundary between the series and a release.
func (s Series) Boundary(m Manifest) (boundary string, crosses bool) {
	return OneWayBetween(s.member, m)
}

// Holds reports whether a release is in the series.
func (s Series) Holds(m Manifest) bool {
	_, crosses := s.Boundary(m)
	return !crosses && MajorOf(m.Version) == MajorOf(s.member.Version)
}

// Range returns the series as a range. It admits prereleases only if the series was made from one.
func (s Series) Range() string {
	version, err := semver.NewVersion(s.member.Version)
	if err != nil {
		return s.member.Version
	}
	start, end, whole := s.bounds(version)
	if whole && version.Prerelease() == "" {
		return fmt.Sprintf("%d.x", version.Major())
	}
	text := func(bound *semver.Version) string {
		if version.Prerelease() != "" && bound.Prerelease() == "" {
			return bound.String() + "-0"
		}
		return bound.String()
	}
	return ">=" + text(start) + " <" + text(end)
}

// bounds returns the first version of the series, and the first after it. Whole says that it is all of a major version.
func (s Series) bounds(version *semver.Version) (start, end *semver.Version, whole bool) {
	start, end, whole = semver.New(version.Major(), 0, 0, "", ""), semver.New(version.Major()+1, 0, 0, "", ""), true
	for _, text := range s.member.OneWay {
		boundary, err := semver.NewVersion(text)
		switch {
		case err != nil || !boundary.GreaterThan(start) || !boundary.LessThan(end):
		case isPast(version, boundary):
			start, whole = boundary, false
		default:
			end, whole = boundary, false
		}
	}
	return start, end, whole
}

// Overlaps reports whether a range has room for some version of the series, published or not.
// Both are made of intervals, so what they share starts where one of those does.
func (s Series) Overlaps(versionRange string) bool {
	version, versionErr := semver.NewVersion(s.member.Version)
	constraint, rangeErr := semver.NewConstraint(versionRange)
	if versionErr != nil || rangeErr != nil {
		return true
	}
	start, _, _ := s.bounds(version)
	return slices.ContainsFunc(append(possibleStarts(versionRange), start), func(v *semver.Version) bool {
		return constraint.Check(v) && s.Holds(Manifest{Version: v.String()})
	})
}

// MajorOf returns the major part of a version, or 0 for a text that is no version.
func MajorOf(version string) uint64 {
	parsed, err := semver.NewVersion(version)
	if err != nil {
		return 0
	}
	return parsed.Major()
}
