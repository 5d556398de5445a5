package kube

import (
	"cmp"
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/parallel"
)

// derivedKinds follow from other objects, and come and go of their own accord.
var derivedKinds = []string{"Event", "Event.events.k8s.io", "Endpoints"}

// Contents lists a namespace's objects, of every kind that the user may list and delete, but for events and endpoints.
func (c *Cluster) Contents(ctx context.Context, namespace string) (map[object.ID]metav1.ObjectMeta, error) {
	resources, err := c.Deletable(ctx)
	if err != nil {
		return nil, err
	}
	resources = slices.DeleteFunc(resources, func(r object.Resource) bool { return !r.Namespaced })
	lists := make([][]metav1.PartialObjectMetadata, len(resources))
	err = parallel.Each(ctx, resources, func(i int, resource object.Resource) (err error) {
		lists[i], err = c.ListMetadata(ctx, cluster.Query{Resource: resource, Namespace: namespace})
		if apierrors.IsForbidden(err) {
			return nil
		}
		return err
	})
	contents := map[object.ID]metav1.ObjectMeta{}
	for i, list := range lists {
		for _, item := range list {
			contents[resources[i].ID(namespace, item.Name)] = item.ObjectMeta
		}
	}
	return contents, err
}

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
		document, err := c.discover(withServerErrorBudget(ctx, 0), object.APIPath(version.Group, version.Version), true)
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
