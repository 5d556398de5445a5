package cluster

import (
	"context"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/parallel"
)

// VisibleRoutes returns the cluster's Ingresses and HTTPRoutes. For a user who may not list
// all of a kind, it returns those that they may in the namespaces of the objects in near.
func VisibleRoutes(ctx context.Context, reader Reader, list Lister, near []*object.Object) ([]*object.Object, error) {
	apis, err := reader.APIs(ctx)
	if err != nil {
		return nil, err
	}
	kinds := slices.DeleteFunc([]object.Resource{object.Ingresses, object.HTTPRoutes}, func(kind object.Resource) bool {
		return !slices.Contains(apis, kind.APIVersion())
	})
	namespaces := map[string]bool{}
	for _, obj := range near {
		namespaces[obj.GetNamespace()] = true
	}
	lists := make([][]*object.Object, len(kinds))
	err = parallel.Each(ctx, kinds, func(i int, kind object.Resource) (err error) {
		lists[i], err = listVisible(ctx, list, kind, slices.Sorted(maps.Keys(namespaces)))
		return err
	})
	return slices.Concat(lists...), err
}

// listVisible lists a kind in all namespaces or, if that is forbidden, in those of the given ones where it isn't.
func listVisible(ctx context.Context, list Lister, kind object.Resource, namespaces []string) ([]*object.Object, error) {
	visible, err := list(ctx, Query{Resource: kind})
	if apierrors.IsNotFound(err) {
		return nil, nil // its API version is served for other kinds only
	}
	if !apierrors.IsForbidden(err) {
		return visible, err
	}
	for _, namespace := range namespaces {
		listed, err := list(ctx, Query{Resource: kind, Namespace: namespace})
		if err != nil && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
			return nil, err
		}
		visible = append(visible, listed...)
	}
	return visible, nil
}
