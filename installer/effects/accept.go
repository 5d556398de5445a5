package effects

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/installer/health"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/patch"
	"kpkg.dev/kpkg/installer/permit"
	"kpkg.dev/kpkg/state"
)

const maxObjects = 20_000

// accept checks the objects that a program gives, and makes them, patched, part of its product.
func (h *host) accept(ctx context.Context, encoded []json.RawMessage) ([]object.Item, error) {
	objects, err := object.DecodeAll(encoded)
	if err != nil {
		return nil, fmt.Errorf("the program gave a bad object: %w", err)
	}
	for _, obj := range objects {
		object.ReplaceImages(obj, h.code.Images)
	}
	return h.acceptObjects(ctx, objects)
}

func (h *host) acceptObjects(ctx context.Context, objects []*object.Object) ([]object.Item, error) {
	return h.acceptWith(ctx, h.code.Rights, objects)
}

func (h *host) acceptWith(ctx context.Context, rights permit.Rights, objects []*object.Object) ([]object.Item, error) {
	if h.made.Objects.Len()+len(objects) > maxObjects {
		return nil, fmt.Errorf("the program gave more than %d objects, the limit for one instance", maxObjects)
	}
	items, err := h.runner.Cluster.Place(ctx, h.scope, objects)
	if err != nil {
		return nil, err
	}
	var batch object.Inventory
	for _, item := range items {
		if twin, ok := batch.Get(item.ID()); ok && !object.SameJSON(twin.Encoded, item.Encoded) {
			return nil, fmt.Errorf("the program gave two different objects named %s", item.ID())
		}
		if slices.Contains(h.added, item.ID()) {
			return nil, addedClash(item.ID())
		}
		batch.Add(item)
	}
	// A step keeps its objects as they were given, for later patches to work on.
	if h.openStep != nil {
		h.openStep.made.Objects.Add(batch.Items()...)
	}
	items, err = h.patched(ctx, batch.Items())
	if err != nil {
		return nil, err
	}
	for i, item := range items {
		_, badPattern := object.IgnoredFields(item.Manifest)
		if err := errors.Join(badPattern, health.CheckAnnotation(item.Manifest)); err != nil {
			return nil, err
		}
		items[i].HasRun = h.hasRun(item)
	}
	h.made.Objects.Add(items...)
	h.made.Patches = slices.DeleteFunc(h.made.Patches, func(p state.ObjectPatch) bool { return batch.Has(p.Target) })
	// The policy is for the program: a Secret that only a patch names is the user's choice.
	for _, item := range batch.Items() {
		if err := errors.Join(rights.MayWrite(item.ID()), h.vet(ctx, nil, item.Manifest)); err != nil {
			return nil, err
		}
		if h.inst.Secrets.Mentions(string(item.Encoded)) {
			return nil, fmt.Errorf("%s holds a generated secret, which only a Secret's data may: put it in a Secret and refer to that", item.ID())
		}
	}
	return items, nil
}

// hasRun reports whether an item is a Job that the installed revision has run just so, and that nobody asks to have run again.
func (h *host) hasRun(item object.Item) bool {
	if !object.IsJob(item.ID()) || h.openStep != nil || !h.installing() {
		return false
	}
	if h.inst.IsOnlyMoving(h.release) {
		installed, _ := h.inst.InstalledIDs() // a bad record is reported where its objects are used
		return slices.Contains(installed, item.ID())
	}
	askedAgain := h.journal.Pending().Operation == state.OpReinstall && object.JobTTL(item.Manifest) == nil
	return !askedAgain && h.inst.IsInstalled(item)
}

// patched applies the user's patches, which may delete items.
func (h *host) patched(ctx context.Context, items []object.Item) ([]object.Item, error) {
	result := make([]object.Item, 0, len(items))
	for _, item := range items {
		obj, err := h.patches.Apply(item.Manifest)
		switch {
		case err != nil:
			return nil, err
		case obj == item.Manifest:
			result = append(result, item)
		case obj != nil:
			health.MarkAddedSidecars(item.Manifest, obj)
			if h.code.Exec {
				patch.KeepDefaultContainer(item.Manifest, obj)
			}
			placed, err := h.runner.Cluster.Place(ctx, h.scope, []*object.Object{obj})
			if err == nil {
				err = object.KeepsData(item.Manifest, obj)
			}
			if err != nil {
				return nil, fmt.Errorf("as patched, %w", err)
			}
			result = append(result, placed...)
		}
	}
	return result, nil
}

// checkPatches refuses patches that match nothing of the finished run, nor of the instance's bindings.
func (h *host) checkPatches() error {
	if h.patches.Unmatched() == nil {
		return nil
	}
	for _, binding := range h.inst.Record.Bindings {
		objects, _ := object.DecodeAll(binding.Output.Objects) // a bad one shows when it is pruned
		for _, obj := range objects {
			h.patches.Offer(obj)
		}
	}
	return h.patches.Unmatched()
}
