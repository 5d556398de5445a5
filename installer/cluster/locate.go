package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// ErrBadRecord says that a record names an object which its instance may not have.
var ErrBadRecord = errors.New("its record has been tampered with")

// Locate finds the places of objects that a record names. It leaves out one whose kind is no longer served, as that is gone.
func Locate(ctx context.Context, reader Reader, scope object.Scope, ids []object.ID) ([]object.Target, error) {
	var targets []object.Target
	for _, id := range ids {
		if id == state.GeneratedID(scope.Key) {
			continue
		}
		resource, err := reader.ResourceOf(ctx, id)
		if errors.Is(err, ErrNotServed) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", id, err)
		}
		target := scope.TargetOf(resource, id.Namespace, id.Name)
		err = scope.Confine(target)
		if errors.Is(err, object.ErrUnproven) || err != nil && scope.MayBeCopy(id) {
			continue // if it were there, its mark would have been the proof
		}
		if err != nil || id.Name == "" {
			return nil, fmt.Errorf("%w: %w", ErrBadRecord, cmp.Or(err, errors.New("an object has no name")))
		}
		targets = append(targets, target)
	}
	return targets, nil
}

// LocateReachable is [Locate], but ignores objects outside the scope, so that forget works on a tampered record.
func LocateReachable(ctx context.Context, reader Reader, scope object.Scope, ids []object.ID) []object.Target {
	var targets []object.Target
	for _, id := range ids {
		located, _ := Locate(ctx, reader, scope, []object.ID{id})
		targets = append(targets, located...)
	}
	return targets
}
