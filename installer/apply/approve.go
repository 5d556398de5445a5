package apply

import (
	"context"
	"errors"
	"slices"

	"kpkg.dev/kpkg/installer/approval"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/state"
)

// allow holds a write to the plan. Result is what the object would be, and peers are applied along with it.
func (b *Backend) allow(ctx context.Context, w approval.Write, result *object.Object, peers []object.Item) error {
	ownAccount := func(id object.ID) bool {
		if slices.Contains(object.IDsOf(peers), id) || b.config.Approval.Makes(id) {
			return true
		}
		own, _ := cluster.OwnsLive(ctx, b.config.Kinds, b.inst.Scope, id) // one that can't be read is called out
		return own
	}
	return b.gate.Allow(object.IDOf(result), w, func() []string { return approval.Powers(result, ownAccount) })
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
	if err := b.journalRefusals(ctx, b.gate.AllowCallOuts(warning)); err != nil {
		return err
	}
	b.Warn(warning)
	return nil
}

// Milestone implements [effects.Writer].
func (b *Backend) Milestone(what string) error { return b.gate.AllowMilestone(what) }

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
	return b.gate.AllowResult(&b.config.Planned, made)
}

// ApproveDeletion implements [txn.Backend].
func (b *Backend) ApproveDeletion(objects []object.Live) error {
	touched := b.journal.Touched()
	for _, live := range objects {
		scratch := touched.Has(live.ID()) && !b.applier.Installed().Has(live.ID())
		if err := b.gate.AllowDelete(live, scratch); err != nil {
			return err
		}
	}
	return nil
}
