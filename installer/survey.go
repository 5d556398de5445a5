package installer

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/installer/resolver"
	"kpkg.dev/kpkg/pkgformat"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// ingressCapability is met by any IngressClass, and by a Gateway that takes the namespace's routes.
const ingressCapability = "ingress"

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
	namespaces, err := in.Cluster.ListMetadata(ctx, kube.Query{Resource: kube.Namespaces})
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
	missing, err := in.Cluster.MissingRights(ctx, kube.Secrets.Rights(state.SystemNamespace, "get", "create", "update"))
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

// externals lists what is there without kpkg: declared, or recognised from what the cluster serves.
func (in *Installer) externals(ctx context.Context, found survey, namespace string, declared map[string]string) ([]resolver.External, error) {
	var externals []resolver.External
	add := func(name, version, why string) {
		if !slices.ContainsFunc(externals, func(e resolver.External) bool { return e.Name == name }) {
			externals = append(externals, resolver.External{Name: name, Version: version, Why: why})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		add(name, declared[name], "declared with --provided")
	}
	classes, err := in.listUnowned(ctx, kube.Query{Resource: kube.IngressClasses})
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	provided := slices.ContainsFunc(found.summaries, func(s state.Summary) bool { return there(s) && s.Relations.Provides[ingressCapability] != "" })
	if err != nil && in.Looking && !provided {
		add(ingressCapability, "", "perhaps, as you may not list IngressClasses")
	}
	for _, class := range classes {
		add(ingressCapability, "", "the IngressClass "+class.GetName())
	}
	gateways, err := in.gateways(ctx, in.listUnowned, namespace)
	if err != nil {
		return nil, err
	}
	for _, gateway := range gateways.Items {
		add(ingressCapability, "", "the Gateway "+gateway.Namespace+"/"+gateway.Name)
	}
	groups, err := in.foreignGroups(ctx, found)
	if err != nil {
		return nil, err
	}
	for _, group := range groups {
		add(group, "", "the cluster's API")
		if !kube.IsCustom(group) {
			continue
		}
		providers, err := in.Catalog.Providers(ctx, group)
		if err != nil {
			return nil, err
		}
		for _, name := range providers {
			if builds, err := in.Catalog.Builds(ctx, name); err == nil && len(builds) > 0 && servesAll(groups, builds[0]) {
				add(name, "", fmt.Sprintf("the API %s, which the cluster serves", group))
			}
		}
	}
	return externals, nil
}

// listUnowned leaves out what kpkg made, which counts through its instance.
func (in *Installer) listUnowned(ctx context.Context, query kube.Query) ([]*kube.Object, error) {
	objects, err := in.Cluster.List(ctx, query)
	return slices.DeleteFunc(objects, marked), err
}

func servesAll(groups []string, build repoindex.Build) bool {
	return !slices.ContainsFunc(slices.Collect(maps.Keys(build.Provides)), func(name string) bool {
		return pkgformat.IsAPIGroup(name) && !slices.Contains(groups, name)
	})
}

// foreignGroups lists the served API groups, but for those of an instance: its kept CRDs are no sign that it runs.
func (in *Installer) foreignGroups(ctx context.Context, found survey) ([]string, error) {
	apis, err := in.Cluster.APIs(ctx)
	var groups []string
	for _, api := range apis {
		group, _, _ := strings.Cut(api, "/")
		ours := slices.ContainsFunc(found.summaries, func(s state.Summary) bool {
			return s.Cluster && s.Relations.Provides[group] != "" && (there(s) || s.Kept > 0)
		})
		if pkgformat.IsAPIGroup(group) && !ours {
			groups = append(groups, group)
		}
	}
	return slices.Compact(groups), err
}
