package installer

import (
	"fmt"
	"slices"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/resolver"
	"kpkg.dev/kpkg/pkgformat"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// accept makes a member of one of the resolver's choices.
func (r *resolution) accept(choice resolver.Choice) (*member, error) {
	w, err := r.wishFor(choice)
	if err != nil {
		return nil, err
	}
	if w.target == nil {
		i := slices.IndexFunc(w.builds, func(b repoindex.Build) bool { return pkgformat.Compare(b.Manifest, choice.Release) == 0 })
		if i < 0 {
			return nil, fmt.Errorf("%s %s is no longer in its repository; run the command again", choice.Release.Name, choice.Release.Version)
		}
		if best := w.builds[0]; i > 0 && w.text != "" && pkgformat.Compare(best.Manifest, choice.Release) > 0 {
			r.notices = append(r.notices, fmt.Sprintf("%s %s doesn't fit, so %s is taken. To see why: kpkg install %s@%s --name %s --dry-run",
				best.Name, best.Version, choice.Release.Version, best.Name, best.Version, w.key.Name))
		}
		if err := r.aim(r.ctx, w, w.builds[i], r.takeOverrides(w, choice.Release.Name)); err != nil {
			return nil, err
		}
		if w.returnNotice != "" {
			r.notices = append(r.notices, w.returnNotice)
		}
	}
	manifest := choice.Release
	w.relations = state.Relations{
		Requires: manifest.Requires, Recommends: manifest.Recommends, Provides: manifest.Provides, Conflicts: manifest.Conflicts,
		Uses: map[string]state.Key{},
	}
	for requirement, provider := range choice.Uses {
		w.relations.Uses[requirement] = keyOf(provider)
	}
	for _, name := range choice.External {
		if version, ok := r.declared[name]; ok {
			w.relations.Declared = with(w.relations.Declared, name, version)
		}
		if i := slices.IndexFunc(r.problem.External, func(e resolver.External) bool { return e.Name == name }); i >= 0 && w.current == nil {
			r.notices = append(r.notices, fmt.Sprintf("%s needs %s, which is already there: %s", w.key.Name, name, r.problem.External[i].Why))
		}
	}
	return w.member, nil
}

// wishFor returns the command's wish for a choice, or makes that of a dependency.
func (r *resolution) wishFor(choice resolver.Choice) (*wish, error) {
	key := keyOf(choice.Ref)
	if w := r.wish(key); w != nil {
		return w, nil
	}
	m, err := r.load(r.ctx, key)
	if err != nil {
		return nil, err
	}
	w := &wish{member: m, builds: r.offered[key]}
	if choice.New {
		if w.builds, err = r.builds(choice.Release.Name); err != nil {
			return nil, err
		}
		if m.reason = state.ReasonDependency; key.ClusterScoped() && !m.record.Stored() {
			m.namespace = choice.Home
		}
	}
	return w, nil
}

// takeOverrides returns what was given for an instance, and marks them used.
func (r *resolution) takeOverrides(w *wish, pkg string) Overrides {
	names := []string{w.key.Name}
	if r.wish(w.key) != nil {
		names = []string{"", w.key.Name}
	}
	if r.found.find(state.Key{Namespace: w.key.Namespace, Name: pkg}) == nil {
		names = append(names, pkg)
	}
	overrides := w.overrides
	for _, name := range names {
		overrides = overrides.then(r.settings[name])
		delete(r.settings, name)
	}
	return overrides
}

// withProviders adds the providers that take part though the resolver doesn't
// move them: to bind or unbind, to take new values, or to finish their own change.
func (r *resolution) withProviders(members []*member) ([]*member, error) {
	for i := 0; i < len(members); i++ {
		keys, err := r.providersOf(members[i])
		if err != nil {
			return nil, err
		}
		for _, key := range keys {
			summary := r.found.find(key)
			if summary == nil || slices.ContainsFunc(members, func(m *member) bool { return m.key == key }) {
				continue
			}
			provider, err := r.provider(members[i], *summary)
			if err != nil {
				return nil, err
			}
			if provider != nil {
				members = append(members, provider)
			}
		}
	}
	return members, nil
}

// providersOf lists the instances that a member uses, or has left data with.
func (r *resolution) providersOf(m *member) ([]state.Key, error) {
	if m.op == state.OpBind || m.op == state.OpAbandon {
		return nil, nil
	}
	keys := slices.Concat(m.relations.Providers(), m.record.Summary().Relations.Providers())
	if m.op == state.OpPurge {
		records, _, err := r.store.LoadAll(r.ctx, m.namespace)
		if err != nil {
			return nil, err
		}
		for _, record := range records {
			if record.Binding(m.key.Name) != nil {
				keys = append(keys, record.Key)
			}
		}
	}
	slices.SortFunc(keys, state.Key.Compare)
	return slices.DeleteFunc(slices.Compact(keys), func(key state.Key) bool { return !key.Within(m.namespace) }), nil
}

// provider returns a dependent's provider as a member, or nil if it has no part to play.
func (r *resolution) provider(dependent *member, summary state.Summary) (*member, error) {
	needed := slices.Contains(dependent.relations.Providers(), summary.Key())
	edited := needed && !r.settings[summary.Name].then(r.settings[summary.Release.Package]).empty()
	unfinished := needed && summary.Operation != "" && summary.Operation != state.OpBind
	if summary.Cluster && !edited && (!unfinished || r.problem.NoClusterScope != "") {
		return nil, nil
	}
	m, err := r.load(r.ctx, summary.Key())
	if state.Unreadable(err) && !edited && dependent.op != state.OpPurge {
		return nil, nil // a program that binds to it will still be told
	}
	if err != nil {
		return nil, err
	}
	w, pending := &wish{member: m}, m.record.Pending
	switch {
	case needed && pending != nil && m.unfinished != nil && pending.Transaction == dependent.pendingTransaction():
		// It was cut short together with its dependent.
		m.target, m.relations, m.op, m.restores = m.unfinished, m.unfinished.relations, pending.Operation, pending.Restores
		if overrides := r.takeOverrides(w, m.target.Package); !overrides.empty() {
			return m, r.aim(r.ctx, w, m.target.build(), overrides)
		}
		return m, nil
	case needed && m.current == nil && m.unfinished != nil:
		m.relations = m.unfinished.relations
		return m, r.aim(r.ctx, w, m.unfinished.build(), r.takeOverrides(w, m.unfinished.Package))
	case m.current == nil:
		// To purge the rest would leave that data without the keys and the steps that go with it.
		if dependent.op == state.OpPurge && m.record.Binding(dependent.key.Name) != nil && !r.NoHooks {
			return nil, fmt.Errorf("%s keeps data of %s, and isn't installed to delete it\nInstall %[1]s again first; or, to delete all that it keeps, run `kpkg remove --purge %[2]s %[1]s%[3]s`",
				m.key.Name, dependent.key.Name, namespaceFlag(m.key))
		}
		return nil, nil
	case edited:
		m.relations = m.current.relations
		return m, r.aim(r.ctx, w, m.current.build(), r.takeOverrides(w, m.current.Package))
	case summary.Cluster, !m.current.handles(protocol.EntryBind) && (!needed || pending != nil):
		return nil, nil
	}
	m.op = state.OpBind
	return m, m.checkPending()
}

func (m *member) pendingTransaction() string {
	if m.record.Pending == nil {
		return ""
	}
	return m.record.Pending.Transaction
}
