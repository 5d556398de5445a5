package kube

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/kube/retry"
	"kpkg.dev/kpkg/installer/object"
)

// derivedKinds follow from other objects, and come and go of their own accord.
var derivedKinds = []string{"Event", "Event.events.k8s.io", "Endpoints"}

// Deletable returns the resources that hold objects, each at the version that the server prefers.
func (c *Cluster) Deletable(ctx context.Context) ([]object.Resource, error) {
	all, err := c.discover(ctx, "/apis", true)
	if err != nil {
		return nil, err
	}
	versions := []schema.GroupVersion{{Version: "v1"}}
	for _, group := range all.Groups {
		for _, version := range group.Versions {
			versions = append(versions, schema.GroupVersion{Group: group.Name, Version: version.Version})
		}
	}
	var resources []object.Resource
	seen := sets.New(derivedKinds...)
	for _, version := range versions {
		document, err := c.discover(retry.WithServerErrorBudget(ctx, 0), object.APIPath(version.Group, version.Version), true)
		if cluster.Interrupted(ctx, err) {
			return nil, cmp.Or(err, context.Cause(ctx))
		}
		if err != nil {
			continue // a dead API must not hide the others
		}
		for _, served := range document.Resources {
			resource := object.Resource{Group: version.Group, Version: version.Version, Kind: served.Kind, Plural: served.Name, Namespaced: served.Namespaced}
			kind := object.KindOf(resource.ID("", ""))
			if !seen.Has(kind) && !strings.Contains(served.Name, "/") && slices.Contains(served.Verbs, "list") && slices.Contains(served.Verbs, "delete") {
				seen.Insert(kind)
				resources = append(resources, resource)
			}
		}
	}
	return resources, context.Cause(ctx)
}
