package apply

import (
	"context"
	"slices"
	"time"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/helm"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/internal/collect"
)

// aggregationLag is how long Kubernetes may go on writing an aggregated role that it hasn't yet seen deleted.
const aggregationLag = 500 * time.Millisecond

// inRounds splits a tier's writes into those that go at once, and those that must follow them.
func inRounds(tier []decided) [2][]decided {
	var released []object.Scarce
	for _, w := range tier {
		released = append(released, object.OnlyFirstHolds(w.Live, w.Desired)...)
	}
	var rounds [2][]decided
	for _, w := range tier {
		round := 0
		if object.ComesLate(w.Desired) || len(object.Contested(released, object.OnlyFirstHolds(w.Desired, w.Live))) > 0 {
			round = 1
		}
		rounds[round] = append(rounds[round], w)
	}
	return rounds
}

// displace deletes, ahead of pruning, what the plan found to hold a port or the like that one of the writes needs.
func (b *Backend) displace(ctx context.Context, writes []decided) error {
	var ids []object.ID
	for _, w := range writes {
		ids = collect.Union(ids, b.config.Approval.Displaces[w.ID()])
	}
	if len(ids) == 0 || !b.canBeUnwound {
		return nil
	}
	targets, err := cluster.Locate(ctx, b.config.Kinds, b.inst.Scope, ids)
	if err != nil {
		return err
	}
	holders, err := b.existing(ctx, targets, func(live *object.Object) bool { return b.inst.Owns(live) && !object.IsData(object.IDOf(live), live) })
	if err != nil || len(holders) == 0 {
		return err
	}
	if err := cluster.MustOwnNoData(ctx, b.config.Kinds, holders...); err != nil {
		return err
	}
	return b.Delete(ctx, holders, true)
}

// DeleteRemade implements [txn.Backend].
func (b *Backend) DeleteRemade(ctx context.Context, deleted []object.Live) error {
	var targets []object.Target
	for _, live := range deleted {
		if !object.IsData(live.ID(), live.Object) {
			targets = append(targets, live.Target)
		}
	}
	if slices.ContainsFunc(deleted, func(live object.Live) bool { return object.Aggregates(live.Object) }) {
		time.Sleep(aggregationLag)
	}
	remade, err := b.existing(ctx, targets, func(live *object.Object) bool {
		nobodys := object.Adoptable(live) && helm.ReleaseOf(live).Name == "" && ssa.IsControllersWork(live)
		return (nobodys || object.BearsMark(live, b.inst.Key)) && !object.IsData(object.IDOf(live), live)
	})
	if err != nil || len(remade) == 0 {
		return err
	}
	if err := cluster.MustOwnNoData(ctx, b.config.Kinds, remade...); err != nil {
		b.Warn("a controller has made again what was deleted: " + err.Error())
		return nil
	}
	return b.Delete(ctx, remade, false)
}

// existing returns those of the targets' objects that are there and match.
func (b *Backend) existing(ctx context.Context, targets []object.Target, match func(*object.Object) bool) ([]object.Live, error) {
	found, err := b.Lookup(ctx, targets)
	var objects []object.Live
	for _, target := range targets {
		if live := found[target.ID()].Object; live != nil && match(live) {
			objects = append(objects, object.Live{Target: target, Object: live})
		}
	}
	return objects, err
}
