package effects

import (
	"context"
	"encoding/json"
	"slices"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/crds"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// Restore applies those of a stored output's objects that are wanted, and returns the whole output as a product.
// Jobs are not run again. Data that exists is left as it is, so a CRD is never downgraded, nor a claim shrunk.
func (r *Runner) Restore(ctx context.Context, output state.Output, wanted func(object.ID) bool) (instance.Product, error) {
	items, err := r.loadStored(ctx, output.Objects, output.Secrets)
	if err != nil {
		return instance.Product{}, err
	}
	product := instance.Product{
		Exports: output.Exports, Notes: output.Notes, Steps: output.Steps, Secrets: output.Secrets, BoundTo: output.Bound, Requests: output.Requests,
		Patches: output.Patches, Chart: output.Chart,
	}
	product.Objects.Add(items...)
	items = slices.DeleteFunc(items, func(item object.Item) bool { return object.RunsOnce(item.Manifest) || !wanted(item.ID()) })
	items, err = r.withoutExisting(ctx, items, object.IsDataKind)
	if err == nil {
		err = r.Backend.Apply(ctx, items)
	}
	if err != nil {
		return product, err
	}
	return product, r.RepeatPatches(ctx, output.Patches, items)
}

// loadStored readies stored objects, and the generated secrets that they refer to, for applying.
func (r *Runner) loadStored(ctx context.Context, encoded []json.RawMessage, secrets []state.SecretSpec) ([]object.Item, error) {
	for _, spec := range secrets {
		if err := r.UseSecret(ctx, spec); err != nil {
			return nil, err
		}
	}
	objects, err := object.DecodeStored(encoded)
	if err != nil {
		return nil, err
	}
	return r.Cluster.PlaceStored(ctx, r.Instance.Scope, objects)
}

// withoutExisting drops the items that match, and that the instance has in the cluster.
func (r *Runner) withoutExisting(ctx context.Context, items []object.Item, match func(object.ID) bool) ([]object.Item, error) {
	targets := slices.DeleteFunc(object.TargetsOf(items), func(t object.Target) bool { return !match(t.ID()) })
	found, err := r.Backend.Lookup(ctx, targets)
	return slices.DeleteFunc(slices.Clone(items), func(item object.Item) bool {
		live := found[item.ID()].Object
		return match(item.ID()) && live != nil && live.GetDeletionTimestamp() == nil && r.Instance.Owns(live) && !crds.IsDetached(item, live)
	}), err
}

// RepeatPatches makes again the recorded patches of objects that have just been restored.
func (r *Runner) RepeatPatches(ctx context.Context, patches []state.ObjectPatch, restored []object.Item) error {
	for _, p := range patches {
		i := slices.Index(object.IDsOf(restored), p.Target)
		if i < 0 {
			continue
		}
		live, err := r.Backend.Get(ctx, restored[i].Target)
		if err != nil {
			return err
		}
		if live == nil {
			continue
		}
		call := protocol.Patch{Type: protocol.PatchType(p.Type), Patch: p.Body}
		vet := func(after *object.Object) error { return object.KeepsData(live, after) }
		if err := r.Backend.Patch(ctx, object.Live{Target: restored[i].Target, Object: live}, call, vet); err != nil {
			return err
		}
	}
	return nil
}
