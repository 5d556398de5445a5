package installer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// admit checks the objects that a program gives, and makes them, patched, part of its product.
func (s *session) admit(ctx context.Context, encoded []json.RawMessage) ([]item, error) {
	objects, err := decodeGiven(encoded, len(s.made.order))
	if err != nil {
		return nil, err
	}
	for _, obj := range objects {
		object.ReplaceImages(obj, s.images)
	}
	items, err := s.place(ctx, objects, false)
	if err != nil {
		return nil, err
	}
	var batch inventory
	for _, it := range items {
		if twin, ok := batch.byID[it.ID()]; ok && !sameJSON(twin.encoded, it.encoded) {
			return nil, fmt.Errorf("the program gave two different objects named %s", it.ID())
		}
		batch.add(it)
	}
	// A step keeps its objects as they were given, for later patches to work on.
	if s.step != nil {
		s.step.made.add(batch.items()...)
	}
	if items, err = s.patched(ctx, batch.items()); err != nil {
		return nil, err
	}
	s.made.add(items...)
	s.ownPatches = slices.DeleteFunc(s.ownPatches, func(p state.ObjectPatch) bool { return batch.has(p.Target) })
	// The policy is for the program: a Secret that only a patch names is the user's choice.
	for _, it := range batch.items() {
		if err := errors.Join(mayWrite(s.permissions, it.ID()), s.vet(ctx, nil, it.manifest)); err != nil {
			return nil, err
		}
		if s.vault.mentions(string(it.encoded)) {
			return nil, fmt.Errorf("%s holds a generated secret, which only a Secret's data may: put it in a Secret and refer to that", it.ID())
		}
	}
	return items, nil
}

// patched applies the user's patches, which may delete items.
func (s *session) patched(ctx context.Context, items []item) ([]item, error) {
	result := make([]item, 0, len(items))
	for _, it := range items {
		obj, err := s.patches.Apply(it.manifest)
		switch {
		case err != nil:
			return nil, err
		case obj == it.manifest:
			result = append(result, it)
		case obj != nil:
			placed, err := s.place(ctx, []*object.Object{obj}, false)
			if err == nil {
				err = keepsData(it.manifest, obj)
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
func (s *session) checkPatches() error {
	if s.patches.Unmatched() == nil {
		return nil
	}
	for _, binding := range s.run.record.Bindings {
		objects, _ := decodeObjects(binding.Output.Objects) // a bad one shows when it is pruned
		for _, obj := range objects {
			s.patches.Offer(obj)
		}
	}
	return s.patches.Unmatched()
}
