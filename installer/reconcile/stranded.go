package reconcile

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/state"
)

// strandedBindings returns goals that unbind the dependents which are neither installed nor listed, with their data kept.
// A shared provider commits its bindings before its dependents begin, so an entry that is dropped after a failed first install leaves one.
func (r *reconciler) strandedBindings(ctx context.Context, p *plan.Plan) ([]*choose.Goal, error) {
	if len(r.desired.Only)+len(r.scope.aside)+len(r.heldKeys) > 0 {
		return nil, nil // it would draw in providers that are to be left alone
	}
	providers, err := r.providersOfNeverInstalled(ctx)
	if err != nil {
		return nil, err
	}
	providers = append(providers, r.ownInstances()...)
	for _, m := range p.Members {
		providers = append(providers, m.Change)
	}
	var goals []*choose.Goal
	for _, provider := range providers {
		for _, binding := range provider.Record.Bindings {
			key := binding.DependentKey(provider.Key)
			if _, isPresent := r.scope.present[key]; isPresent || binding.Released || r.scope.isListed(key) {
				continue
			}
			isFor := func(goal *choose.Goal) bool { return goal.Key == key }
			hasGoal := slices.ContainsFunc(goals, isFor) || slices.ContainsFunc(r.unbinding, isFor) || p.Member(key) != nil
			if hasGoal || provider.Standings[binding.Dependent] != instance.Gone || !r.mayUnbindFrom(p, provider) {
				continue
			}
			goal, err := r.unbindingOf(ctx, key)
			if err != nil {
				return nil, err
			}
			if goal != nil {
				goals = append(goals, goal)
			}
		}
	}
	return goals, nil
}

// providersOfNeverInstalled finds those that the file no longer has anything to do with, but for an entry that failed and was dropped.
func (r *reconciler) providersOfNeverInstalled(ctx context.Context) ([]*txn.Change, error) {
	store, namespaces := r.env.Store, sets.New[string]()
	var dropped []state.Summary
	for _, s := range r.desired.NeverInstalled {
		if s.Sync.ID != r.desired.Syncer.ID || r.scope.isListed(s.Key()) {
			continue
		}
		record, err := store.Records.Load(ctx, s.Key())
		if state.Unreadable(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		dropped = append(dropped, s)
		namespaces.Insert(s.Namespace)
		for _, key := range record.RemoteProviders {
			namespaces.Insert(key.Namespace)
		}
	}
	var providers []*txn.Change
	for _, namespace := range sets.List(namespaces) {
		records, _, err := store.Records.LoadAll(ctx, namespace)
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
		for _, record := range records {
			isBound := func(s state.Summary) bool {
				binding := record.BindingOf(s.Key(), s.Namespace)
				return binding != nil && !binding.Released
			}
			if !slices.ContainsFunc(dropped, isBound) {
				continue
			}
			inst, err := store.Load(ctx, record.Key)
			if err != nil {
				return nil, err
			}
			providers = append(providers, txn.NewChange(inst))
		}
	}
	return providers, nil
}

func (r *reconciler) mayUnbindFrom(p *plan.Plan, provider *txn.Change) bool {
	m := p.Member(provider.Key)
	leaves := m != nil && m.Change.Op.Removes()
	isOthers := keeperOf(provider).ID != "" && r.desired.claimOn(provider) == ClaimNone && r.scope.isListed(provider.Key)
	isBusy := provider.Record.Pending != nil && provider.Record.Pending.Operation != state.OpBind
	return provider.Current != nil && !isBusy && !provider.Record.Paused && !leaves && !isOthers
}

// unbindingOf returns nil unless the dependent's own record shows that this file had it, and that it is not installed.
// One with no record may well be running: `kpkg forget` leaves it so.
func (r *reconciler) unbindingOf(ctx context.Context, key state.Key) (*choose.Goal, error) {
	inst, err := r.env.Store.Load(ctx, key)
	if state.Unreadable(err) {
		return nil, nil
	}
	if err != nil || inst.Present() || inst.Record.Sync.ID != r.desired.Syncer.ID {
		return nil, err
	}
	goal := choose.Removal(inst, false)
	goal.Notice = ""
	return goal, nil
}
