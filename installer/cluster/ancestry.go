package cluster

import (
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
