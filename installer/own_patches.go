package installer

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// notePatch records a patch of an object that the program has applied, so that restoring the object restores that too.
func (s *session) notePatch(live liveObject, after *object.Object, call protocol.Patch) error {
	if !s.made.has(live.ID()) {
		return nil
	}
	// A JSON patch that appends would do so again each time.
	if call.Type == protocol.PatchJSON && !sameContent(live.object, after) {
		from, fromErr := json.Marshal(content(live.object).Object)
		to, toErr := json.Marshal(content(after).Object)
		merge, err := jsonpatch.CreateMergePatch(from, to)
		if err := errors.Join(fromErr, toErr, err); err != nil {
			return err
		}
		call.Type, call.Patch = protocol.PatchMerge, merge
	}
	s.ownPatches = append(s.ownPatches, state.ObjectPatch{Target: live.ID(), Type: string(call.Type), Body: call.Patch})
	return nil
}

// repeatPatches makes again the recorded patches of objects that have just been restored.
func (r *run) repeatPatches(ctx context.Context, patches []state.ObjectPatch, restored []item) error {
	for _, p := range patches {
		i := slices.IndexFunc(restored, func(it item) bool { return it.ID() == p.Target })
		if i < 0 {
			continue
		}
		obj, err := r.world.get(ctx, restored[i].Target)
		if err != nil {
			return err
		}
		if obj == nil {
			continue
		}
		call := protocol.Patch{Type: protocol.PatchType(p.Type), Patch: p.Body}
		err = r.world.patch(ctx, liveObject{restored[i].Target, obj}, call, func(after *object.Object) error { return keepsData(obj, after) })
		if err != nil {
			return err
		}
	}
	return nil
}
