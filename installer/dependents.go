package installer

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"kpkg.dev/kpkg/state"
)

// Autoremove plans to remove the dependencies that nothing needs any more: in
// the namespace, or in all if everywhere is set, and the cluster-scoped ones.
func (in *Installer) Autoremove(ctx context.Context, place Place, everywhere, purge bool) (*Plan, error) {
	found, err := in.survey(ctx, place, true)
	if err != nil {
		return nil, err
	}
	if err := in.addUnrecordedUses(ctx, &found); err != nil {
		return nil, err
	}
	homes := map[string]bool{place.Namespace: true}
	for _, summary := range found.summaries {
		if summary.Cluster && there(summary) {
			homes[summary.Namespace] = true
		}
	}
	var notices []string
	var leaving []state.Key
	for _, summary := range found.summaries {
		if there(summary) && summary.Reason == state.ReasonDependency && !summary.Held && (everywhere || homes[summary.Namespace]) {
			leaving = append(leaving, summary.Key())
		}
	}
	members := map[state.Key]*member{}
	for _, key := range found.unneeded(leaving) {
		if key.ClusterScoped() && found.blind != "" {
			notices = append(notices, fmt.Sprintf("%s stays: you can't list what depends on it in: %s", key.Name, found.blind))
			continue
		}
		m, err := in.load(ctx, key)
		if state.Unreadable(err) {
			notices = append(notices, key.Name+" stays, as "+in.secrets.text(err.Error()))
			continue
		}
		if err != nil {
			return nil, err
		}
		members[key] = m
	}
	unneeded := found.unneeded(slices.SortedFunc(maps.Keys(members), state.Key.Compare))
	var wishes []*wish
	for _, key := range unneeded {
		wishes = append(wishes, removal(members[key], purge))
	}
	for _, u := range found.unrecorded {
		if slices.Contains(leaving, u.provider) && !slices.Contains(unneeded, u.provider) && !slices.Contains(unneeded, u.user) {
			notices = append(notices, fmt.Sprintf("%s stays: %s in namespace %s %s", u.provider.Name, u.user.Name, u.user.Namespace, u.how))
		}
	}
	p, err := in.resolve(ctx, place, wishes, nil)
	if err == nil {
		p.Notices = append(p.Notices, notices...)
	}
	return p, err
}

// unneeded returns those of the candidates for removal that nothing which stays relies on.
func (s survey) unneeded(candidates []state.Key) []state.Key {
	candidates = slices.Clone(candidates)
	stays := func(key state.Key) bool { return !slices.Contains(candidates, key) }
	for {
		i := slices.IndexFunc(candidates, func(key state.Key) bool { return slices.ContainsFunc(s.usersOf(key), stays) })
		if i < 0 {
			return candidates
		}
		candidates = slices.Delete(candidates, i, i+1)
	}
}

// Amend changes what a record says of its instance, such as why it is there, and nothing in the cluster.
func (in *Installer) Amend(ctx context.Context, place Place, name string, change func(*state.Record)) (*state.Record, error) {
	m, err := in.loadPresent(ctx, place, name)
	if err != nil {
		return nil, err
	}
	return m.record, in.amend(ctx, m, change)
}

func (in *Installer) amend(ctx context.Context, m *member, change func(*state.Record)) error {
	reason, held, paused, syncer := m.record.Reason, m.record.Held, m.record.Paused, m.record.Sync
	change(m.record)
	if reason == m.record.Reason && held == m.record.Held && paused == m.record.Paused && syncer == m.record.Sync {
		return nil
	}
	return in.underLock(ctx, []*member{m}, func(ctx context.Context) error { return in.store.Save(ctx, m.record) })
}

// outdated has a notice for each dependent that took exports which the plan changes, and is not run again.
func (s survey) outdated(p *Plan) []string {
	var notices []string
	for _, m := range p.changing {
		if m.current == nil || m.target == nil || m.planned.cutShort {
			continue
		}
		same := func(a, b map[string]json.RawMessage) bool { return maps.EqualFunc(a, b, sameJSON) }
		for _, other := range s.summaries {
			if !there(other) || !slices.Contains(other.Relations.Providers(), m.key) || slices.Contains(keysOf(p.members), other.Key()) {
				continue
			}
			before, after := m.record.Binding(other.Name), m.planned.bound[other.Name]
			if !same(m.current.output.Exports, m.planned.result.exports) || before != nil && after != nil && !same(before.Output.Exports, after.exports) {
				notices = append(notices, fmt.Sprintf("What %s exports changes. For %s to take that up, run `kpkg reinstall %[2]s -n %s` afterwards.", m.key.Name, other.Name, other.Namespace))
			}
		}
	}
	return notices
}

// sparingShared drops from the wishes the removal of dependencies that others have come to use.
func (s survey) sparingShared(wishes []*wish) []*wish {
	for {
		stays := func(key state.Key) bool {
			return !slices.ContainsFunc(wishes, func(w *wish) bool { return w.key == key })
		}
		i := slices.IndexFunc(wishes, func(w *wish) bool {
			return w.op == state.OpRemove && w.reason == state.ReasonDependency && slices.ContainsFunc(s.usersOf(w.key), stays)
		})
		if i < 0 {
			return wishes
		}
		wishes = slices.Delete(wishes, i, i+1)
	}
}
