package choose

import (
	"context"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/resolver"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/pkgformat"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// accept makes a change of one of the resolver's choices.
func (r *resolution) accept(ctx context.Context, choice resolver.Choice) (*txn.Change, error) {
	goal, err := r.goalFor(ctx, choice)
	if err != nil {
		return nil, err
	}
	if goal.Target == nil {
		i := slices.IndexFunc(goal.Builds, func(b repoindex.Build) bool { return pkgformat.Compare(b.Manifest, choice.Release) == 0 })
		if i < 0 {
			return nil, fmt.Errorf("%s %s is no longer in its repository; run the command again", choice.Release.Name, choice.Release.Version)
		}
		if best := goal.Builds[0]; i > 0 && goal.Text != "" && pkgformat.Compare(best.Manifest, choice.Release) > 0 {
			r.notices = append(r.notices, passedOver(goal, best, choice.Release))
		}
		if err := r.chooser.setTarget(ctx, goal, goal.Builds[i], r.takeOverrides(goal, choice.Release.Name)); err != nil {
			return nil, err
		}
		if goal.returnNotice != "" {
			r.notices = append(r.notices, goal.returnNotice)
		}
	}
	manifest := choice.Release
	goal.Relations = state.Relations{
		Requires: manifest.Requires, Recommends: manifest.Recommends, Suggests: manifest.Suggests, Provides: manifest.Provides, Conflicts: manifest.Conflicts,
		Uses: map[string]state.Key{},
	}
	for requirement, provider := range choice.Uses {
		goal.Relations.Uses[requirement] = keyOf(provider)
	}
	for _, name := range choice.External {
		if version, ok := r.declared[name]; ok {
			goal.Relations.Declared = collect.With(goal.Relations.Declared, name, version)
		}
		if i := slices.IndexFunc(r.problem.External, func(e resolver.External) bool { return e.Name == name }); i >= 0 && goal.Current == nil {
			r.notices = append(r.notices, fmt.Sprintf("%s needs %s, which is already there: %s", goal.Key.Name, name, r.problem.External[i].Why))
		}
	}
	return goal.Change, nil
}

// passedOver says why a goal's best candidate is not taken, or how to find out.
func passedOver(goal *Goal, best repoindex.Build, taken pkgformat.Manifest) string {
	if goal.reachable[best.Tag()] && !goal.routed[best.Tag()] {
		return fmt.Sprintf("%s %s can be reached only through other versions, so %s is taken. To go all the way: kpkg upgrade %s@%[2]s",
			best.Name, best.Version, taken.Version, goal.Key.Name)
	}
	return fmt.Sprintf("%s %s doesn't fit, so %s is taken. To see why: kpkg install %[1]s@%[2]s --name %[4]s --dry-run", best.Name, best.Version, taken.Version, goal.Key.Name)
}

// goalFor returns the command's goal for a choice, or makes that of a dependency.
func (r *resolution) goalFor(ctx context.Context, choice resolver.Choice) (*Goal, error) {
	key := keyOf(choice.Ref)
	if goal := r.goal(key); goal != nil {
		return goal, nil
	}
	inst, err := r.chooser.Store.Load(ctx, key)
	if err != nil {
		return nil, err
	}
	goal := newGoal(inst)
	if !choice.New {
		goal.Builds = r.offered[key]
		return goal, nil
	}
	goal.Reason = state.ReasonDependency
	if key.ClusterScoped() && !inst.Record.Stored() {
		goal.Namespace = choice.Home
	}
	goal.Builds, err = r.source.Builds(choice.Release.Name)
	return goal, err
}

// takeOverrides returns what was given for an instance, and marks them used.
func (r *resolution) takeOverrides(goal *Goal, pkg string) instance.Overrides {
	names := []string{goal.Key.Name}
	if r.goal(goal.Key) != nil {
		names = []string{"", goal.Key.Name}
	}
	if r.installed.Find(state.Key{Namespace: goal.Key.Namespace, Name: pkg}) == nil {
		names = append(names, pkg)
	}
	overrides := goal.Overrides
	for _, name := range names {
		overrides = overrides.Then(r.settings[name])
		delete(r.settings, name)
	}
	return overrides
}

// withProviders adds the providers that take part though the resolver doesn't
// move them: to bind or unbind, to take new values, or to finish their own change.
func (r *resolution) withProviders(ctx context.Context, changes []*txn.Change) ([]*txn.Change, error) {
	for i := 0; i < len(changes); i++ {
		keys, err := r.rules.ProvidersOf(ctx, changes[i])
		if err != nil {
			return nil, err
		}
		for _, key := range keys {
			summary := r.installed.Find(key)
			if summary == nil || slices.ContainsFunc(changes, func(c *txn.Change) bool { return c.Key == key }) {
				continue
			}
			provider, err := r.provider(ctx, changes[i], *summary)
			if err != nil {
				return nil, err
			}
			if provider != nil {
				changes = append(changes, provider)
			}
		}
	}
	return changes, r.findStrayCopies(ctx, changes)
}

func (r *resolution) findStrayCopies(ctx context.Context, changes []*txn.Change) error {
	for _, dependent := range changes {
		if dependent.Op != state.OpPurge {
			continue
		}
		for _, provider := range changes {
			if err := r.chooser.Store.FindStrayCopies(ctx, &provider.Instance, dependent.Key, dependent.Namespace); err != nil {
				return err
			}
		}
	}
	return nil
}

// provider returns the change of a dependent's provider, or nil if it has no part to play.
func (r *resolution) provider(ctx context.Context, dependent *txn.Change, summary state.Summary) (*txn.Change, error) {
	needed := slices.Contains(dependent.Relations.Providers(), summary.Key())
	edited := needed && summary.Key().Within(dependent.Namespace) && !r.settings[summary.Name].Then(r.settings[summary.Release.Package]).Empty()
	unfinished := needed && summary.Operation != "" && summary.Operation != state.OpBind
	mayFinish := unfinished && r.problem.NoClusterScope == ""
	if summary.Cluster && !edited && !mayFinish {
		return nil, nil
	}
	inst, err := r.chooser.Store.Load(ctx, summary.Key())
	if state.Unreadable(err) && !edited && dependent.Op != state.OpPurge {
		return nil, nil // a program that binds to it will still be told
	}
	if err != nil {
		return nil, err
	}
	goal, pending := newGoal(inst), inst.Record.Pending
	c := goal.Change
	reinstall := func(rel *instance.Release) (*txn.Change, error) {
		c.Relations = rel.Relations
		return c, r.chooser.setTarget(ctx, goal, rel.Build(), r.takeOverrides(goal, rel.Package))
	}
	dependentPending := dependent.Record.Pending
	cutShortTogether := pending != nil && dependentPending != nil && pending.Transaction == dependentPending.Transaction
	switch {
	case needed && cutShortTogether && c.Unfinished != nil && !pending.Operation.Removes():
		c.Target, c.Relations, c.Op, c.Restores = c.Unfinished, c.Unfinished.Relations, pending.Operation, pending.Restores
		if overrides := r.takeOverrides(goal, c.Target.Package); !overrides.Empty() {
			return c, r.chooser.setTarget(ctx, goal, c.Target.Build(), overrides)
		}
		return c, nil
	case needed && c.Current == nil && c.Unfinished != nil:
		return reinstall(c.Unfinished)
	case c.Current == nil:
		return nil, r.rules.CheckPurgeable(dependent, c)
	case edited:
		return reinstall(c.Current)
	case summary.Cluster:
		return nil, nil
	}
	// One that makes no bindings still takes part if it is needed and idle, so that its lock keeps it from being removed meanwhile.
	locksOnly := needed && pending == nil
	if !c.Current.Handles(protocol.EntryBind) && !locksOnly {
		return nil, nil
	}
	c.Op = state.OpBind
	return c, c.Admit()
}
