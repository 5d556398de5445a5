package installer

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

// survey is what is installed, as far as the user may see.
type survey struct {
	summaries []state.Summary
	// blind, if set, says where the user can't look for the dependents of cluster-scoped instances.
	blind string
	// unrecorded is set by addUnrecordedUses.
	unrecorded []use
}

// survey lists a command's namespaces and the cluster-scoped instances or, if wide is set, every namespace that it can.
func (in *Installer) survey(ctx context.Context, place Place, wide bool) (survey, error) {
	if wide {
		all, err := in.store.List(ctx, "")
		if !apierrors.IsForbidden(err) {
			return survey{summaries: all}, err
		}
	}
	own, err := in.store.List(ctx, place.Namespace)
	found := survey{summaries: own, blind: "any other namespace"}
	add := func(namespace string) error {
		summaries, err := in.store.List(ctx, namespace)
		found.summaries = append(found.summaries, slices.DeleteFunc(summaries, func(s state.Summary) bool { return s.Cluster })...)
		return err
	}
	for _, other := range place.Others {
		err = cmp.Or(err, add(other))
	}
	if err != nil || !wide {
		return found, err
	}
	namespaces, err := in.Cluster.ListMetadata(ctx, cluster.Query{Resource: object.Namespaces})
	if apierrors.IsForbidden(err) {
		return found, nil
	}
	var closed []string
	for _, other := range namespaces {
		if other.Name == place.Namespace || other.Name == state.SystemNamespace || slices.Contains(place.Others, other.Name) {
			continue
		}
		if err := add(other.Name); apierrors.IsForbidden(err) {
			closed = append(closed, other.Name)
		} else if err != nil {
			return found, err
		}
	}
	found.blind = shorten(strings.Join(closed, ", "), 200)
	return found, err
}

func (s survey) find(key state.Key) *state.Summary {
	if i := slices.IndexFunc(s.summaries, func(summary state.Summary) bool { return summary.Key() == key }); i >= 0 {
		return &s.summaries[i]
	}
	return nil
}

// there reports whether an instance is installed, wholly or in part.
func there(s state.Summary) bool { return s.Status != state.StatusRemoved && s.Release.Version != "" }

func manifestOf(s state.Summary) pkgformat.Manifest {
	scope := pkgformat.ScopeNamespace
	if s.Cluster {
		scope = pkgformat.ScopeCluster
	}
	return pkgformat.Manifest{
		Name: s.Release.Package, Version: s.Release.Version, Release: s.Release.Release, Scope: scope,
		Requires: s.Relations.Requires, Recommends: s.Relations.Recommends, Provides: s.Relations.Provides, Conflicts: s.Relations.Conflicts,
	}
}

// mayChangeCluster reports whether the user can keep the records of cluster-scoped instances.
func (in *Installer) mayChangeCluster(ctx context.Context) (bool, error) {
	if in.Looking {
		return true, nil
	}
	missing, err := in.Cluster.MissingPermissions(ctx, object.Secrets.Permissions(state.SystemNamespace, "get", "create", "update"))
	return len(missing) == 0, err
}

// declared returns what the user says is there without kpkg: now, or earlier for an instance in its namespaces.
func (in *Installer) declared(found survey, place Place) map[string]string {
	declared := map[string]string{}
	for _, summary := range found.summaries {
		if there(summary) && (summary.Key().Within(place.Namespace) || slices.Contains(place.Others, summary.Namespace)) {
			maps.Copy(declared, summary.Relations.Declared)
		}
	}
	maps.Copy(declared, in.Provided)
	return declared
}
