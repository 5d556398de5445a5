package apply

import (
	"cmp"
	"context"
	"slices"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/prune"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/state"
)

// Unwinding restores most objects from the installed revision. The journal keeps the earlier state of those for which
// that isn't enough: the adopted, the edited and the patched.

func (b *Backend) journalTier(ctx context.Context, tier []decided) error {
	var adopted, edited []*object.Object
	var replaced []object.Live
	for _, w := range tier {
		switch {
		case w.action == ssa.Update && ssa.ResizesTemplates(w.Write):
			// It is about to be absent for a moment.
			edited, replaced = append(edited, w.Live), append(replaced, object.Live{Target: w.Target, Object: w.Live})
		case w.action == ssa.Adopt:
			adopted = append(adopted, w.Live)
		case w.action != ssa.Update || !isRestorable(w.ID()):
		case b.applier.HasEdits(ctx, w.Write), b.applier.Policy.Recreate && ssa.IsEdited(w.Live, b.inst.Scope):
			edited = append(edited, w.Live)
		default:
			b.progress.firstState(w.Live)
		}
	}
	if err := b.journalClaims(ctx, replaced); err != nil {
		return err
	}
	return b.journalWrites(ctx, object.IDsOf(tier), adopted, edited)
}

// journalClaims lists as kept the claims of the StatefulSets that go ahead of pruning, which couldn't find them afterwards.
func (b *Backend) journalClaims(ctx context.Context, objects []object.Live) error {
	var kept []state.KeptObject
	for _, live := range objects {
		claims, err := prune.Finder{Instance: b.inst, Cluster: b.config.Kinds}.TemplateClaims(ctx, live.Object)
		if err != nil {
			return err
		}
		for _, claim := range claims {
			if b.journal.Record().KeptObject(claim.ID()) == nil {
				kept = append(kept, state.KeptObject{ObjectID: claim.ID(), UID: claim.Object.GetUID()})
			}
		}
	}
	if len(kept) == 0 {
		return nil
	}
	return b.journal.Update(ctx, func(record *state.Record) { record.Kept = collect.Union(record.Kept, kept) })
}

// withJournalledReplicas is for a StatefulSet that a killed run was replacing. With the default of one replica, it would delete its other pods.
func (b *Backend) withJournalledReplicas(ctx context.Context, w ssa.Write) *object.Object {
	if w.Live != nil || w.Resource != object.StatefulSets {
		return w.Desired
	}
	snapshots, _ := object.DecodeStored(b.journal.Pending().Overwritten) // a bad record is reported where its objects are used
	i := slices.IndexFunc(snapshots, func(earlier *object.Object) bool { return object.IDOf(earlier) == w.ID() })
	if i < 0 || (object.Field[*int64](w.Desired, "spec", "replicas") != nil && !b.applier.Autoscaled(ctx, w)) {
		return w.Desired
	}
	return object.WithReplicas(w.Desired, object.Field[*int64](snapshots[i], "spec", "replicas"))
}

// journalPatch keeps the object's state, as no apply takes back what a patch has added.
func (b *Backend) journalPatch(ctx context.Context, live object.Live) error {
	var patched []*object.Object
	if b.keepsStateOf(live.ID()) {
		patched = append(patched, b.progress.firstState(live.Object))
	}
	return b.journalWrites(ctx, []object.ID{live.ID()}, nil, patched)
}

// journalDeletion keeps the edited ones of the objects that are deleted or pruned. A purge is never unwound.
func (b *Backend) journalDeletion(ctx context.Context, objects []object.Live) error {
	if !b.journal.Pending().Pruning {
		if err := b.journalClaims(ctx, objects); err != nil {
			return err
		}
	}
	var edited []*object.Object
	for _, live := range objects {
		if !b.journal.Pending().Purging() && b.keepsStateOf(live.ID()) && ssa.IsEdited(live.Object, b.inst.Scope) {
			edited = append(edited, b.progress.firstState(live.Object))
		}
	}
	return b.journalWrites(ctx, object.IDsOf(objects), nil, edited)
}

func (b *Backend) keepsStateOf(id object.ID) bool {
	return b.canBeUnwound && isRestorable(id) && b.applier.Installed().Has(id)
}

// isRestorable is false for data and Jobs, which unwinding leaves as they are.
func isRestorable(id object.ID) bool { return !object.IsDataKind(id) && !object.IsJob(id) }

// journalWrites stores that objects are about to be written, and the earlier states, unless the journal has all that already.
func (b *Backend) journalWrites(ctx context.Context, ids []object.ID, adopted, overwritten []*object.Object) error {
	touched := b.journal.Touched().HasAll(ids...)
	if touched && len(adopted)+len(overwritten) == 0 {
		return nil
	}
	pending := b.journal.Pending()
	allAdopted, adoptedErr := object.Snapshot(pending.Adopted, adopted...)
	allOverwritten, overwrittenErr := object.Snapshot(pending.Overwritten, overwritten...)
	if err := cmp.Or(adoptedErr, overwrittenErr); err != nil {
		return err
	}
	if touched && len(allAdopted)+len(allOverwritten) == len(pending.Adopted)+len(pending.Overwritten) {
		return nil
	}
	return b.journal.Update(ctx, func(record *state.Record) {
		record.Pending.Touched = collect.Union(record.Pending.Touched, ids)
		record.Pending.Adopted, record.Pending.Overwritten = allAdopted, allOverwritten
	})
}
