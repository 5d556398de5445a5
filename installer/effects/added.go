package effects

import (
	"context"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/patch"
)

// applyAdded applies those of the user's own objects that come before the program's, such as a Secret that
// a patch mounts, or else those that come after. They need no permission of the package's, but stay within its scope.
func (h *host) applyAdded(ctx context.Context, before bool) error {
	objects, err := patch.Added(h.release.Input.Patches)
	if err != nil || !h.installing() {
		return err
	}
	objects = slices.DeleteFunc(objects, func(obj *object.Object) bool {
		isInput := object.ApplyTier(object.IDOf(obj)) <= object.TierInputs
		return isInput != before
	})
	items, err := h.runner.Cluster.Place(ctx, h.scope, object.Distinct(objects))
	if err == nil {
		items, err = h.patched(ctx, items)
	}
	if err != nil {
		return fmt.Errorf("an object that you have added: %w", err)
	}
	for _, item := range items {
		if h.made.Objects.Has(item.ID()) {
			return addedClash(item.ID())
		}
		if err := object.KeepsData(nil, item.Manifest); err != nil {
			return err
		}
	}
	if len(items) == 0 {
		return nil
	}
	h.added = append(h.added, object.IDsOf(items)...)
	h.made.Objects.Add(items...)
	return h.backend.Apply(ctx, items)
}

func addedClash(id object.ID) error {
	return fmt.Errorf("you have added %s, which the package makes too\nTo change the package's, give the file with --patch; or drop yours with --drop-objects", id)
}
