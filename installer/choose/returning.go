package choose

import (
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/pkgformat"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// returns reports whether installing a package brings back a removed instance of it, with its data and so with its settings.
// A dependency always comes back as it was, since the user doesn't name it.
func returns(c *txn.Change, pkg string) bool {
	if c.Current != nil || c.LastRun == nil || c.LastRun.Package != pkg {
		return false
	}
	return c.LeftData() || len(c.Record.Kept) > 0 || c.Reason == state.ReasonDependency
}

// describeReturn names the settings that come back. Whole says that a file gives all the settings instead.
func describeReturn(c *txn.Change, whole bool) string {
	var names []string
	for _, setting := range c.LastRun.Schema.Display(c.LastRun.Input.Values) {
		list, _, _ := strings.Cut(setting.Key, "[")
		names = collect.Union(names, []string{list})
	}
	for _, patch := range c.LastRun.Input.Patches {
		names = collect.Union(names, []string{"the patches of " + patch.File})
	}
	list := message.Shorten(strings.Join(names, ", "), 300)
	switch {
	case len(names) == 0:
		return c.Key.Name + " comes back with the data and the values that it had, which were the defaults"
	case whole:
		return c.Key.Name + " comes back with the data that it had, and the file's values in place of these: " + list
	}
	return c.Key.Name + " comes back with the data and the values that it had: " + list
}

// checkDataIsOwn refuses to hand what one package has left to another that only has the same instance name.
func checkDataIsOwn(c *txn.Change, pkg string, adopt bool) error {
	earlier := c.Record.Package
	hasData := c.LeftData() || len(c.Record.Kept) > 0
	if earlier == "" || earlier == pkg || !hasData || adopt {
		return nil
	}
	return fmt.Errorf("%s has data that is kept from the package %s\nChoose another --name; or delete that data with `kpkg remove --purge %[1]s%[3]s`; or, to give it to %[4]s, add --adopt",
		c.Key.Name, earlier, c.Key.NamespaceFlag(), pkg)
}

// preferSeries moves to the front the builds of the series that kept data was last served by. Another would migrate it unasked.
// Next come the newer builds of the same major version.
func preferSeries(builds []repoindex.Build, last pkgformat.Manifest) []repoindex.Build {
	series := pkgformat.SeriesOf(last, repoindex.Manifests(builds)...)
	rank := func(build repoindex.Build) int {
		switch {
		case series.Holds(build.Manifest):
			return 0
		case pkgformat.MajorOf(build.Version) == pkgformat.MajorOf(last.Version) && pkgformat.Compare(build.Manifest, last) > 0:
			return 1
		}
		return 2
	}
	return slices.SortedStableFunc(slices.Values(builds), func(a, b repoindex.Build) int { return rank(a) - rank(b) })
}
