package installer

import (
	"context"
	"encoding/json"
	"slices"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// restore makes a stored output the run's result, and applies the objects that
// are wanted. Jobs are not run again, and data that is there is left as it is:
// a CRD is never downgraded, nor a claim shrunk.
func (r *run) restore(ctx context.Context, output state.Output, wanted func(object.ID) bool) error {
	items, err := r.revive(ctx, output.Objects, output.Secrets)
	if err != nil {
		return err
	}
	r.result = product{exports: output.Exports, notes: output.Notes, steps: output.Steps, secrets: output.Secrets, boundTo: output.Bound, ownPatches: output.Patches}
	r.result.made.add(items...)
	items = slices.DeleteFunc(items, func(it item) bool { return isJob(it.ID()) || !wanted(it.ID()) })
	if items, err = r.withoutExisting(ctx, items, isDataKind); err != nil {
		return err
	}
	if err := r.world.apply(ctx, items); err != nil {
		return err
	}
	return r.repeatPatches(ctx, output.Patches, items)
}

// revive readies stored objects, and the generated secrets that they refer to, for applying.
func (r *run) revive(ctx context.Context, objects []json.RawMessage, secrets []state.SecretSpec) ([]item, error) {
	for _, spec := range secrets {
		if err := r.useSecret(ctx, spec); err != nil {
			return nil, err
		}
	}
	return r.placeStored(ctx, objects)
}

// withoutExisting drops the items that match and are in the cluster.
func (r *run) withoutExisting(ctx context.Context, items []item, match func(object.ID) bool) ([]item, error) {
	found, err := r.world.lookup(ctx, slices.DeleteFunc(targetsOf(items), func(t object.Target) bool { return !match(t.ID()) }))
	return slices.DeleteFunc(slices.Clone(items), func(it item) bool {
		live := found[it.ID()].Object
		return live != nil && live.GetDeletionTimestamp() == nil && r.owns(live)
	}), err
}
