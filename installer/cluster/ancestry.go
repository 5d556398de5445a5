package cluster

import (
	"cmp"
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"kpkg.dev/kpkg/installer/object"
)

// Ancestry follows owner references upwards, and reads each owner once. It is not safe for concurrent use.
type Ancestry struct {
	reader Reader
	owners map[types.UID]ancestor
}

type ancestor struct {
	// object is nil if the owner is gone, or may not be read.
	object    *object.Object
	forbidden bool
}

// NewAncestry returns an ancestry that has read nothing yet.
func NewAncestry(reader Reader) *Ancestry {
	return &Ancestry{reader: reader, owners: map[types.UID]ancestor{}}
}

// Find returns those of an object's owners, at any depth, that are wanted.
// Complete is false if an owner on the way may not be read, so that there could be more.
func (a *Ancestry) Find(ctx context.Context, obj metav1.Object, wanted func(types.UID) bool) (found []types.UID, complete bool, err error) {
	complete = true
	seen := map[types.UID]bool{}
	for queue := []metav1.Object{obj}; len(queue) > 0; queue = queue[1:] {
		for _, reference := range queue[0].GetOwnerReferences() {
			if seen[reference.UID] {
				continue
			}
			seen[reference.UID] = true
			if wanted(reference.UID) {
				found = append(found, reference.UID)
			}
			owner, err := a.read(ctx, queue[0].GetNamespace(), reference)
			if err != nil {
				return nil, false, err
			}
			if owner.object != nil {
				queue = append(queue, owner.object)
			}
			complete = complete && !owner.forbidden
		}
	}
	return found, complete, nil
}

// Owners returns those of an object's direct owners that exist. Complete is false if one may not be read.
func (a *Ancestry) Owners(ctx context.Context, obj metav1.Object) (owners []*object.Object, complete bool, err error) {
	complete = true
	for _, reference := range obj.GetOwnerReferences() {
		owner, err := a.read(ctx, obj.GetNamespace(), reference)
		if err != nil {
			return nil, false, err
		}
		if owner.object != nil {
			owners = append(owners, owner.object)
		}
		complete = complete && !owner.forbidden
	}
	return owners, complete, nil
}

func (a *Ancestry) read(ctx context.Context, namespace string, reference metav1.OwnerReference) (ancestor, error) {
	owner, known := a.owners[reference.UID]
	if known || object.CheckPathSegments(reference.Name) != nil {
		return owner, nil
	}
	// The reference's own version may no longer be served.
	kind := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind)
	resource, err := a.reader.ResourceOf(ctx, object.ID{Group: kind.Group, Kind: kind.Kind})
	if err == nil {
		owner.object, err = a.reader.Get(ctx, resource, namespace, reference.Name)
	}
	owner.forbidden = apierrors.IsForbidden(err)
	if err != nil && !owner.forbidden && !errors.Is(err, ErrNotServed) {
		return owner, err
	}
	if owner.object != nil && owner.object.GetUID() != reference.UID {
		owner.object = nil
	}
	a.owners[reference.UID] = owner
	return owner, nil
}

// MarkedAncestor follows an object's controllers up to the first that has an owner's mark, or the last.
func MarkedAncestor(ctx context.Context, reader Reader, obj *object.Object) (*object.Object, error) {
	// The longest chain of the built-in kinds is Pod, Job, CronJob.
	for range 4 {
		controller := metav1.GetControllerOf(obj)
		if object.Marked(obj) || controller == nil {
			break
		}
		resource, err := reader.Resource(ctx, controller.APIVersion, controller.Kind)
		if err := cmp.Or(err, object.CheckPathSegments(controller.Name)); err != nil {
			return obj, err
		}
		parent, err := reader.Get(ctx, resource, obj.GetNamespace(), controller.Name)
		if err != nil || parent == nil || parent.GetUID() != controller.UID {
			return obj, err
		}
		obj = parent
	}
	return obj, nil
}

// OwnsThroughControllers reports whether an object is the instance's, or was made by one that is.
func OwnsThroughControllers(ctx context.Context, reader Reader, scope object.Scope, obj *object.Object) (bool, error) {
	ancestor, err := MarkedAncestor(ctx, reader, obj)
	return scope.Owns(ancestor), err
}

// OwnsLive reports whether an object exists, and is the instance's.
func OwnsLive(ctx context.Context, reader Reader, scope object.Scope, id object.ID) (bool, error) {
	live, err := GetByID(ctx, reader, id)
	return live != nil && scope.Owns(live), err
}

// GetByID returns an object, or nil if there is none.
func GetByID(ctx context.Context, reader Reader, id object.ID) (*object.Object, error) {
	resource, err := reader.ResourceOf(ctx, id)
	if err := cmp.Or(err, object.CheckPathSegments(id.Name)); err != nil || id.Name == "" {
		return nil, err
	}
	return reader.Get(ctx, resource, id.Namespace, id.Name)
}
