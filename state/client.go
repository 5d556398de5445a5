package state

import (
	"context"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Client is what a [Store] needs of the API server. It is safe for concurrent use.
//
// Refusals are the server's status errors, as package apierrors tests for them.
// A client may repeat a write whose reply was lost, so a Conflict or an
// AlreadyExists can be the answer to the caller's own write.
type Client interface {
	// Get returns an object of the type that [Resource.New] makes, or nil if there is none.
	Get(ctx context.Context, resource Resource, namespace, name string) (Object, error)
	// List returns the objects that match a label selector, in one namespace or, if that is empty, in all.
	List(ctx context.Context, resource Resource, namespace, selector string) ([]Object, error)
	// ListMetadata is List without the objects' contents.
	ListMetadata(ctx context.Context, resource Resource, namespace, selector string) ([]metav1.PartialObjectMetadata, error)
	// Put creates the object if it has no resourceVersion, and else replaces that version of it.
	// The object's UID, if it has one, is a precondition. Put returns the new metadata.
	Put(ctx context.Context, resource Resource, object Object) (metav1.ObjectMeta, error)
	// Apply is a forced server-side apply. The object's resourceVersion, if it has one, is a precondition.
	Apply(ctx context.Context, resource Resource, object Object) error
	// Delete removes an object if it is there. The resourceVersion, unless empty, is a precondition.
	Delete(ctx context.Context, resource Resource, namespace, name, resourceVersion string) error
}

// Object is a pointer to one of the Kubernetes types that hold state.
type Object interface {
	metav1.Object
	runtime.Object
}

// Resource is the plural name of a kind that holds state.
type Resource string

// The resources. All are namespaced.
const (
	Secrets      Resource = "secrets"
	ConfigMaps   Resource = "configmaps"
	Leases       Resource = "leases"
	Roles        Resource = "roles"
	RoleBindings Resource = "rolebindings"
)

var resources = map[Resource]struct {
	api schema.GroupVersion
	new func() Object
}{
	Secrets:      {corev1.SchemeGroupVersion, func() Object { return &corev1.Secret{} }},
	ConfigMaps:   {corev1.SchemeGroupVersion, func() Object { return &corev1.ConfigMap{} }},
	Leases:       {coordinationv1.SchemeGroupVersion, func() Object { return &coordinationv1.Lease{} }},
	Roles:        {rbacv1.SchemeGroupVersion, func() Object { return &rbacv1.Role{} }},
	RoleBindings: {rbacv1.SchemeGroupVersion, func() Object { return &rbacv1.RoleBinding{} }},
}

// GroupVersion returns the API that serves the resource.
func (r Resource) GroupVersion() schema.GroupVersion { return resources[r].api }

// New returns an empty object of the resource's Go type.
func (r Resource) New() Object { return resources[r].new() }

func (s *Store) secrets(namespace string) collection[*corev1.Secret] {
	return collection[*corev1.Secret]{s.client, Secrets, namespace}
}

func (s *Store) configMaps(namespace string) collection[*corev1.ConfigMap] {
	return collection[*corev1.ConfigMap]{s.client, ConfigMaps, namespace}
}

// collection is a typed view of one resource in one namespace, or in all.
type collection[T Object] struct {
	client    Client
	resource  Resource
	namespace string
}

// get returns nil if there is no such object.
func (c collection[T]) get(ctx context.Context, name string) (T, error) {
	object, err := c.client.Get(ctx, c.resource, c.namespace, name)
	if err != nil || object == nil {
		var none T
		return none, err
	}
	return object.(T), nil
}

func (c collection[T]) each(ctx context.Context, selector string, visit func(T) error) error {
	objects, err := c.client.List(ctx, c.resource, c.namespace, selector)
	if err != nil {
		return err
	}
	for _, object := range objects {
		if err := visit(object.(T)); err != nil {
			return err
		}
	}
	return nil
}

func (c collection[T]) eachMetadata(ctx context.Context, selector string, visit func(metav1.PartialObjectMetadata) error) error {
	items, err := c.client.ListMetadata(ctx, c.resource, c.namespace, selector)
	if err != nil {
		return err
	}
	for _, item := range items {
		if err := visit(item); err != nil {
			return err
		}
	}
	return nil
}

func (c collection[T]) delete(ctx context.Context, name, resourceVersion string) error {
	return c.client.Delete(ctx, c.resource, c.namespace, name, resourceVersion)
}

// isConflict reports whether a conditional write found another version than it expected.
func isConflict(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

func ignore(err error, harmless func(error) bool) error {
	if harmless(err) {
		return nil
	}
	return err
}
