package installer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/state"
)

// Remove plans to remove instances. With purge it deletes their data too, even after an earlier removal.
func (in *Installer) Remove(ctx context.Context, place installed.Place, names []string, purge bool) (*plan.Plan, error) {
	instances, err := installed.LoadEachNamed(ctx, in.store, place, names)
	if err != nil && purge && len(names) == 1 {
		instances, err = in.leftWithProviders(ctx, state.Key{Namespace: place.Namespace, Name: names[0]}, err)
	}
	if err != nil {
		return nil, err
	}
	var goals []*choose.Goal
	for _, inst := range instances {
		goals = append(goals, choose.Removal(inst, purge))
	}
	return in.resolve(ctx, place, goals, instance.Settings{})
}

// leftWithProviders finds an instance of which nothing is left but data with providers in other namespaces, as
// when its namespace was deleted. If it is no such instance, the error is notFound.
func (in *Installer) leftWithProviders(ctx context.Context, key state.Key, notFound error) ([]instance.Instance, error) {
	if _, isLost := errors.AsType[*instance.LostRecordError](notFound); isLost {
		return nil, notFound
	}
	records, _, err := in.store.Records.LoadAll(ctx, "")
	if err != nil {
		return nil, notFound
	}
	var providers []state.Key
	for _, record := range records {
		if binding := record.BindingOf(key, key.Namespace); binding != nil && (binding.Remote != nil || binding.Unclaimed) {
			providers = append(providers, record.Key)
		}
	}
	if len(providers) == 0 {
		return nil, notFound
	}
	inst, err := in.store.Load(ctx, key)
	if err != nil || inst.Record.Stored() {
		return nil, notFound
	}
	inst.Record.RemoteProviders = providers
	return []instance.Instance{inst}, nil
}

// RemoveKeys is [Installer.Remove] for instances in any namespace, where a name could mean another.
func (in *Installer) RemoveKeys(ctx context.Context, place installed.Place, keys []state.Key, purge bool) (*plan.Plan, error) {
	instances, err := in.store.LoadEach(ctx, keys)
	if err != nil {
		return nil, in.redact(err)
	}
	var goals []*choose.Goal
	for _, inst := range instances {
		if inst.Record.Stored() {
			goals = append(goals, choose.Removal(inst, purge))
		}
	}
	return in.resolve(ctx, place, goals, instance.Settings{})
}

// Autoremove plans to remove the dependencies that nothing needs any more: in
// the namespace, or in all if everywhere is set, and the cluster-scoped ones.
func (in *Installer) Autoremove(ctx context.Context, place installed.Place, everywhere, purge bool) (*plan.Plan, error) {
	found, err := installed.List(ctx, in.store, place, true)
	if err != nil {
		return nil, err
	}
	if err := found.AddUnrecordedUses(ctx, in.store); err != nil {
		return nil, err
	}
	homes := map[string]bool{place.Namespace: true}
	for _, summary := range found.Summaries {
		if summary.Cluster && installed.IsPresent(summary) {
			homes[summary.Namespace] = true
		}
	}
	var notices []string
	var leaving []state.Key
	for _, summary := range found.Summaries {
		inReach := everywhere || homes[summary.Namespace]
		if installed.IsPresent(summary) && summary.Reason == state.ReasonDependency && !summary.Held && inReach {
			leaving = append(leaving, summary.Key())
			in.store.Locks.Expect(summary.Key())
		}
	}
	members := map[state.Key]instance.Instance{}
	for _, key := range found.Unneeded(leaving) {
		isShared := key.ClusterScoped() || len(found.Find(key).Relations.Serves) > 0
		if isShared && found.Unseen != "" {
			notices = append(notices, fmt.Sprintf("%s stays: you can't list what depends on it in: %s", key.Name, found.Unseen))
			continue
		}
		inst, err := in.store.Load(ctx, key)
		if state.Unreadable(err) {
			notices = append(notices, key.Name+" stays, as "+in.store.Redactor.Text(err.Error()))
			continue
		}
		if err != nil {
			return nil, err
		}
		members[key] = inst
		uses, err := installed.ObjectUses(ctx, in.store.Cluster, inst)
		if err != nil {
			return nil, err
		}
		found.Unrecorded = append(found.Unrecorded, uses...)
	}
	unneeded := found.Unneeded(slices.SortedFunc(maps.Keys(members), state.Key.Compare))
	var goals []*choose.Goal
	for _, key := range unneeded {
		goals = append(goals, choose.Removal(members[key], purge))
	}
	lasting := slices.DeleteFunc(found.Unrecorded, func(u installed.Use) bool { return slices.Contains(unneeded, u.User) })
	for _, key := range leaving {
		if !slices.Contains(unneeded, key) {
			notices = append(notices, installed.WhyStaying(lasting, key)...)
		}
	}
	p, err := in.resolve(ctx, place, goals, nil)
	if err == nil {
		p.Notices = append(p.Notices, notices...)
	}
	return p, err
}
