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
	present := slices.DeleteFunc(slices.Clone(found.summaries), func(s state.Summary) bool { return !there(s) })
	homes := map[string]bool{place.Namespace: true}
	for _, summary := range present {
		if summary.Cluster {
			homes[summary.Namespace] = true
		}
	}
	var notices []string
	needed := map[state.Key]bool{}
	var keep func(state.Key)
	keep = func(key state.Key) {
		if summary := found.find(key); summary != nil && !needed[key] {
			needed[key] = true
			for _, provider := range summary.Relations.Providers() {
				keep(provider)
			}
		}
	}
	for _, summary := range present {
		if summary.Reason != state.ReasonDependency || summary.Held || !everywhere && !homes[summary.Namespace] {
			keep(summary.Key())
		}
	}
	for _, summary := range present {
		if summary.Cluster && !needed[summary.Key()] && found.blind != "" {
			notices = append(notices, fmt.Sprintf("%s stays: you can't list what depends on it in: %s", summary.Name, found.blind))
			keep(summary.Key())
		}
	}
	var wishes []*wish
	for _, summary := range present {
		if !needed[summary.Key()] {
			m, err := in.load(ctx, summary.Key())
			if err != nil {
				return nil, err
			}
			wishes = append(wishes, removal(m, purge))
		}
	}
	p, err := in.resolve(ctx, place, wishes, nil)
	if err == nil {
		p.Notices = append(p.Notices, notices...)
	}
	return p, err
}

// Amend changes what a record says of its instance, such as why it is there, and nothing in the cluster.
func (in *Installer) Amend(ctx context.Context, place Place, name string, change func(*state.Record)) (*state.Record, error) {
	m, err := in.loadPresent(ctx, place, name)
	if err != nil {
		return nil, err
	}
	reason, held, paused, syncer := m.record.Reason, m.record.Held, m.record.Paused, m.record.Sync
	if change(m.record); reason == m.record.Reason && held == m.record.Held && paused == m.record.Paused && syncer == m.record.Sync {
		return m.record, nil
	}
	return m.record, in.underLock(ctx, []*member{m}, func(ctx context.Context) error { return in.store.Save(ctx, m.record) })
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
		i := slices.IndexFunc(wishes, func(w *wish) bool {
			return w.op == state.OpRemove && w.reason == state.ReasonDependency && slices.ContainsFunc(s.summaries, func(other state.Summary) bool {
				return there(other) && slices.Contains(other.Relations.Providers(), w.key) && !slices.ContainsFunc(wishes, func(w *wish) bool { return w.key == other.Key() })
			})
		})
		if i < 0 {
			return wishes
		}
		wishes = slices.Delete(wishes, i, i+1)
	}
}
