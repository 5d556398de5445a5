package installer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/resolver"
	"kpkg.dev/kpkg/pkgformat"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// ingressCapability is met by any IngressClass, by a Gateway that takes the namespace's routes,
// and by a controller that evidently runs with no IngressClass.
const ingressCapability = "ingress"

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
	classes, err := in.listUnowned(ctx, cluster.Query{Resource: object.IngressClasses})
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
	met := slices.ContainsFunc(externals, func(e resolver.External) bool { return e.Name == ingressCapability })
	if !met && !provided {
		controller, err := in.classlessController(ctx, namespace)
		if err != nil {
			return nil, err
		}
		if controller != "" {
			add(ingressCapability, "", controller)
		}
	}
	groups, err := in.foreignGroups(ctx, found)
	if err != nil {
		return nil, err
	}
	for _, group := range groups {
		add(group, "", "the cluster's API")
		if !object.IsCustom(group) {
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

// classlessController describes an ingress controller that runs with no IngressClass, or is empty if nothing shows one.
// For a user who may not list all Ingresses, it looks at those of the namespace.
func (in *Installer) classlessController(ctx context.Context, namespace string) (string, error) {
	platform, err := in.builtInIngressController(ctx)
	if err != nil {
		return "", err
	}
	if platform != "" {
		return "the ingress controller of " + platform, nil
	}
	ingresses, err := in.classlessIngresses(ctx, "")
	if err == nil && !ingresses.Known {
		ingresses, err = in.classlessIngresses(ctx, namespace)
	}
	for _, ingress := range ingresses.Items {
		if len(ingress.Addresses) > 0 && !strings.HasPrefix(ingress.AddressManager, protocol.OwnControllerPrefix) {
			return "the controller that serves the Ingress " + ingress.Namespace + "/" + ingress.Name, nil
		}
	}
	return "", err
}

// listUnowned leaves out what kpkg made, which counts through its instance.
func (in *Installer) listUnowned(ctx context.Context, query cluster.Query) ([]*object.Object, error) {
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
