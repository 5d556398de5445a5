package sync

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/reconcile"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
)

// checkMove refuses to take a running instance to a build outside its series, unless the entry asks for that.
// Known holds other releases of the package, which may declare boundaries.
func (e *entry) checkMove(build repoindex.Build, running pkgformat.Manifest, known []pkgformat.Manifest) error {
	series := pkgformat.SeriesOf(running, known...).With(build.Manifest)
	// To leave its major version, the entry must rule out all of that.
	left := pkgformat.SeriesOf(pkgformat.Manifest{Version: running.Version})
	if left.Holds(pkgformat.Manifest{Version: build.Version}) {
		left = series
	}
	if series.Holds(build.Manifest) || e.rulesOut(left, build) {
		return nil
	}
	problem := fmt.Sprintf("%s runs %s %s, and the sync would take it to %s, %s; the file doesn't ask for that",
		e.name, build.Name, running.Version, build.Version, reconcile.DescribeGap(running, build.Manifest, known...))
	stay, move := reconcile.EntryRange(series), reconcile.EntryRange(pkgformat.SeriesOf(build.Manifest, known...).With(running))
	_, crosses := series.Boundary(build.Manifest)
	switch {
	case crosses && pkgformat.Compare(build.Manifest, running) < 0:
		return e.at.Errorf("%s\nThe upgrade was one-way, so it can't go back. In its entry, write `version: %q`; with --frozen, then run `kpkg lock`", problem, stay)
	case e.local():
		return e.at.Errorf("%s\nTo move it, write `version: %q` in its entry; else put back what was at %s", problem, move, e.source)
	}
	return e.at.Errorf("%s\nIn its entry, write `version: %q` to stay, or `version: %q` to move; with --frozen, then run `kpkg lock`", problem, stay, move)
}

// rulesOut reports whether the entry, as it is written, can't mean any version of a series.
func (e *entry) rulesOut(series pkgformat.Series, build repoindex.Build) bool {
	switch {
	case e.spec.Kind == repoindex.SpecFile && strings.Contains(filepath.Base(e.source), "-"+build.Version):
		return true
	case registry.ValidateDigest(e.versions) == nil:
		return true
	}
	return e.versions != "" && !series.Overlaps(e.versions)
}

// inSeriesOf returns the builds that share their series with one of some versions, in their order. Known holds releases that may declare boundaries.
func inSeriesOf(builds []repoindex.Build, versions []string, known []pkgformat.Manifest) []repoindex.Build {
	series := make([]pkgformat.Series, len(versions))
	for i, version := range versions {
		series[i] = pkgformat.SeriesOf(pkgformat.Manifest{Version: version}, known...)
	}
	return slices.DeleteFunc(slices.Clone(builds), func(b repoindex.Build) bool {
		return !slices.ContainsFunc(series, func(s pkgformat.Series) bool { return s.Holds(b.Manifest) })
	})
}

// nearest returns the builds in the series of some versions, and then those of their major versions. It may repeat a build.
func nearest(builds []repoindex.Build, versions []string, known []pkgformat.Manifest) []repoindex.Build {
	sameMajor := slices.DeleteFunc(slices.Clone(builds), func(b repoindex.Build) bool { return !sharesMajor(b.Version, versions) })
	return slices.Concat(inSeriesOf(builds, versions, known), sameMajor)
}

func sharesMajor(version string, others []string) bool {
	return slices.ContainsFunc(others, func(other string) bool { return pkgformat.MajorOf(other) == pkgformat.MajorOf(version) })
}

// passedOver has a sentence for the newest of the candidates past a build's series: in its major version, and beyond.
func passedOver(build repoindex.Build, candidates []repoindex.Build) []string {
	known := repoindex.Manifests(candidates)
	slices.SortFunc(known, func(a, b pkgformat.Manifest) int { return pkgformat.Compare(b, a) })
	series := pkgformat.SeriesOf(build.Manifest, known...)
	var notices []string
	add := func(what string, sameMajor bool) {
		i := slices.IndexFunc(known, func(m pkgformat.Manifest) bool { return sharesMajor(m.Version, []string{build.Version}) == sameMajor })
		if i < 0 || series.Holds(known[i]) || pkgformat.Compare(known[i], build.Manifest) < 0 {
			return
		}
		text := fmt.Sprintf("%s has a newer %s, %s", build.Name, what, known[i].Version)
		if boundary, crosses := series.Boundary(known[i]); crosses {
			text += ", past the one-way boundary at " + boundary
		}
		notices = append(notices, fmt.Sprintf("%s. To move to it, list it with `version: %q`", text, reconcile.EntryRange(pkgformat.SeriesOf(known[i], known...))))
	}
	add("version", true)
	add("major version", false)
	return notices
}
