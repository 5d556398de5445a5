package installer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// prune deletes what the instance had, or this change wrote, and the result
// doesn't hold. Data is not deleted but listed as kept, unless this is a purge.
func (r *run) prune(ctx context.Context) error {
	formerly, err := r.current.ids()
	if err != nil {
		return err
	}
	if err := r.unbindLeavers(ctx); err != nil {
		return err
	}
	wereBound, stayBound, err := r.bindingObjects()
	if err != nil {
		return err
	}
	formerly = append(formerly, wereBound...)
	givenBack, err := r.settleAdoptions(ctx, func(id object.ID) bool { return r.result.made.has(id) || stayBound[id] })
	if err != nil {
		return err
	}
	candidates := slices.Concat(formerly, r.ledger.Pending.Touched, r.ledger.KeptIDs())
	leavings, err := r.leavings(ctx, slices.DeleteFunc(candidates, func(id object.ID) bool { return stayBound[id] || givenBack[id] }), setOf(formerly))
	if err != nil {
		return err
	}
	sorted, err := r.sortLeavings(ctx, leavings, setOf(formerly))
	if err != nil {
		return err
	}
	if r.purging() {
		return r.purge(ctx, sorted)
	}
	if len(sorted.disposable) > 0 {
		if err := r.deleteLeavings(ctx, sorted.disposable, sorted.kept); err != nil {
			return err
		}
	}
	r.ledger.Kept, r.keptFor = sorted.kept, sorted.reasons
	if latest := r.ledger.Latest(); latest != nil && r.op == state.OpRemove && !r.unwinding && latest.Input.Parts+latest.Output.Parts > 0 {
		r.world.tell(newsWork, fmt.Sprintf("keep the last revision (%d KiB) for `history undo`, until a --purge", (latest.Input.Size+latest.Output.Size)>>10))
	}
	if r.staysInstalled() {
		return nil
	}
	hasSecrets, err := r.vault.exists(ctx)
	if hasSecrets {
		r.ledger.Kept = append(r.ledger.Kept, state.KeptObject{ObjectID: state.GeneratedID(r.key)})
	}
	return err
}

func (r *run) purging() bool { return r.op == state.OpPurge && !r.unwinding }

func (r *run) staysInstalled() bool {
	if r.unwinding {
		return r.current != nil
	}
	return !r.op.Removes()
}

func (r *run) purge(ctx context.Context, sorted sortedLeavings) error {
	if err := r.deleteLeavings(ctx, slices.Concat(sorted.disposable, sorted.data), sorted.kept); err != nil {
		return err
	}
	r.ledger.Kept = nil
	if r.ledger.Latest() != nil {
		r.world.tell(newsWork, "delete the stored revisions, with their values")
	}
	hasSecrets, err := r.vault.exists(ctx)
	if err != nil || !hasSecrets {
		return err
	}
	return r.world.deleteSecrets(ctx, "")
}

// deleteLeavings journals the data first: a StatefulSet's claims, or those that an object owns, can't be found once it is gone.
func (r *run) deleteLeavings(ctx context.Context, objects []liveObject, data []state.KeptObject) error {
	err := r.world.journal(ctx, func(record *state.Record) {
		record.Pending.Pruning, record.Kept = true, data
		record.Pending.Touched = union(record.Pending.Touched, idsWhere(objects, func(id object.ID) bool { return record.KeptObject(id) == nil }))
		if r.purging() {
			record.Pending.NoReturn = state.PurgeBegun
		}
	})
	if err != nil {
		return err
	}
	for _, tier := range inTiers(objects, deleteTier) {
		// Even with --no-wait, an operator must outlast its custom resources.
		if err := r.world.delete(ctx, tier, !r.in.NoWait || object.IsCustom(tier[0].Resource.Group)); err != nil {
			return err
		}
	}
	return nil
}

func idsWhere(objects []liveObject, match func(object.ID) bool) []object.ID {
	var ids []object.ID
	for _, live := range objects {
		if match(live.ID()) {
			ids = append(ids, live.ID())
		}
	}
	return ids
}

// union appends to ids those of more that it lacks.
func union[T comparable](ids, more []T) []T {
	seen := setOf(ids)
	for _, id := range more {
		if !seen[id] {
			seen[id], ids = true, append(ids, id)
		}
	}
	return ids
}

// locateStored finds the places of objects that a record names. One whose kind is no longer served is gone.
func (in *Installer) locateStored(ctx context.Context, m *member, ids []object.ID) ([]object.Target, error) {
	var targets []object.Target
	for _, id := range ids {
		if id == state.GeneratedID(m.key) {
			continue
		}
		resource, err := in.Cluster.ResourceOf(ctx, id)
		if errors.Is(err, cluster.ErrNotServed) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", id, err)
		}
		target := m.targetOf(resource, id.Namespace, id.Name)
		if err := m.confine(target); err != nil || id.Name == "" {
			return nil, fmt.Errorf("%w: %w", ErrBadRecord, cmp.Or(err, errors.New("an object has no name")))
		}
		targets = append(targets, target)
	}
	return targets, nil
}

// locateReachable is locateStored, but passes over what a tampered record names outside its reach.
func (in *Installer) locateReachable(ctx context.Context, m *member, ids []object.ID) []object.Target {
	var targets []object.Target
	for _, id := range ids {
		located, _ := in.locateStored(ctx, m, []object.ID{id})
		targets = append(targets, located...)
	}
	return targets
}

// ids returns the identities of a stored release's objects.
func (rel *release) ids() ([]object.ID, error) {
	if rel == nil {
		return nil, nil
	}
	return idsOf(rel.output.Objects)
}

func idsOf(objects []json.RawMessage) ([]object.ID, error) {
	ids := make([]object.ID, len(objects))
	for i, encoded := range objects {
		var head metav1.PartialObjectMetadata
		if err := json.Unmarshal(encoded, &head); err != nil {
			return nil, badRecordError(err)
		}
		ids[i] = object.ID{Group: head.GroupVersionKind().Group, Kind: head.Kind, Namespace: head.Namespace, Name: head.Name}
	}
	return ids, nil
}
