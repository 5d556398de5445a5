// Package external finds what meets a requirement without kpkg.
package external

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/resolver"
	"kpkg.dev/kpkg/pkgformat"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// Catalog is the repositories, as far as they say what a package is.
type Catalog interface {
	Builds(ctx context.Context, name string) ([]repoindex.Build, error)
	Providers(ctx context.Context, capability string) ([]string, error)
}

// Finder only reads.
type Finder struct {
	Cluster cluster.Reader
	Catalog Catalog
	// AssumeIngress takes an ingress controller for granted if the user may not look for one.
	AssumeIngress bool
}

// List returns what is there without kpkg: declared, or recognised from what the cluster serves.
func (f Finder) List(ctx context.Context, found installed.Set, namespace string, declared map[string]string) ([]resolver.External, error) {
	var externals []resolver.External
	add := func(name, version, why string) {
		if !slices.ContainsFunc(externals, func(e resolver.External) bool { return e.Name == name }) {
			externals = append(externals, resolver.External{Name: name, Version: version, Why: why})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		add(name, declared[name], "declared with --provided")
	}
	classes, err := f.listUnowned(ctx, cluster.Query{Resource: object.IngressClasses})
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	provided := slices.ContainsFunc(found.Summaries, func(s state.Summary) bool {
		return installed.IsPresent(s) && s.Relations.Provides[installed.IngressCapability] != ""
	})
	if err != nil && f.AssumeIngress && !provided {
		add(installed.IngressCapability, "", "perhaps, as you may not list IngressClasses")
	}
	for _, class := range classes {
		add(installed.IngressCapability, "", "the IngressClass "+class.GetName())
	}
	gateways, err := cluster.Gateways(ctx, f.Cluster, f.listUnowned, namespace)
	if err != nil {
		return nil, err
	}
	for _, gateway := range gateways.Items {
		add(installed.IngressCapability, "", "the Gateway "+gateway.Namespace+"/"+gateway.Name)
	}
	met := slices.ContainsFunc(externals, func(e resolver.External) bool { return e.Name == installed.IngressCapability })
	if !met && !provided {
		controller, err := f.classlessController(ctx, namespace)
		if err != nil {
			return nil, err
		}
		if controller != "" {
			add(installed.IngressCapability, "", controller)
		}
	}
	groups, err := f.foreignGroups(ctx, found)
	if err != nil {
		return nil, err
	}
	for _, group := range groups {
		add(group, "", "the cluster's API")
		// No package provides a group of the API server's own. The metrics APIs have such names, but come from add-ons.
		if !object.IsCustom(group) && !strings.HasSuffix(group, "metrics.k8s.io") {
			continue
		}
		providers, err := f.Catalog.Providers(ctx, group)
		if err != nil {
			return nil, err
		}
		for _, name := range providers {
			if builds, err := f.Catalog.Builds(ctx, name); err == nil && len(builds) > 0 && servesAll(groups, builds[0]) {
				add(name, "", fmt.Sprintf("the API %s, which the cluster serves", group))
			}
		}
	}
	return externals, nil
}

// classlessController describes an ingress controller that runs with no IngressClass, or is empty if nothing shows one.
// For a user who may not list all Ingresses, it looks at those of the namespace.
func (f Finder) classlessController(ctx context.Context, namespace string) (string, error) {
	platform, err := cluster.BuiltInIngressController(ctx, f.Cluster)
	if err != nil {
		return "", err
	}
	if platform != "" {
		return "the ingress controller of " + platform, nil
	}
	ingresses, err := cluster.ClasslessIngresses(ctx, f.Cluster, "")
	if err == nil && !ingresses.Known {
		ingresses, err = cluster.ClasslessIngresses(ctx, f.Cluster, namespace)
	}
	for _, ingress := range ingresses.Items {
		if len(ingress.Addresses) > 0 && !strings.HasPrefix(ingress.AddressManager, protocol.OwnControllerPrefix) {
			return "the controller that serves the Ingress " + ingress.Namespace + "/" + ingress.Name, nil
		}
	}
	return "", err
}

// listUnowned leaves out what kpkg made, which counts through its instance.
func (f Finder) listUnowned(ctx context.Context, query cluster.Query) ([]*object.Object, error) {
	objects, err := f.Cluster.List(ctx, query)
	return slices.DeleteFunc(objects, object.Marked), err
}

func servesAll(groups []string, build repoindex.Build) bool {
	return !slices.ContainsFunc(slices.Collect(maps.Keys(build.Provides)), func(name string) bool {
		return pkgformat.IsAPIGroup(name) && !slices.Contains(groups, name)
	})
}

// foreignGroups lists the served API groups, but for those of an instance: its kept CRDs are no sign that it runs.
func (f Finder) foreignGroups(ctx context.Context, found installed.Set) ([]string, error) {
	apis, err := f.Cluster.APIs(ctx)
	var groups []string
	for _, api := range apis {
		group, _, _ := strings.Cut(api, "/")
		ours := slices.ContainsFunc(found.Summaries, func(s state.Summary) bool {
			hasCRDs := installed.IsPresent(s) || s.Kept > 0
			return s.Cluster && s.Relations.Provides[group] != "" && hasCRDs
		})
		if pkgformat.IsAPIGroup(group) && !ours {
			groups = append(groups, group)
		}
	}
	return slices.Compact(groups), err
}

// Declared returns what the user says is there without kpkg: now, or earlier for an instance in its namespaces.
func Declared(found installed.Set, place installed.Place, now map[string]string) map[string]string {
	declared := map[string]string{}
	for _, summary := range found.Summaries {
		inPlace := summary.Key().Within(place.Namespace) || slices.Contains(place.Others, summary.Namespace)
		if installed.IsPresent(summary) && inPlace {
			maps.Copy(declared, summary.Relations.Declared)
		}
	}
	maps.Copy(declared, now)
	return declared
}
