// Package match settles the relations between instances that the resolver doesn't know of: suggestions,
// the providers that the user has chosen, and a provider's consent to other namespaces.
package match

import (
	"slices"

	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/state"
)

// scene is a command's changes, among what is installed.
type scene struct {
	*Rules
	changes map[state.Key]*txn.Change
	// untouched holds the instances that are there, and whose change, if they have one, only binds.
	untouched []state.Summary
}

func (r *Rules) newScene(changes []*txn.Change) *scene {
	s := &scene{Rules: r, changes: map[state.Key]*txn.Change{}}
	for _, c := range changes {
		s.changes[c.Key] = c
	}
	s.untouched = slices.DeleteFunc(slices.Clone(r.installed.Summaries), func(summary state.Summary) bool {
		return !installed.IsPresent(summary) || s.decides(summary.Key())
	})
	return s
}

// decides reports whether an instance's relations are up to this command.
func (s *scene) decides(key state.Key) bool {
	c := s.changes[key]
	return c != nil && c.Op != state.OpBind
}
