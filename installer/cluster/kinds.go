package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/parallel"
)

// Kinds is a [Reader] that also knows the kinds of CRDs which the server doesn't serve yet.
// Each plan and each run has its own, so what one of them would create never shows in another.
type Kinds struct {
	Reader

	mu         sync.Mutex
	registered map[schema.GroupVersionKind]object.Resource

	lists parallel.Shared[Query, []metav1.PartialObjectMetadata]
}

// NewKinds returns a reader with no CRD registered.
func NewKinds(reader Reader) *Kinds {
	return &Kinds{Reader: reader, registered: map[schema.GroupVersionKind]object.Resource{}}
}

// RegisterCRD makes the kinds of a CRD known.
func (k *Kinds) RegisterCRD(crd *object.Object) {
	spec := object.Field[object.CRDSpec](crd, "spec")
	// A CRD's group must have a dot, so none can stand in for a built-in kind of apps or batch.
	if !strings.Contains(spec.Group, ".") {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, version := range spec.Versions {
		resource := object.Resource{Group: spec.Group, Version: version.Name, Kind: spec.Names.Kind, Plural: spec.Names.Plural, Namespaced: spec.Scope != "Cluster"}
		builtIn := slices.ContainsFunc(object.BuiltIn, func(r object.Resource) bool { return r.GVK() == resource.GVK() })
		if version.Served && !builtIn && object.CheckPathSegments(spec.Group, version.Name, spec.Names.Plural) == nil {
			k.registered[resource.GVK()] = resource
		}
	}
}

// Registered returns a kind's resource, if it is from a registered CRD.
func (k *Kinds) Registered(gvk schema.GroupVersionKind) (object.Resource, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	resource, ok := k.registered[gvk]
	return resource, ok
}

// ListMetadata implements [Reader]. Members that ask alike at once share a request, as each of a large removal lists its namespace.
func (k *Kinds) ListMetadata(ctx context.Context, query Query) ([]metav1.PartialObjectMetadata, error) {
	items, err := k.lists.Read(ctx, query, func() ([]metav1.PartialObjectMetadata, error) { return k.Reader.ListMetadata(ctx, query) })
	return slices.Clone(items), err
}

// Resource implements [Reader].
func (k *Kinds) Resource(ctx context.Context, apiVersion, kind string) (object.Resource, error) {
	if resource, ok := k.Registered(schema.FromAPIVersionAndKind(apiVersion, kind)); ok {
		return resource, nil
	}
	return k.Reader.Resource(ctx, apiVersion, kind)
}

// APIs implements [Reader].
func (k *Kinds) APIs(ctx context.Context) ([]string, error) {
	apis, err := k.Reader.APIs(ctx)
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, resource := range k.registered {
		apis = append(apis, resource.APIVersion())
	}
	slices.Sort(apis)
	return slices.Compact(apis), err
}

// CustomObjects lists a live CRD's objects at a version, or at any if that is empty.
func CustomObjects(ctx context.Context, reader Reader, crd *object.Object, version string) ([]*object.Object, error) {
	spec := object.Field[object.CRDSpec](crd, "spec")
	for _, served := range spec.Versions {
		// The stored version needs no conversion webhook.
		if version == "" && served.Served && served.Storage {
			version = served.Name
		}
	}
	for _, served := range spec.Versions {
		matches := version == "" || served.Name == version
		if served.Served && matches {
			resource := object.Resource{Group: spec.Group, Version: served.Name, Kind: spec.Names.Kind, Plural: spec.Names.Plural, Namespaced: spec.Scope == "Namespaced"}
			return reader.List(ctx, Query{Resource: resource})
		}
	}
	return nil, nil
}

// Place finds where each of a program's objects is served, confines it to the scope, and normalises it in place.
func (k *Kinds) Place(ctx context.Context, scope object.Scope, objects []*object.Object) ([]object.Item, error) {
	return k.place(ctx, scope, objects, func(_ *object.Object, served object.Resource, cause error) error {
		return fmt.Errorf("%w, only at %s\nUse a version of the package that is made for this cluster", cause, served.APIVersion())
	})
}

// PlaceStored is [Kinds.Place] for objects from a record. One whose API version is gone takes the version that is served.
func (k *Kinds) PlaceStored(ctx context.Context, scope object.Scope, objects []*object.Object) ([]object.Item, error) {
	return k.place(ctx, scope, objects, func(obj *object.Object, served object.Resource, _ error) error {
		obj.SetAPIVersion(served.APIVersion())
		return nil
	})
}

// otherVersion deals with an object whose kind is served, but not at the object's version.
type otherVersion func(obj *object.Object, served object.Resource, cause error) error

func (k *Kinds) place(ctx context.Context, scope object.Scope, objects []*object.Object, convert otherVersion) ([]object.Item, error) {
	for _, obj := range objects {
		if object.Is(obj, object.KindCRD) && scope.ReachesCluster() {
			k.RegisterCRD(obj)
		}
	}
	items := make([]object.Item, len(objects))
	for i, obj := range objects {
		resource, err := k.resourceFor(ctx, obj, convert)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", object.IDOf(obj), err)
		}
		target := scope.TargetOf(resource, obj.GetNamespace(), obj.GetName())
		if err := cmp.Or(scope.Confine(target), object.Normalise(obj, target.Namespace), scope.CheckCopy(obj)); err != nil {
			return nil, err
		}
		encoded, err := json.Marshal(obj.Object)
		if err != nil {
			return nil, err
		}
		items[i] = object.Item{Target: target, Manifest: obj, Encoded: encoded}
	}
	return items, nil
}

func (k *Kinds) resourceFor(ctx context.Context, obj *object.Object, convert otherVersion) (object.Resource, error) {
	resource, err := k.Resource(ctx, obj.GetAPIVersion(), obj.GetKind())
	if !errors.Is(err, ErrNotServed) {
		return resource, err
	}
	served, otherErr := k.ResourceOf(ctx, object.IDOf(obj))
	if otherErr != nil {
		return resource, fmt.Errorf("%w\nInstall what provides that kind first", err)
	}
	return served, convert(obj, served, err)
}
