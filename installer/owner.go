package installer

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/state"
)

// OwnerOf returns the instance whose mark an object bears. It is zero if there is none.
func OwnerOf(object metav1.Object) state.Key {
	namespace, name, _ := strings.Cut(object.GetAnnotations()[ownerAnnotation], "/")
	return state.Key{Namespace: namespace, Name: name}
}

// marked reports whether an object bears any instance's mark.
func marked(object *kube.Object) bool { return annotation(object, ownerAnnotation) != "" }

func (m *member) owns(object *kube.Object) bool {
	return annotation(object, ownerAnnotation) == m.owner()
}

// ownsThroughControllers reports whether an object is the instance's, or was made by one that is.
func (r *run) ownsThroughControllers(ctx context.Context, object *kube.Object) (bool, error) {
	ancestor, err := r.in.markedAncestor(ctx, object)
	return r.owns(ancestor), err
}

func (r *run) ownsLive(ctx context.Context, id kube.ID) (bool, error) {
	resource, err := r.in.Cluster.ResourceOf(ctx, id)
	if err = cmp.Or(err, kube.CheckPathSegments(id.Name)); err != nil || id.Name == "" {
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
	if err = cmp.Or(err, kube.CheckPathSegments(name)); err != nil {
		return Ownership{}, err
	}
	ownership := Ownership{Object: resource.ID(place.Namespace, name)}
	object, err := in.Cluster.Get(ctx, resource, place.Namespace, name)
	if err == nil && object == nil {
		err = fmt.Errorf("%s doesn't exist; name another namespace with -n", ownership.Object)
	}
	if err != nil {
		return ownership, err
	}
	if object, err = in.markedAncestor(ctx, object); err != nil {
		return ownership, err
	}
	if id := kube.IDOf(object); id != ownership.Object {
		ownership.Through = &id
	}
	owner := OwnerOf(object)
	if owner.Name == "" || kube.CheckPathSegments(owner.Namespace) != nil {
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
func (in *Installer) markedAncestor(ctx context.Context, object *kube.Object) (*kube.Object, error) {
	// The longest chain of the built-in kinds is Pod, Job, CronJob.
	for range 4 {
		controller := metav1.GetControllerOf(object)
		if marked(object) || controller == nil {
			break
		}
		resource, err := in.Cluster.Resource(ctx, controller.APIVersion, controller.Kind)
		if err = cmp.Or(err, kube.CheckPathSegments(controller.Name)); err != nil {
			return object, err
		}
		parent, err := in.Cluster.Get(ctx, resource, object.GetNamespace(), controller.Name)
		if err != nil || parent == nil || parent.GetUID() != controller.UID {
			return object, err
		}
		object = parent
	}
	return object, nil
}
