package apply

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"kpkg.dev/kpkg/installer/approval"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/state"
)

// admit holds a write to the plan. Result is what the object would be, and peers are applied along with it.
func (b *Backend) admit(ctx context.Context, w approval.Write, result *object.Object, peers []object.Item) error {
	ownAccount := func(id object.ID) bool {
		if slices.Contains(object.IDsOf(peers), id) || b.config.Approval.Makes(id) {
			return true
		}
		own, _ := cluster.OwnsLive(ctx, b.config.Kinds, b.inst.Scope, id) // one that can't be read is called out
		return own
	}
	return b.gate.Admit(object.IDOf(result), w, func() []string { return approval.Powers(result, ownAccount) })
}

// journalRefusals returns the first of the gate's refusals that is a deviation. If all only need the
// user's yes, it journals what they are for, so that the next plan can call that out though it can't foresee it.
func (b *Backend) journalRefusals(ctx context.Context, refusals ...error) error {
	var callOuts []string
	for _, refusal := range refusals {
		needed, ok := errors.AsType[*approval.NeededError](refusal)
		if ok {
			callOuts = collect.Union(callOuts, needed.CallOuts)
		} else if refusal != nil {
			return refusal
		}
	}
	if len(callOuts) == 0 {
		return nil
	}
	err := b.journal.Update(ctx, func(record *state.Record) {
		record.Pending.Unapproved = collect.Union(record.Pending.Unapproved, callOuts)
	})
	if err != nil {
		return err
	}
	return &approval.NeededError{CallOuts: callOuts}
}

// CallOut implements [effects.Writer].
func (b *Backend) CallOut(ctx context.Context, warning string) error {
	if err := b.journalRefusals(ctx, b.gate.AdmitCallOuts(warning)); err != nil {
		return err
	}
	b.Warn(warning)
	return nil
}

// MustOwn implements [effects.Writer].
func (b *Backend) MustOwn(ctx context.Context, id object.ID, refusal error) error {
	if b.config.Approval.Makes(id) {
		return nil
	}
	if own, err := cluster.OwnsLive(ctx, b.config.Kinds, b.inst.Scope, id); own || err != nil {
		return err
	}
	return refusal
}

// ApproveResult implements [txn.Backend].
func (b *Backend) ApproveResult(made *object.Inventory) error {
	return b.gate.AdmitResult(&b.config.Planned, made)
}

// ApproveDeletion implements [txn.Backend].
func (b *Backend) ApproveDeletion(objects []object.Live) error {
	touched := b.journal.Touched()
	for _, live := range objects {
		scratch := touched.Has(live.ID()) && !b.applier.Installed().Has(live.ID())
		if err := b.gate.AdmitDelete(live, scratch); err != nil {
			return err
		}
	}
	return nil
}

// journalTouched stores that objects are about to be written, unless the journal says so already.
func (b *Backend) journalTouched(ctx context.Context, ids ...object.ID) error {
	return b.journalWrites(ctx, ids, nil, nil)
}

// journalWrites is journalTouched, and also keeps the present state of objects that unwinding must return as they are.
func (b *Backend) journalWrites(ctx context.Context, ids []object.ID, adopted, edited []*object.Object) error {
	if len(adopted)+len(edited) == 0 && b.journal.Touched().HasAll(ids...) {
		return nil
	}
	pending := b.journal.Pending()
	allAdopted, adoptedErr := object.Snapshot(pending.Adopted, adopted...)
	allEdited, editedErr := object.Snapshot(pending.Overwritten, edited...)
	if err := cmp.Or(adoptedErr, editedErr); err != nil {
		return err
	}
	return b.journal.Update(ctx, func(record *state.Record) {
		record.Pending.Touched = collect.Union(record.Pending.Touched, ids)
		record.Pending.Adopted, record.Pending.Overwritten = allAdopted, allEdited
	})
}
