// Package installed answers questions about all that is installed: which instance a name means, and what relies on what.
package installed

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

// Set is what is installed, as far as the user may see.
type Set struct {
	Summaries []state.Summary
	// Unseen, if set, says where the user can't look for the dependents of cluster-scoped instances.
	Unseen string
	// Unlistable says that the user may not list namespaces, and so may have rights in some that were not looked in.
	Unlistable bool
	// Unrecorded is set by [Set.AddUnrecordedUses].
	Unrecorded []Use

	// place and wide are what it was listed with.
	place Place
	wide  bool
}

// List lists a command's namespaces and the cluster-scoped instances or, if wide is set, every namespace that it can.
func List(ctx context.Context, store *instance.Store, place Place, wide bool) (Set, error) {
	set, err := list(ctx, store, place, wide)
	consents := map[state.Key]state.Consent{}
	for _, summary := range set.Summaries {
		consents[summary.Key()] = summary.Relations.Serves
	}
	for _, summary := range set.Summaries {
		// Any editor can have a record name a provider elsewhere. That must hold nothing back, unless the provider has agreed.
		isUninvited := func(_ string, provider state.Key) bool {
			consent, isListed := consents[provider]
			return isListed && !provider.Within(summary.Namespace) && !consent.Admits(summary.Namespace)
		}
		maps.DeleteFunc(summary.Relations.Uses, isUninvited)
		maps.DeleteFunc(summary.Relations.Suggested, isUninvited)
	}
	return set, err
}

func list(ctx context.Context, store *instance.Store, place Place, wide bool) (Set, error) {
	if wide {
		all, err := store.Records.List(ctx, "")
		if !apierrors.IsForbidden(err) {
			return Set{Summaries: all, place: place, wide: wide}, err
		}
	}
	own, err := store.Records.List(ctx, place.Namespace)
	found := Set{Summaries: own, place: place, wide: wide, Unseen: "any other namespace"}
	add := func(namespace string) error {
		summaries, err := store.Records.List(ctx, namespace)
		found.Summaries = append(found.Summaries, slices.DeleteFunc(summaries, func(s state.Summary) bool { return s.Cluster })...)
		return err
	}
	for _, other := range place.Others {
		err = cmp.Or(err, add(other))
	}
	if err != nil || !wide {
		return found, err
	}
	listed := sets.New(place.Namespace, state.SystemNamespace).Insert(place.Others...)
	bound, err := boundNamespaces(ctx, store, found.Summaries)
	if err != nil {
		return found, err
	}
	// What is found in one namespace may lead to another.
	leads, tried := bound.Insert(place.Tentative...), listed.Clone()
	untried := func() []string { return sets.List(leads.Union(syncedNamespaces(found.Summaries)).Difference(tried)) }
	for next := untried(); len(next) > 0; next = untried() {
		tried.Insert(next...)
		for _, other := range next {
			if err := add(other); err == nil {
				listed.Insert(other)
			} else if !apierrors.IsForbidden(err) {
				return found, err
			}
		}
	}
	namespaces, err := store.Cluster.ListMetadata(ctx, cluster.Query{Resource: object.Namespaces})
	if apierrors.IsForbidden(err) {
		found.Unlistable = true
		return found, nil
	}
	var closed []string
	for _, other := range namespaces {
		if listed.Has(other.Name) {
			continue
		}
		if err := add(other.Name); apierrors.IsForbidden(err) {
			closed = append(closed, other.Name)
		} else if err != nil {
			return found, err
		}
	}
	found.Unseen = message.Shorten(strings.Join(closed, ", "), 200)
	return found, err
}

// syncedNamespaces returns those in which the files that keep some instances have others.
func syncedNamespaces(summaries []state.Summary) sets.Set[string] {
	namespaces := sets.New[string]()
	for _, summary := range summaries {
		namespaces.Insert(summary.Sync.Elsewhere.Names()...)
	}
	return namespaces
}

// boundNamespaces returns the other namespaces in which some providers have dependents. It takes no right to list namespaces.
func boundNamespaces(ctx context.Context, store *instance.Store, summaries []state.Summary) (sets.Set[string], error) {
	namespaces := sets.New[string]()
	for _, summary := range summaries {
		if len(summary.Relations.Serves) == 0 {
			continue
		}
		record, err := store.Records.Load(ctx, summary.Key())
		if state.Unreadable(err) || apierrors.IsForbidden(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		for _, binding := range record.Bindings {
			if binding.Remote != nil && !binding.Released {
				namespaces.Insert(binding.Remote.Key.Namespace)
			}
		}
	}
	return namespaces, nil
}

// Find returns an instance's summary, or nil.
func (s Set) Find(key state.Key) *state.Summary {
	if i := slices.IndexFunc(s.Summaries, func(summary state.Summary) bool { return summary.Key() == key }); i >= 0 {
		return &s.Summaries[i]
	}
	return nil
}

// IsPresent reports whether an instance is installed, wholly or in part.
func IsPresent(s state.Summary) bool {
	return s.Status != state.StatusRemoved && s.Release.Version != ""
}

// ManifestOf returns what a summary says of its package.
func ManifestOf(s state.Summary) pkgformat.Manifest {
	scope := pkgformat.ScopeNamespace
	if s.Cluster {
		scope = pkgformat.ScopeCluster
	}
	return pkgformat.Manifest{
		Name: s.Release.Package, Version: s.Release.Version, Release: s.Release.Release, Scope: scope,
		Requires: s.Relations.Requires, Recommends: s.Relations.Recommends, Provides: s.Relations.Provides, Conflicts: s.Relations.Conflicts,
	}
}

// Unneeded returns those of the candidates for removal that nothing which stays relies on.
func (s Set) Unneeded(candidates []state.Key) []state.Key {
	providers := map[state.Key][]state.Key{}
	for _, summary := range s.Summaries {
		if IsPresent(summary) {
			providers[summary.Key()] = summary.Relations.Providers()
		}
	}
	for _, u := range s.Unrecorded {
		providers[u.User] = append(providers[u.User], u.Provider)
	}
	leaving := sets.New(candidates...)
	var keepProviders func(user state.Key)
	keepProviders = func(user state.Key) {
		for _, provider := range providers[user] {
			if leaving.Has(provider) {
				leaving.Delete(provider)
				keepProviders(provider)
			}
		}
	}
	for user := range providers {
		if !leaving.Has(user) {
			keepProviders(user)
		}
	}
	return slices.DeleteFunc(slices.Clone(candidates), func(key state.Key) bool { return !leaving.Has(key) })
}

// Place is the namespace that a command works in.
type Place struct {
	Namespace string
	// Explicit says that the user named it with -n.
	Explicit bool
	// Others lists more namespaces that the command works in.
	Others []string
	// Tentative lists namespaces that a search of all is to try, if the user may not list them.
	Tentative []string
}
