package choose

import (
	"maps"
	"slices"

	"kpkg.dev/kpkg/installer/txn"
)

// wanted returns recommendations or suggestions, less those that the goal does without.
func (goal *Goal) wanted(relations map[string]string) map[string]string {
	if len(goal.Without) == 0 {
		return relations
	}
	wanted := maps.Clone(relations)
	maps.DeleteFunc(wanted, func(name, _ string) bool { return slices.Contains(goal.Without, name) })
	return wanted
}

// meetSuggestions leaves unmet what goals do without. Their records still list that, so that a program which asks for it is told that it is absent.
func (r *resolution) meetSuggestions(changes []*txn.Change) error {
	goals := slices.DeleteFunc(slices.Clone(r.goals), func(goal *Goal) bool { return len(goal.Without) == 0 || goal.Target == nil })
	for _, goal := range goals {
		goal.Relations.Suggests = goal.wanted(goal.Relations.Suggests)
	}
	err := r.rules.MeetSuggestions(changes)
	for _, goal := range goals {
		manifest := goal.Target.Manifest()
		goal.Relations.Suggests, goal.Relations.Recommends = manifest.Suggests, manifest.Recommends
	}
	return err
}
