package inspect

import (
	"cmp"
	"context"
	"fmt"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// Ownership says which instance an object belongs to.
type Ownership struct {
	Object state.ObjectID `json:"object"`
	// Through is the instance's own object that made it, if it is not one itself.
	Through *state.ObjectID `json:"through,omitempty"`
	Summary state.Summary   `json:"-"`
}

// Owner finds the instance that owns an object, or the object that made it.
func (in Inspector) Owner(ctx context.Context, place installed.Place, kind, name string) (Ownership, error) {
	resource, err := in.Client.ResourceNamed(ctx, kind)
	err = cmp.Or(err, object.CheckPathSegments(name))
	if err != nil {
		return Ownership{}, err
	}
	ownership := Ownership{Object: resource.ID(place.Namespace, name)}
	obj, err := in.Client.Get(ctx, resource, place.Namespace, name)
	if err == nil && obj == nil {
		err = fmt.Errorf("%s doesn't exist; name another namespace with -n", ownership.Object)
	}
	if err != nil {
		return ownership, err
	}
	obj, err = cluster.MarkedAncestor(ctx, in.Client, obj)
	if err != nil {
		return ownership, err
	}
	if id := object.IDOf(obj); id != ownership.Object {
		ownership.Through = &id
	}
	owner := object.OwnerOf(obj)
	if owner.Name == "" || object.CheckPathSegments(owner.Namespace) != nil {
		return ownership, fmt.Errorf("%s is not owned by any instance", ownership.Object)
	}
	found, err := installed.List(ctx, in.Store, installed.Place{Namespace: cmp.Or(ownership.Object.Namespace, place.Namespace)}, false)
	if err != nil {
		return ownership, err
	}
	summary := found.Find(owner)
	if summary == nil {
		return ownership, fmt.Errorf("%s bears the mark of %s in namespace %s, which has no record", ownership.Object, owner.Name, owner.Namespace)
	}
	ownership.Summary = *summary
	return ownership, nil
}
