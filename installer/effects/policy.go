package effects

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/permit"
)

// secretGiven reports whether the user or the package's permissions hand it a Secret that it doesn't own.
func (h *host) secretGiven(id object.ID) bool {
	if object.KindOf(id) != object.KindSecret || object.IsKpkgState(id) {
		return false
	}
	named := slices.Contains(h.givenSecrets, id.Name) && id.Namespace == h.inst.Namespace
	readsAll := h.inst.Key.ClusterScoped() && permit.Declares(h.code.Read, id)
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

// vet checks what an object would do once written. Before is its former state if it is being patched, and else nil.
func (h *host) vet(ctx context.Context, before, obj *object.Object) error {
	id := object.IDOf(obj)
	if err := object.KeepsData(before, obj); err != nil || h.inst.Key.ClusterScoped() || h.code.Declarative {
		return err
	}
	uses, err := permit.BorrowedBy(obj)
	if err != nil {
		return err
	}
	var earlier []object.ID
	if before != nil {
		earlier, _ = permit.BorrowedBy(before)
	}
	for _, used := range uses {
		if slices.Contains(earlier, used) || h.made.Objects.Has(used) || h.secretGiven(used) {
			continue
		}
		refusal := permit.SecretRefusal(id.String()+" uses", used.Name)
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
