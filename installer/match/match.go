// Package match settles, once versions are chosen, the relations between instances that the resolver doesn't know of.
// It does no I/O.
package match

import (
	"fmt"
	"slices"

	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/state"
)

// scene is a command's changes, among what is installed.
type scene struct {
	changes   []*txn.Change
	installed installed.Set
	// untouched holds the instances that are there, and have no change.
	untouched []state.Summary
	notices   []string
}

func newScene(changes []*txn.Change, set installed.Set) *scene {
	changing := txn.Keys(changes)
	untouched := slices.DeleteFunc(slices.Clone(set.Summaries), func(s state.Summary) bool {
		return !installed.IsPresent(s) || slices.Contains(changing, s.Key())
	})
	return &scene{changes: changes, installed: set, untouched: untouched}
}

func (s *scene) notice(format string, args ...any) {
	s.notices = append(s.notices, fmt.Sprintf(format, args...))
}
