package sync

import (
	"fmt"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
)

// checkMajor refuses to take a running instance to a build of another major version, unless the entry asks for that.
func (e *entry) checkMajor(build repoindex.Build, running string) error {
	from, to := choose.MajorOf(running), choose.MajorOf(build.Version)
	if from == to || e.rulesOut(from, build) {
		return nil
	}
	problem := fmt.Sprintf("%s runs %s %s, and the sync would take it to %s, which is another major version; the file doesn't ask for that", e.name, build.Name, running, build.Version)
	if e.local() {
		return e.at.Errorf("%s\nTo move it, write `version: \"%d\"` in its entry; else put back what was at %s", problem, to, e.source)
	}
	return e.at.Errorf("%s\nIn its entry, write `version: \"%d\"` to stay, or `version: \"%d\"` to move; with --frozen, then run `kpkg lock`", problem, from, to)
}

// rulesOut reports whether the entry, as it is written, can't mean any version of a major one.
func (e *entry) rulesOut(major uint64, build repoindex.Build) bool {
	switch {
	case e.spec.Kind == repoindex.SpecFile && strings.Contains(filepath.Base(e.source), "-"+build.Version):
		return true
	case registry.ValidateDigest(e.versions) == nil:
		return true
	}
	return e.versions != "" && !admitsMajor(e.versions, major)
}

var versionInRange = regexp.MustCompile(`\d+(\.\d+){0,2}(-[0-9A-Za-z.-]+)?`)

// admitsMajor reports whether a range has room for some version of a major one, published or not. A range
// is made of intervals, so it is enough to try the ends of the major version, and each bound and what follows it.
func admitsMajor(versionRange string, major uint64) bool {
	constraint, err := semver.NewConstraint(versionRange)
	if err != nil {
		return true
	}
	probes := []semver.Version{*semver.New(major, 0, 0, "", ""), *semver.New(major, math.MaxInt32, 0, "", "")}
	for _, text := range versionInRange.FindAllString(versionRange, -1) {
		if bound, err := semver.NewVersion(text); err == nil && bound.Major() == major {
			probes = append(probes, *bound, bound.IncPatch(), bound.IncMinor())
		}
	}
	return slices.ContainsFunc(probes, func(probe semver.Version) bool { return constraint.Check(&probe) })
}

// inMajorOf returns the builds that share their major version with one of some versions, in their order.
func inMajorOf(builds []repoindex.Build, versions []string) []repoindex.Build {
	return slices.DeleteFunc(slices.Clone(builds), func(b repoindex.Build) bool { return !sharesMajor(b.Version, versions) })
}

func sharesMajor(version string, others []string) bool {
	return slices.ContainsFunc(others, func(other string) bool { return choose.MajorOf(other) == choose.MajorOf(version) })
}
