package installer

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// OwnerOf returns the instance whose mark an object bears. It is zero if there is none.
func OwnerOf(obj metav1.Object) state.Key {
	namespace, name, _ := strings.Cut(obj.GetAnnotations()[ownerAnnotation], "/")
	return state.Key{Namespace: namespace, Name: name}
}

// marked reports whether an object bears any instance's mark.
func marked(obj *object.Object) bool { return annotation(obj, ownerAnnotation) != "" }

func (m *member) owns(obj *object.Object) bool {
	return annotation(obj, ownerAnnotation) == m.owner()
}

// ownsThroughControllers reports whether an object is the instance's, or was made by one that is.
func (r *run) ownsThroughControllers(ctx context.Context, obj *object.Object) (bool, error) {
	ancestor, err := r.in.markedAncestor(ctx, obj)
	return r.owns(ancestor), err
}

func (r *run) ownsLive(ctx context.Context, id object.ID) (bool, error) {
	resource, err := r.in.Cluster.ResourceOf(ctx, id)
	if err = cmp.Or(err, object.CheckPathSegments(id.Name)); err != nil || id.Name == "" {
		return false, err
	}
	live, err := r.in.Cluster.Get(ctx, resource, id.Namespace, id.Name)
	return live != nil && r.owns(live), err
}

// Ownership says which instance an object belongs to.
type Ownership struct {
	Object state.ObjectID `json:"object"`
	// Through is the instance's own object that made it, if it is not one itself.
	Through *state.ObjectID `json:"through,omitempty"`
	Summary state.Summary   `json:"-"`
}

// Owner finds the instance that owns an object, or the object that made it.
func (in *Installer) Owner(ctx context.Context, place Place, kind, name string) (Ownership, error) {
	resource, err := in.Cluster.ResourceNamed(ctx, kind)
	if err = cmp.Or(err, object.CheckPathSegments(name)); err != nil {
		return Ownership{}, err
	}
	ownership := Ownership{Object: resource.ID(place.Namespace, name)}
	obj, err := in.Cluster.Get(ctx, resource, place.Namespace, name)
	if err == nil && obj == nil {
		err = fmt.Errorf("%s doesn't exist; name another namespace with -n", ownership.Object)
	}
	if err != nil {
		return ownership, err
	}
	if obj, err = in.markedAncestor(ctx, obj); err != nil {
		return ownership, err
	}
	if id := object.IDOf(obj); id != ownership.Object {
		ownership.Through = &id
	}
	owner := OwnerOf(obj)
	if owner.Name == "" || object.CheckPathSegments(owner.Namespace) != nil {
		return ownership, fmt.Errorf("%s is not owned by any instance", ownership.Object)
	}
	found, err := in.survey(ctx, Place{Namespace: cmp.Or(ownership.Object.Namespace, place.Namespace)}, false)
	if err != nil {
		return ownership, err
	}
	summary := found.find(owner)
	if summary == nil {
		return ownership, fmt.Errorf("%s bears the mark of %s in namespace %s, which has no record", ownership.Object, owner.Name, owner.Namespace)
	}
	ownership.Summary = *summary
	return ownership, nil
}

// markedAncestor follows an object's controllers up to the first that has an owner's mark, or the last.
func (in *Installer) markedAncestor(ctx context.Context, obj *object.Object) (*object.Object, error) {
	// The longest chain of the built-in kinds is Pod, Job, CronJob.
	for range 4 {
		controller := metav1.GetControllerOf(obj)
		if marked(obj) || controller == nil {
			break
		}
		resource, err := in.Cluster.Resource(ctx, controller.APIVersion, controller.Kind)
		if err = cmp.Or(err, object.CheckPathSegments(controller.Name)); err != nil {
			return obj, err
		}
		parent, err := in.Cluster.Get(ctx, resource, obj.GetNamespace(), controller.Name)
		if err != nil || parent == nil || parent.GetUID() != controller.UID {
			return obj, err
		}
		obj = parent
	}
	return obj, nil
}
