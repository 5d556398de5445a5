package installed

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/state"
)

// Subject is an instance that a plan changes.
type Subject struct {
	Key     state.Key
	Package string
	// Uses and Conflicts are its relations, before the change or after.
	Uses      []state.Key
	Conflicts []string
	// Answers holds the names that it answers to: its package's, and those that it provides.
	Answers []string
}

// Assumptions are what a plan took for granted about the instances that it doesn't change.
// The locks don't cover those, so they are compared again once the locks are held.
type Assumptions struct {
	place    Place
	wide     bool
	subjects []Subject
	related  map[state.Key]relatedState
}

// relatedState is what the resolver has seen of a related instance.
type relatedState struct {
	release   state.Release
	operation state.Operation
	providers string
}

// Assume returns the assumptions of a plan that was made for this set.
func (s Set) Assume(subjects []Subject) *Assumptions {
	a := &Assumptions{place: s.place, wide: s.wide, subjects: subjects}
	a.related = a.relatedIn(s)
	return a
}

// Check returns [instance.ErrStale] if a related instance has come, gone or changed.
func (a *Assumptions) Check(ctx context.Context, store *instance.Store) error {
	now, err := List(ctx, store, a.place, a.wide)
	if err != nil {
		return err
	}
	if !maps.Equal(a.related, a.relatedIn(now)) {
		return instance.ErrStale
	}
	return nil
}

func (a *Assumptions) relatedIn(set Set) map[state.Key]relatedState {
	related := map[state.Key]relatedState{}
	for _, summary := range set.Summaries {
		isSubject := slices.ContainsFunc(a.subjects, func(subject Subject) bool { return subject.Key == summary.Key() })
		if isSubject || !IsPresent(summary) || !slices.ContainsFunc(a.subjects, func(subject Subject) bool { return subject.relatesTo(summary) }) {
			continue
		}
		seen := relatedState{release: summary.Release, providers: fmt.Sprint(summary.Relations.Providers())}
		// Binding other dependents, or running an action, changes nothing that the resolver sees.
		if summary.Operation != state.OpBind && summary.Operation != state.OpRun {
			seen.operation = summary.Operation
		}
		related[summary.Key()] = seen
	}
	return related
}

func (s Subject) relatesTo(other state.Summary) bool {
	if slices.Contains(other.Relations.Providers(), s.Key) || slices.Contains(s.Uses, other.Key()) {
		return true
	}
	// Whether a cluster-scoped package may have a further instance depends on those that it has.
	if s.Key.ClusterScoped() && other.Cluster && other.Release.Package == s.Package {
		return true
	}
	inReach := s.Key.ClusterScoped() || other.Key().Within(s.Key.Namespace)
	conflictsWithOther := slices.ContainsFunc(s.Conflicts, func(name string) bool {
		return name == other.Release.Package || other.Relations.Provides[name] != ""
	})
	otherConflicts := slices.ContainsFunc(s.Answers, func(name string) bool { return other.Relations.Conflicts[name] != "" })
	conflicts := conflictsWithOther || otherConflicts
	return inReach && conflicts
}
