package effects

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/pkgformat"
)

// readableKinds may be read without being declared.
var readableKinds = []string{"Endpoints", "EndpointSlice.discovery.k8s.io", "Event", "Event.events.k8s.io"}

// Declares reports whether a list of permissions names an object's kind.
func Declares(list []string, id object.ID) bool {
	return slices.Contains(list, object.KindOf(id))
}

func mayWrite(permissions pkgformat.Permissions, id object.ID) error {
	if object.OrdinaryKind(object.KindOf(id)) || Declares(permissions.Write, id) {
		return nil
	}
	return undeclared("write "+id.String(), "write: ["+object.KindOf(id)+"]")
}

// mayRead lets a namespaced package read a cluster-wide kind if it has declared that.
func (h *host) mayRead(target object.Target) error {
	id := target.ID()
	declared := Declares(slices.Concat(readableKinds, h.code.Permissions.Read, h.code.Permissions.Write), id)
	if !declared && !object.OrdinaryKind(object.KindOf(id)) {
		return undeclared("read "+object.KindOf(id), "read: ["+object.KindOf(id)+"]")
	}
	if !target.Resource.Namespaced {
		return object.CheckPathSegments(target.Name)
	}
	return h.inst.Confine(target)
}

func undeclared(attempt, permission string) error {
	return fmt.Errorf("the package has no permission to %s\nIts author must declare that in kpkg.yaml: permissions: {%s}", attempt, permission)
}

// secretGiven reports whether the user or the package's permissions hand it a Secret that it doesn't own.
func (h *host) secretGiven(id object.ID) bool {
	if object.KindOf(id) != object.KindSecret || object.IsKpkgState(id) {
		return false
	}
	named := slices.Contains(h.givenSecrets, id.Name) && id.Namespace == h.inst.Namespace
	readsAll := h.inst.Key.ClusterScoped() && Declares(h.code.Permissions.Read, id)
	return named || readsAll
}

// mayReveal reports whether the program may see an object that was read for it.
func (h *host) mayReveal(obj *object.Object) bool {
	id := object.IDOf(obj)
	if object.KindOf(id) != object.KindSecret {
		return !object.IsKpkgState(id)
	}
	given := h.secretGiven(id)
	h.redactor.AddSecret(obj, given)
	return given || h.inst.Owns(obj)
}

func secretRefusal(user, name string) error {
	return fmt.Errorf("%s the Secret %s, which the package neither owns nor was given\nA package gets a Secret through a setting that is marked as a Secret's name, or by permissions: {secrets: [%s]}", user, name, name)
}

// vet checks what an object would do once written. Before is its former state if it is being patched, and else nil.
func (h *host) vet(ctx context.Context, before, obj *object.Object) error {
	id := object.IDOf(obj)
	if err := object.KeepsData(before, obj); err != nil || h.inst.Key.ClusterScoped() {
		return err
	}
	uses, err := borrowedBy(obj)
	if err != nil {
		return err
	}
	var earlier []object.ID
	if before != nil {
		earlier, _ = borrowedBy(before)
	}
	for _, used := range uses {
		if slices.Contains(earlier, used) || h.made.Objects.Has(used) || h.secretGiven(used) {
			continue
		}
		refusal := secretRefusal(id.String()+" uses", used.Name)
		if object.KindOf(used) == object.KindServiceAccount {
			refusal = fmt.Errorf("%s is refused: it would be filled with the token of %s, which the package doesn't own", id, used)
		}
		if err := h.mustOwn(ctx, used, refusal); err != nil {
			return err
		}
	}
	return nil
}

// mustOwn refuses the use of another's object at once. One that doesn't exist is refused only when the program ends without having applied it.
func (h *host) mustOwn(ctx context.Context, id object.ID, refusal error) error {
	err := h.backend.MustOwn(ctx, id, refusal)
	if !errors.Is(err, refusal) {
		return err
	}
	live, err := cluster.GetByID(ctx, h.runner.Cluster, id)
	if err != nil || live != nil {
		return cmp.Or(err, refusal)
	}
	h.awaited = append(h.awaited, awaitedObject{id, refusal})
	return nil
}

// awaitedObject is one that the program has used before applying it.
type awaitedObject struct {
	id      object.ID
	refusal error
}

func (h *host) checkAwaited() error {
	for _, awaited := range h.awaited {
		if !h.made.Objects.Has(awaited.id) {
			return awaited.refusal
		}
	}
	return nil
}

// borrowedBy lists the Secrets, and the service accounts' tokens, that an object gets at.
func borrowedBy(obj *object.Object) ([]object.ID, error) {
	namespace := obj.GetNamespace()
	if account := object.Annotation(obj, corev1.ServiceAccountNameKey); account != "" && object.Is(obj, object.KindSecret) {
		return []object.ID{{Kind: object.KindServiceAccount, Namespace: namespace, Name: account}}, nil
	}
	template, err := object.PodTemplate(obj)
	if template == nil {
		return nil, err
	}
	var ids []object.ID
	for _, reference := range object.PodReferences(&template.Spec) {
		// The kubelet uses a pull secret without showing it to the pod.
		if reference.Kind == object.KindSecret && !reference.Pull {
			ids = append(ids, object.Secrets.ID(namespace, reference.Name))
		}
	}
	return ids, nil
}
