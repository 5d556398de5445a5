package cluster

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/parallel"
)

// Contents lists a namespace's objects, of every kind that the user may list and delete, but for events and endpoints.
func Contents(ctx context.Context, reader Reader, namespace string) (map[object.ID]metav1.ObjectMeta, error) {
	resources, err := reader.Deletable(ctx)
	if err != nil {
		return nil, err
	}
	resources = slices.DeleteFunc(resources, func(r object.Resource) bool { return !r.Namespaced })
	lists, err := ListKinds(ctx, reader, resources, Query{Namespace: namespace})
	contents := map[object.ID]metav1.ObjectMeta{}
	for i, list := range lists {
		for _, item := range list {
			contents[resources[i].ID(namespace, item.Name)] = item.ObjectMeta
		}
	}
	return contents, err
}

// ListKinds returns the metadata that a query finds of each resource, in their order. A list that the user may not see is empty.
func ListKinds(ctx context.Context, reader Reader, resources []object.Resource, query Query) ([][]metav1.PartialObjectMetadata, error) {
	lists := make([][]metav1.PartialObjectMetadata, len(resources))
	err := parallel.Each(ctx, resources, func(i int, resource object.Resource) (err error) {
		ofKind := query
		ofKind.Resource = resource
		lists[i], err = reader.ListMetadata(ctx, ofKind)
		if apierrors.IsForbidden(err) {
			return nil
		}
		return err
	})
	return lists, err
}
