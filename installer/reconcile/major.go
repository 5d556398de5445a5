package reconcile

import (
	"fmt"
	"maps"
	"slices"

	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/txn"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// pinOf returns the lock's build for a dependency that is installed, wholly or in part.
func (r *reconciler) pinOf(c *txn.Change) (repoindex.Build, bool) {
	build, pinned := r.desired.Dependencies[c.Key]
	return build, pinned && c.Active() != nil && build.Name == c.Active().Package
}

// pinToFollow is pinOf, but never leads to another major version: only an entry can ask for that.
func (r *reconciler) pinToFollow(c *txn.Change) (repoindex.Build, bool) {
	build, pinned := r.pinOf(c)
	return build, pinned && choose.MajorOf(build.Version) == choose.MajorOf(c.Active().Version)
}

// keptMajors says of each dependency whose pin isn't followed what to write, unless it is among the members that leave.
func (r *reconciler) keptMajors(members []*plan.Member) []string {
	var notices []string
	for _, key := range slices.SortedFunc(maps.Keys(r.unlisted), state.Key.Compare) {
		c := r.unlisted[key]
		build, pinned := r.pinOf(c)
		_, follows := r.pinToFollow(c)
		leaves := slices.ContainsFunc(members, func(m *plan.Member) bool { return m.Change.Key == key && m.Change.Op.Removes() })
		if pinned && !follows && !leaves {
			notices = append(notices, fmt.Sprintf("%s in namespace %s stays at %s: the lock pins %s, which is another major version\n"+
				"To move it, list it as {name: %[1]s, namespace: %[2]s, dependency: true, version: \"%[5]d\"}; to pin the one that runs, list it with version: \"%[6]d\"",
				key.Name, c.Namespace, c.Active().Version, build.Version, choose.MajorOf(build.Version), choose.MajorOf(c.Active().Version)))
		}
	}
	return notices
}
