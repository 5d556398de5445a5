package installer

import (
	"fmt"
	"slices"
	"strings"

	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// returns reports whether installing a package brings back a removed instance of it, with its data and so with its settings.
// A dependency always comes back as it was, since the user doesn't name it.
func (m *member) returns(pkg string) bool {
	if m.current != nil || m.lastRun == nil || m.lastRun.Package != pkg {
		return false
	}
	return m.leftData() || len(m.record.Kept) > 0 || m.reason == state.ReasonDependency
}

// describeReturn names the settings that come back. Whole says that a file gives all the settings instead.
func (m *member) describeReturn(whole bool) string {
	var names []string
	for _, setting := range m.lastRun.schema.Display(m.lastRun.input.Values) {
		list, _, _ := strings.Cut(setting.Key, "[")
		names = union(names, []string{list})
	}
	for _, patch := range m.lastRun.input.Patches {
		names = union(names, []string{"the patches of " + patch.File})
	}
	list := shorten(strings.Join(names, ", "), 300)
	switch {
	case len(names) == 0:
		return m.key.Name + " comes back with the data and the values that it had, which were the defaults"
	case whole:
		return m.key.Name + " comes back with the data that it had, and the file's values in place of these: " + list
	}
	return m.key.Name + " comes back with the data and the values that it had: " + list
}

// checkDataIsOwn refuses to hand what one package has left to another that only has the same instance name.
func (m *member) checkDataIsOwn(pkg string, adopt bool) error {
	earlier := m.record.Package
	hasData := m.leftData() || len(m.record.Kept) > 0
	if earlier == "" || earlier == pkg || !hasData || adopt {
		return nil
	}
	return fmt.Errorf("%s has data that is kept from the package %s\nChoose another --name; or delete that data with `kpkg remove --purge %[1]s%[3]s`; or, to give it to %[4]s, add --adopt",
		m.key.Name, earlier, namespaceFlag(m.key), pkg)
}

// preferMajor moves to the front the builds of the major version that kept data was last served by. Another would migrate it unasked.
func preferMajor(builds []repoindex.Build, version string) []repoindex.Build {
	rank := func(build repoindex.Build) int {
		if MajorOf(build.Version) == MajorOf(version) {
			return 0
		}
		return 1
	}
	return slices.SortedStableFunc(slices.Values(builds), func(a, b repoindex.Build) int { return rank(a) - rank(b) })
}
