package state

import (
	"context"
	"encoding/json"
	"path"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"kpkg.dev/kpkg/internal/yamlsafe"
)

const (
	fieldManager   = "kpkg"
	pageSize       = "500"
	metadataAccept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
)

// api reaches the few kinds that hold state. client-go's typed clients would
// link, and register at every start, all the others too.
type api struct{ client rest.Interface }

func (a api) secrets(namespace string) collection[corev1.Secret] {
	return collection[corev1.Secret]{a.client, "/api/v1", namespace, "secrets"}
}

func (a api) configMaps(namespace string) collection[corev1.ConfigMap] {
	return collection[corev1.ConfigMap]{a.client, "/api/v1", namespace, "configmaps"}
}

func (a api) leases(namespace string) collection[coordinationv1.Lease] {
	return collection[coordinationv1.Lease]{a.client, "/apis/coordination.k8s.io/v1", namespace, "leases"}
}

// collection is the objects of one kind in one namespace, or in all.
type collection[T any] struct {
	client                      rest.Interface
	prefix, namespace, resource string
}

func (c collection[T]) path(name string) string {
	if c.namespace == "" {
		return path.Join(c.prefix, c.resource, name)
	}
	return path.Join(c.prefix, "namespaces", c.namespace, c.resource, name)
}

// get returns nil if there is no such object.
func (c collection[T]) get(ctx context.Context, name string) (*T, error) {
	object, err := decodeResult[T](c.client.Get().AbsPath(c.path(name)).Do(ctx))
	return object, ignore(err, apierrors.IsNotFound)
}

// put creates the object if it has no resourceVersion, and else replaces that
// version of it. It returns the object's new metadata.
func (c collection[T]) put(ctx context.Context, meta metav1.ObjectMeta, object *T) (metav1.ObjectMeta, error) {
	request := c.client.Put().AbsPath(c.path(meta.Name))
	if meta.ResourceVersion == "" {
		request = c.client.Post().AbsPath(c.path(""))
	}
	body, err := json.Marshal(object)
	if err != nil {
		return meta, err
	}
	written, err := decodeResult[metav1.PartialObjectMetadata](request.Param("fieldManager", fieldManager).
		SetHeader("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1").
		SetHeader("Content-Type", "application/json").Body(body).Do(ctx))
	if err != nil {
		return meta, err
	}
	return written.ObjectMeta, nil
}

func (c collection[T]) apply(ctx context.Context, name string, object *T) error {
	body, err := yamlsafe.JSON(object)
	if err != nil {
		return err
	}
	return c.client.Patch(types.ApplyPatchType).AbsPath(c.path(name)).
		Param("fieldManager", fieldManager).Param("force", "true").Body(body).Do(ctx).Error()
}

// delete removes the object if it is there and, unless that is empty, at that resourceVersion.
func (c collection[T]) delete(ctx context.Context, name, resourceVersion string) error {
	options := metav1.DeleteOptions{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"}}
	if resourceVersion != "" {
		options.Preconditions = &metav1.Preconditions{ResourceVersion: &resourceVersion}
	}
	body, err := json.Marshal(options)
	if err != nil {
		return err
	}
	err = c.client.Delete().AbsPath(c.path(name)).SetHeader("Content-Type", "application/json").Body(body).Do(ctx).Error()
	return ignore(err, apierrors.IsNotFound)
}

func eachMetadata[T any](ctx context.Context, c collection[T], selector string, visit func(metav1.PartialObjectMetadata) error) error {
	return eachItem(ctx, c, metadataAccept, selector, visit)
}

func eachItem[Item, T any](ctx context.Context, c collection[T], accept, selector string, visit func(Item) error) error {
	for next := ""; ; {
		page, err := decodeResult[struct {
			Metadata metav1.ListMeta `json:"metadata"`
			Items    []Item          `json:"items"`
		}](c.client.Get().AbsPath(c.path("")).SetHeader("Accept", accept).
			Param("labelSelector", selector).Param("limit", pageSize).Param("continue", next).Do(ctx))
		if err != nil {
			return err
		}
		for _, item := range page.Items {
			if err := visit(item); err != nil {
				return err
			}
		}
		if next = page.Metadata.Continue; next == "" {
			return nil
		}
	}
}

func decodeResult[T any](result rest.Result) (*T, error) {
	if err := result.Error(); err != nil {
		return nil, err
	}
	body, err := result.Raw()
	if err != nil {
		return nil, err
	}
	var value T
	return &value, json.Unmarshal(body, &value)
}

// overtaken reports whether a conditional write found another version than it expected.
func overtaken(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

func ignore(err error, harmless func(error) bool) error {
	if harmless(err) {
		return nil
	}
	return err
}
