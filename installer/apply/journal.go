package apply

import (
	"cmp"
	"context"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/state"
)

// Unwinding restores most objects from the installed revision. The journal keeps the earlier state of those for which
// that isn't enough: the adopted, the edited and the patched.

func (b *Backend) journalTier(ctx context.Context, tier []decided) error {
	var adopted, edited []*object.Object
	for _, w := range tier {
		switch {
		case w.action == ssa.Adopt:
			adopted = append(adopted, w.Live)
		case w.action != ssa.Update || !isRestorable(w.ID()):
		case b.applier.HasEdits(ctx, w.Write), b.applier.Policy.Recreate && ssa.IsEdited(w.Live, b.inst.Scope):
			edited = append(edited, w.Live)
		default:
			b.progress.firstState(w.Live)
		}
	}
	return b.journalWrites(ctx, object.IDsOf(tier), adopted, edited)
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
