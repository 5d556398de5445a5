package kube

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/kube/retry"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/parallel"
)

// The numbers of objects of one kind from which listing beats getting each. A list of whole
// objects also brings those that aren't wanted, so it must save more than one round of requests.
const (
	listThreshold      = 8
	wholeListThreshold = parallel.CallsAtOnce + 1
)

// The most objects in one reply. The smaller is kubectl's.
const (
	pageSize     = 500
	bulkPageSize = 5000
)

func (c *Cluster) query(q cluster.Query) *rest.Request {
	request := c.client.Get().AbsPath(q.Resource.Path(q.Namespace, ""))
	if q.Labels != "" {
		request.Param("labelSelector", q.Labels)
	}
	if q.Fields != "" {
		request.Param("fieldSelector", q.Fields)
	}
	return request
}

// Get returns an object, or nil if there is none.
func (c *Cluster) Get(ctx context.Context, resource object.Resource, namespace, name string) (*object.Object, error) {
	obj, err := readFrom(ctx, c, resource, func(ctx context.Context) (*object.Object, error) {
		return fetchObject(ctx, c.client.Get().AbsPath(resource.Path(namespace, name)))
	})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return obj, err
}

// List returns the matching objects: none, if their kind is not served yet.
func (c *Cluster) List(ctx context.Context, q cluster.Query) ([]*object.Object, error) {
	return readFrom(ctx, c, q.Resource, func(ctx context.Context) ([]*object.Object, error) {
		objects, _, err := c.listObjects(ctx, q)
		return objects, err
	})
}

// readFrom heeds [cluster.WithImpatience]. A server error for any other than an aggregated API is the API server's own, and will pass.
func readFrom[T any](ctx context.Context, c *Cluster, resource object.Resource, read func(context.Context) (T, error)) (T, error) {
	if !cluster.IsImpatient(ctx) || slices.Contains(object.BuiltIn, resource) {
		return read(ctx)
	}
	result, err := read(retry.WithServerErrorBudget(ctx, discoveryRetryBudget))
	status, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered || status.Status().Code < http.StatusInternalServerError || apierrors.IsServiceUnavailable(err) && c.isAggregated(ctx, resource) {
		return result, err
	}
	return read(ctx)
}

// isAggregated reports whether a Service serves a resource. It is false if the user may not find out.
func (c *Cluster) isAggregated(ctx context.Context, resource object.Resource) bool {
	api, err := fetchObject(ctx, c.client.Get().AbsPath(object.APIPath("apiregistration.k8s.io", "v1"), "apiservices", resource.Version+"."+resource.Group))
	return err == nil && object.Field[string](api, "spec", "service", "name") != ""
}

func (c *Cluster) listObjects(ctx context.Context, q cluster.Query) ([]*object.Object, string, error) {
	return list(ctx, c, q, "application/json", func(ctx context.Context, request *rest.Request) (p page[*object.Object], err error) {
		whole, err := fetchObject(ctx, request)
		if err != nil {
			return p, err
		}
		p.Metadata = metav1.ListMeta{ResourceVersion: whole.GetResourceVersion(), Continue: whole.GetContinue()}
		items, _ := whole.Object["items"].([]any)
		for _, item := range items {
			fields, _ := item.(map[string]any)
			obj := &object.Object{Object: fields}
			obj.SetGroupVersionKind(q.Resource.GVK())
			p.Items = append(p.Items, obj)
		}
		return p, nil
	})
}

// listAs is List for a kind whose Go type is known.
func listAs[T any](ctx context.Context, c *Cluster, q cluster.Query) ([]T, error) {
	items, _, err := list(ctx, c, q, "application/json", fetch[page[T]])
	return items, err
}

// ListMetadata is List without the objects' contents.
func (c *Cluster) ListMetadata(ctx context.Context, q cluster.Query) ([]metav1.PartialObjectMetadata, error) {
	items, _, err := list(ctx, c, q, "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json", fetch[page[metav1.PartialObjectMetadata]])
	return items, err
}

type page[T any] struct {
	Metadata metav1.ListMeta `json:"metadata"`
	Items    []T             `json:"items"`
}

func list[T any](ctx context.Context, c *Cluster, q cluster.Query, accept string, fetchPage func(context.Context, *rest.Request) (page[T], error)) (items []T, resourceVersion string, err error) {
	limit := pageSize
	if q.Bulk {
		limit = bulkPageSize
	}
	for next := ""; ; {
		page, err := fetchPage(ctx, c.query(q).SetHeader("Accept", accept).Param("limit", strconv.Itoa(limit)).Param("continue", next))
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, "", err
		}
		items = append(items, page.Items...)
		next = page.Metadata.Continue
		if next == "" {
			return items, page.Metadata.ResourceVersion, nil
		}
	}
}

// Lookup implements [cluster.Reader].
func (c *Cluster) Lookup(ctx context.Context, targets []object.Target, labels string) (map[object.ID]cluster.Found, error) {
	groups := map[cluster.Query][]object.Target{}
	for _, target := range targets {
		query := cluster.Query{Resource: target.Resource, Namespace: target.Namespace}
		groups[query] = append(groups[query], target)
	}
	var (
		mu      sync.Mutex
		found   = make(map[object.ID]cluster.Found, len(targets))
		queries []cluster.Query
	)
	for query := range groups {
		queries = append(queries, query)
	}
	err := parallel.Each(ctx, queries, func(_ int, query cluster.Query) error {
		listed, rest, err := c.lookupByList(ctx, query, groups[query], labels)
		if err != nil {
			return err
		}
		mu.Lock()
		for _, obj := range listed {
			found[object.IDOf(obj)] = cluster.Found{Object: obj}
		}
		mu.Unlock()
		return parallel.Each(ctx, rest, func(_ int, target object.Target) error {
			obj, err := c.Get(ctx, target.Resource, target.Namespace, target.Name)
			if err != nil && !apierrors.IsForbidden(err) {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			found[target.ID()] = cluster.Found{Object: obj, Forbidden: err != nil}
			return nil
		})
	})
	return found, err
}

// lookupByList returns the objects that match labels, and the targets that must still be read one by one.
func (c *Cluster) lookupByList(ctx context.Context, query cluster.Query, targets []object.Target, labels string) ([]*object.Object, []object.Target, error) {
	if len(targets) < listThreshold || (labels != "" && len(targets) < wholeListThreshold) {
		return nil, targets, nil
	}
	var listed []*object.Object
	if labels != "" {
		labelled := query
		labelled.Labels = labels
		var err error
		listed, err = c.List(ctx, labelled)
		if apierrors.IsForbidden(err) {
			return nil, targets, nil
		}
		if err != nil {
			return nil, nil, err
		}
	}
	missing := make(map[string]object.Target, len(targets))
	for _, target := range targets {
		missing[target.Name] = target
	}
	for _, obj := range listed {
		delete(missing, obj.GetName())
	}
	if len(missing) == 0 {
		return listed, nil, nil
	}
	all, err := c.ListMetadata(ctx, query)
	if apierrors.IsForbidden(err) {
		return nil, targets, nil
	}
	var rest []object.Target
	for _, item := range all {
		if target, ok := missing[item.Name]; ok {
			rest = append(rest, target)
		}
	}
	return listed, rest, err
}
