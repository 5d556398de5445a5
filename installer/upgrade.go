package installer

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/outdated"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/state"
)

// UpgradeRequest names an instance, and the versions that it may move to.
type UpgradeRequest struct {
	Name string
	// Range is empty for the default of the command.
	Range string

	keepsVersion bool
}

// Upgrade plans to move instances, or all in the namespace if none is named, to their newest versions.
// One that is named with no range keeps its version if the command gives values or patches.
func (in *Installer) Upgrade(ctx context.Context, place installed.Place, requests []UpgradeRequest, settings instance.Settings) (*plan.Plan, error) {
	if len(requests) > 0 {
		for i := range requests {
			requests[i].keepsVersion = requests[i].Range == "" && len(settings) > 0
		}
		return in.retarget(ctx, place, requests, settings, state.OpUpgrade)
	}
	due, err := in.Outdated().Due(ctx, place.Namespace)
	if err != nil {
		return nil, err
	}
	for _, key := range due.Keys {
		requests = append(requests, UpgradeRequest{Name: key.Name})
	}
	p, err := in.retarget(ctx, place, requests, settings, state.OpUpgrade)
	if err == nil {
		p.Notices = append(p.Notices, due.Notices...)
	}
	return p, err
}

// UpgradeEverywhere is [Installer.Upgrade] for all namespaces, where a name means every instance that has it.
func (in *Installer) UpgradeEverywhere(ctx context.Context, place installed.Place, requests []UpgradeRequest) (p *plan.Plan, err error) {
	ranges := map[string]string{}
	for _, request := range requests {
		if earlier, named := ranges[request.Name]; named && earlier != request.Range {
			return nil, fmt.Errorf("%s is named twice, with different ranges", request.Name)
		}
		ranges[request.Name] = request.Range
	}
	var selected outdated.Selection
	if len(requests) == 0 {
		selected, err = in.Outdated().DueEverywhere(ctx)
	} else {
		selected, err = in.Outdated().NamedEverywhere(ctx, slices.Sorted(maps.Keys(ranges)))
	}
	if err != nil {
		return nil, err
	}
	instances, err := in.store.LoadEach(ctx, selected.Keys)
	if err != nil {
		return nil, err
	}
	goals := make([]*choose.Goal, len(instances))
	var namespaces []string
	for i, inst := range instances {
		goals[i], err = in.moveGoal(ctx, inst, UpgradeRequest{Name: inst.Key.Name, Range: ranges[inst.Key.Name]}, state.OpUpgrade)
		if err != nil {
			return nil, fmt.Errorf("in namespace %s: %w", inst.Namespace, err)
		}
		goals[i].Notice = outdated.InNamespace(inst.Namespace, goals[i].Notice)
		namespaces = collect.Union(namespaces, []string{inst.Namespace})
	}
	if len(namespaces) > 0 {
		place = installed.Place{Namespace: namespaces[0], Others: namespaces[1:]}
	}
	p, err = in.resolve(ctx, place, goals, nil)
	if err == nil {
		p.Notices = append(p.Notices, selected.Notices...)
	}
	return p, err
}

// Outdated returns what finds the instances that have newer versions.
func (in *Installer) Outdated() outdated.Finder {
	return outdated.Finder{Store: in.store, Chooser: in.chooser(), Report: in.report}
}

// Downgrade plans to move instances to the version before theirs, or to the newest in a range.
func (in *Installer) Downgrade(ctx context.Context, place installed.Place, requests []UpgradeRequest, settings instance.Settings) (*plan.Plan, error) {
	return in.retarget(ctx, place, requests, settings, state.OpDowngrade)
}

// Reinstall plans to run the instances' installed programs again, even if nothing has changed.
func (in *Installer) Reinstall(ctx context.Context, place installed.Place, requests []UpgradeRequest, settings instance.Settings) (*plan.Plan, error) {
	return in.retarget(ctx, place, requests, settings, state.OpReinstall)
}

func (in *Installer) retarget(ctx context.Context, place installed.Place, requests []UpgradeRequest, settings instance.Settings, op state.Operation) (*plan.Plan, error) {
	names := make([]string, len(requests))
	for i, request := range requests {
		names[i] = request.Name
	}
	instances, err := installed.LoadEachNamed(ctx, in.store, place, names)
	if err != nil {
		return nil, err
	}
	goals := make([]*choose.Goal, len(requests))
	for i, inst := range instances {
		goals[i], err = in.moveGoal(ctx, inst, requests[i], op)
		if err != nil {
			return nil, err
		}
	}
	return in.resolve(ctx, place, goals, settings)
}

func (in *Installer) moveGoal(ctx context.Context, inst instance.Instance, request UpgradeRequest, op state.Operation) (*choose.Goal, error) {
	if !inst.Present() {
		return nil, installed.NotInstalledError(inst.Key)
	}
	goal := &choose.Goal{Change: txn.NewChange(inst), Text: request.Name, KeepsVersion: request.keepsVersion}
	goal.Op = op
	if request.Range != "" {
		goal.Text += "@" + request.Range
	}
	return goal, in.redact(in.chooser().ListMoves(ctx, goal, request.Range))
}
