package reconcile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/pkgformat"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// pinOf returns the lock's build for a dependency that is installed, wholly or in part.
func (r *reconciler) pinOf(c *txn.Change) (repoindex.Build, bool) {
	build, pinned := r.desired.Dependencies[c.Key]
	return build, pinned && c.Active() != nil && build.Name == c.Active().Package
}

// pinToFollow is pinOf, but never leads out of the running series: only an entry can ask for that.
func (r *reconciler) pinToFollow(c *txn.Change) (repoindex.Build, bool) {
	build, pinned := r.pinOf(c)
	return build, pinned && pkgformat.SeriesOf(c.Active().Manifest()).Holds(build.Manifest)
}

// keptSeries says of each dependency whose pin isn't followed what to write, unless it is among the members that leave.
func (r *reconciler) keptSeries(members []*plan.Member) []string {
	var notices []string
	for _, key := range slices.SortedFunc(maps.Keys(r.unlisted), state.Key.Compare) {
		c := r.unlisted[key]
		build, pinned := r.pinOf(c)
		_, follows := r.pinToFollow(c)
		leaves := slices.ContainsFunc(members, func(m *plan.Member) bool { return m.Change.Key == key && m.Change.Op.Removes() })
		if pinned && !follows && !leaves {
			running := c.Active().Manifest()
			notices = append(notices, fmt.Sprintf("%s in namespace %s stays at %s: the lock pins %s, %s\n"+
				"To move it, list it as {name: %[1]s, namespace: %[2]s, dependency: true, version: %[6]q}; to pin the one that runs, list it with version: %[7]q",
				key.Name, c.Namespace, running.Version, build.Version, DescribeGap(running, build.Manifest),
				EntryRange(pkgformat.SeriesOf(build.Manifest, running)), EntryRange(pkgformat.SeriesOf(running, build.Manifest))))
		}
	}
	return notices
}

// DescribeGap says what sets a release apart from the running one's series, as a clause about the release.
func DescribeGap(running, release pkgformat.Manifest, others ...pkgformat.Manifest) string {
	boundary, crosses := pkgformat.OneWayBetween(running, release, others...)
	if crosses && pkgformat.MajorOf(running.Version) == pkgformat.MajorOf(release.Version) {
		return "which is across the one-way boundary at " + boundary
	}
	return "which is another major version"
}

// EntryRange returns the `version` with which a file's entry asks for a series.
func EntryRange(series pkgformat.Series) string { return strings.TrimSuffix(series.Range(), ".x") }

// checkRunning has the entry check the move from the release that the instance's data runs under.
// A removed instance may come back as another major version, but not across a one-way boundary.
func (d DesiredInstance) checkRunning(c *txn.Change) error {
	if running := c.Active(); running != nil {
		return d.CheckRunning(running.Manifest())
	}
	last := choose.DataRelease(c, d.Package.Name)
	if last == nil {
		return nil
	}
	if _, crosses := pkgformat.OneWayBetween(last.Manifest(), d.Package.Manifest); !crosses {
		return nil
	}
	return d.CheckRunning(last.Manifest())
}

// checkStops refuses a route that the file would not go on with, once it is at one of its stops.
func (r *reconciler) checkStops(p *plan.Plan) {
	for _, route := range p.Routes {
		i := slices.IndexFunc(r.listed, func(l *listing) bool { return l.Key.Name == route.Name && l.Namespace == route.Namespace })
		if i < 0 {
			continue
		}
		entry := r.listed[i].entry
		for _, stop := range route.Hops[:len(route.Hops)-1] {
			if entry.CheckRunning(stop.Release) != nil {
				p.Refuse(r.listed[i].Key, fmt.Sprintf("on its way to %s, %s must pass through %s, which its entry allows too, so the file doesn't ask to go on from there\n"+
					"In its entry, write `version: %q`", entry.Package.Version, route.Name, stop.Release.Version, EntryRange(pkgformat.SeriesOf(entry.Package.Manifest))))
			}
		}
	}
}
