package installer

import (
	"context"
	"maps"
	"slices"

	"kpkg.dev/kpkg/state"
)

// Why says why an instance is there.
type Why struct {
	Name      string       `json:"name"`
	Namespace string       `json:"namespace"`
	Reason    state.Reason `json:"reason"`
	// Relation is how it relates to the instance above it, as in "requires postgresql >=15".
	Relation string `json:"relation,omitempty"`
	// NeededBy is empty for an instance that has already been shown.
	NeededBy []Why `json:"neededBy,omitempty"`
	// Unseen, if set, says where the user may not look for more dependents.
	Unseen string `json:"unseen,omitempty"`
}

// Why traces an instance's dependents, and theirs.
func (in *Installer) Why(ctx context.Context, place Place, name string) (Why, error) {
	summary, err := in.Locate(ctx, place, name)
	if err != nil {
		return Why{}, err
	}
	if !there(summary) {
		return Why{}, notInstalledError(summary.Key())
	}
	found, err := in.survey(ctx, place, summary.Cluster)
	if err != nil {
		return Why{}, err
	}
	if found.unrecorded, err = in.routeUses(ctx); err != nil {
		return Why{}, err
	}
	why := found.trace(summary, map[state.Key]bool{})
	if summary.Cluster {
		why.Unseen = found.blind
	}
	return why, nil
}

func (s survey) trace(summary state.Summary, seen map[state.Key]bool) Why {
	why := Why{Name: summary.Name, Namespace: summary.Namespace, Reason: summary.Reason}
	if seen[summary.Key()] {
		return why
	}
	seen[summary.Key()] = true
	for _, other := range s.summaries {
		for _, requirement := range slices.Sorted(maps.Keys(other.Relations.Uses)) {
			if !there(other) || other.Relations.Uses[requirement] != summary.Key() {
				continue
			}
			dependent := s.trace(other, seen)
			dependent.Relation = "requires " + requirement + " " + other.Relations.Requires[requirement]
			if wanted := other.Relations.Recommends[requirement]; wanted != "" {
				dependent.Relation = "recommends " + requirement + " " + wanted
			}
			why.NeededBy = append(why.NeededBy, dependent)
		}
	}
	for _, u := range s.unrecorded {
		user := s.find(u.user)
		listed := slices.ContainsFunc(why.NeededBy, func(w Why) bool { return user != nil && w.Name == user.Name && w.Namespace == user.Namespace })
		if u.provider == summary.Key() && user != nil && !listed {
			dependent := s.trace(*user, seen)
			dependent.Relation = u.how
			why.NeededBy = append(why.NeededBy, dependent)
		}
	}
	return why
}
