package reconcile

import (
	"cmp"
	"context"
	"errors"
	"slices"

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
	providers := r.ownInstances()
	for _, m := range p.Members {
		providers = append(providers, m.Change)
	}
	var goals []*choose.Goal
	for _, provider := range providers {
		if !r.mayUnbindFrom(p, provider) {
			continue
		}
		for _, binding := range provider.Record.Bindings {
			key := state.Key{Namespace: provider.Key.Namespace, Name: binding.Dependent}
			if binding.Remote != nil {
				key = binding.Remote.Key
			}
			_, isPresent := r.scope.present[key]
			hasGoal := slices.ContainsFunc(slices.Concat(goals, r.unbinding), func(goal *choose.Goal) bool { return goal.Key == key })
			if binding.Released || isPresent || hasGoal || r.scope.isListed(key) || p.Member(key) != nil || provider.Standings[binding.Dependent] != instance.Gone {
				continue
			}
			goal, err := r.unbindingOf(ctx, key, binding, provider.Key)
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

func (r *reconciler) mayUnbindFrom(p *plan.Plan, provider *txn.Change) bool {
	m := p.Member(provider.Key)
	leaves := m != nil && m.Change.Op.Removes()
	isOthers := keeperOf(provider).ID != "" && r.desired.claimOn(provider) == ClaimNone && r.scope.isListed(provider.Key)
	return provider.Current != nil && !provider.Record.Paused && !leaves && !isOthers
}

// unbindingOf returns nil for a dependent that another file is still trying to install, or that runs with no record.
func (r *reconciler) unbindingOf(ctx context.Context, key state.Key, binding state.Binding, provider state.Key) (*choose.Goal, error) {
	inst, err := r.env.Store.Load(ctx, key)
	if err == nil && !inst.Record.Stored() {
		err = r.env.Store.CheckNotLost(ctx, key)
	}
	if _, isLost := errors.AsType[*instance.LostRecordError](err); isLost || state.Unreadable(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if keeper := inst.Record.Sync; inst.Present() || (keeper.ID != "" && keeper.ID != r.desired.Syncer.ID) {
		return nil, nil
	}
	if binding.Remote != nil {
		inst.Namespace = cmp.Or(binding.Remote.Namespace, inst.Namespace)
		inst.Record.RemoteProviders = append(inst.Record.RemoteProviders, provider)
	}
	goal := choose.Removal(inst, false)
	goal.Notice = ""
	return goal, nil
}
