package inspect

import (
	"context"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/installer/installed"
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
	// Objects describes what relies on its class, Gateway or CRDs, and isn't in NeededBy.
	Objects []string `json:"objects,omitempty"`
	// Unseen, if set, says where the user may not look for more dependents.
	Unseen string `json:"unseen,omitempty"`
}

// Why traces an instance's dependents, and theirs.
func (in Inspector) Why(ctx context.Context, place installed.Place, name string) (Why, error) {
	summary, err := installed.Locate(ctx, in.Store, place, name)
	if err != nil {
		return Why{}, err
	}
	if !installed.IsPresent(summary) {
		return Why{}, installed.NotInstalledError(summary.Key())
	}
	reachesOthers := summary.Cluster || len(summary.Relations.Serves) > 0
	found, err := installed.List(ctx, in.Store, place, reachesOthers)
	if err != nil {
		return Why{}, err
	}
	found.Unrecorded, err = installed.RouteUses(ctx, in.Client)
	if err != nil {
		return Why{}, err
	}
	why := trace(found, summary, map[state.Key]bool{})
	if reachesOthers {
		why.Unseen = found.Unseen
	}
	why.Objects, err = in.relyingObjects(ctx, found, summary.Key())
	return why, err
}

// relyingObjects describes the objects that keep an instance, but for those of its known users. It finds none if the record can't be read.
func (in Inspector) relyingObjects(ctx context.Context, found installed.Set, key state.Key) ([]string, error) {
	inst, err := in.Store.Read(ctx, key)
	if state.Unreadable(err) || apierrors.IsForbidden(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	uses, err := installed.ObjectUses(ctx, in.Client, inst)
	users := found.UsersOf(key)
	return installed.Describe(slices.DeleteFunc(uses, func(use installed.Use) bool { return slices.Contains(users, use.User) }), key), err
}

func trace(s installed.Set, summary state.Summary, seen map[state.Key]bool) Why {
	why := Why{Name: summary.Name, Namespace: summary.Namespace, Reason: summary.Reason}
	if seen[summary.Key()] {
		return why
	}
	seen[summary.Key()] = true
	for _, other := range s.Summaries {
		met := other.Relations.Met()
		for _, requirement := range slices.Sorted(maps.Keys(met)) {
			if !installed.IsPresent(other) || met[requirement] != summary.Key() {
				continue
			}
			dependent := trace(s, other, seen)
			dependent.Relation = "requires " + requirement + " " + other.Relations.Requires[requirement]
			if wanted := other.Relations.Recommends[requirement]; wanted != "" {
				dependent.Relation = "recommends " + requirement + " " + wanted
			}
			if wanted := other.Relations.Suggests[requirement]; wanted != "" {
				dependent.Relation = "suggests " + requirement + " " + wanted
			}
			why.NeededBy = append(why.NeededBy, dependent)
		}
	}
	for _, u := range s.Unrecorded {
		user := s.Find(u.User)
		listed := slices.ContainsFunc(why.NeededBy, func(goal Why) bool { return user != nil && goal.Name == user.Name && goal.Namespace == user.Namespace })
		if u.Provider == summary.Key() && user != nil && !listed {
			dependent := trace(s, *user, seen)
			dependent.Relation = u.How
			why.NeededBy = append(why.NeededBy, dependent)
		}
	}
	return why
}
