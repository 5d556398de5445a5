package installer

import (
	"fmt"
	"maps"
	"slices"

	"github.com/Masterminds/semver/v3"

	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// MajorOf returns the major part of a version, or 0 for a text that is no version.
func MajorOf(version string) uint64 {
	parsed, err := semver.NewVersion(version)
	if err != nil {
		return 0
	}
	return parsed.Major()
}

// pinOf returns the lock's build for a dependency that is installed, wholly or in part.
func (r *reconciler) pinOf(m *member) (repoindex.Build, bool) {
	build, pinned := r.desired.Dependencies[m.key]
	return build, pinned && m.active() != nil && build.Name == m.active().Package
}

// pinToFollow is pinOf, but never leads to another major version: only an entry can ask for that.
func (r *reconciler) pinToFollow(m *member) (repoindex.Build, bool) {
	build, pinned := r.pinOf(m)
	return build, pinned && MajorOf(build.Version) == MajorOf(m.active().Version)
}

// keptMajors says of each dependency whose pin isn't followed what to write, unless it is among the members that leave.
func (r *reconciler) keptMajors(members []*member) []string {
	var notices []string
	for _, key := range slices.SortedFunc(maps.Keys(r.unlisted), state.Key.Compare) {
		m := r.unlisted[key]
		build, pinned := r.pinOf(m)
		_, follows := r.pinToFollow(m)
		leaves := slices.ContainsFunc(members, func(other *member) bool { return other.key == key && other.op.Removes() })
		if pinned && !follows && !leaves {
			notices = append(notices, fmt.Sprintf("%s in namespace %s stays at %s: the lock pins %s, which is another major version\n"+
				"To move it, list it as {name: %[1]s, namespace: %[2]s, dependency: true, version: \"%[5]d\"}; to pin the one that runs, list it with version: \"%[6]d\"",
				key.Name, m.namespace, m.active().Version, build.Version, MajorOf(build.Version), MajorOf(m.active().Version)))
		}
	}
	return notices
}
