package choose

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"kpkg.dev/kpkg/installer/hop"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/match"
	"kpkg.dev/kpkg/installer/resolver"
	"kpkg.dev/kpkg/installer/siblings"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/pkgformat"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// Request asks for the changes that meet some goals.
type Request struct {
	Place    installed.Place
	Goals    []*Goal
	Settings instance.Settings
	// Optionals is what earlier plans for the same goals have shown.
	Optionals Optionals
	// Pins, if not nil, holds the only builds that dependencies may come from. Nothing else that is installed then moves.
	Pins []repoindex.Build
	// Amend, if set, may add to the changes that were chosen, or refuse them.
	Amend func(context.Context, []*txn.Change) error

	// waived, if set, is an instance that goes to a stop whatever ranges its dependents require.
	waived *state.Key
}

// Selection is what meets a request.
type Selection struct {
	// Changes has the goals' instances, all that they depend on, and the providers that serve them.
	Changes []*txn.Change
	Notices []string
	// Routes, if there are any, says that the changes are only the next hop. The request must be made again once they have committed.
	Routes []hop.Route
	// OneWay has a warning for each change that crosses a one-way boundary.
	OneWay map[state.Key]string
	// Installed is what the choice was based on.
	Installed installed.Set
	// UnusedSettings names, sorted, the settings that no instance has taken.
	UnusedSettings []string
}

// resolution is the work on one request. It has copies of the goals and the settings.
type resolution struct {
	chooser   Chooser
	place     installed.Place
	goals     []*Goal
	settings  instance.Settings
	optionals Optionals
	waived    *state.Key

	rules     *match.Rules
	source    *Source
	installed installed.Set
	declared  map[string]string
	problem   resolver.Problem
	// offered holds the builds that the resolver was shown for installed instances.
	offered map[state.Key][]repoindex.Build
	notices []string
}

// Resolve completes the goals with all that they depend on. It leaves the request as it is.
func (ch Chooser) Resolve(ctx context.Context, request Request) (Selection, error) {
	r := &resolution{
		chooser: ch, place: request.Place, settings: maps.Clone(request.Settings), optionals: request.Optionals, waived: request.waived,
		source: NewSource(ctx, ch.Catalog), offered: map[state.Key][]repoindex.Build{},
	}
	r.rules = &match.Rules{Store: ch.Store, NoHooks: ch.Options.NoHooks, Notify: func(text string) { r.notices = append(r.notices, text) }}
	r.source.Only, r.source.Rank, r.source.Adjust = request.Pins, r.preferKeptSeries, r.requireAsked
	for _, goal := range request.Goals {
		switch twin := r.goal(goal.Key); {
		case twin == nil:
			r.goals = append(r.goals, goal.Clone())
		case twin.Text != goal.Text:
			return Selection{}, fmt.Errorf("%s is named twice, as %s and as %s", goal.Key.Name, twin.Text, goal.Text)
		}
	}
	changes, err := r.changes(ctx)
	if err == nil && request.Amend != nil {
		err = request.Amend(ctx, changes)
	}
	if err != nil {
		return Selection{}, err
	}
	if r.chooser.looksAhead {
		return r.nextHop(ctx, request)
	}
	for _, goal := range r.goals {
		if goal.Notice != "" {
			r.notices = append(r.notices, goal.Notice)
		}
		if goal.Recovery != nil {
			r.notices = append(r.notices, "The record of "+goal.Key.Name+" is lost, and is rebuilt from its live objects. Its history is gone, and its steps are taken as done.")
		}
	}
	return Selection{
		Changes: changes, Notices: r.notices, OneWay: ch.crossings(ctx, changes), Installed: r.installed, UnusedSettings: slices.Sorted(maps.Keys(r.settings)),
	}, nil
}

func (r *resolution) goal(key state.Key) *Goal {
	if i := slices.IndexFunc(r.goals, func(goal *Goal) bool { return goal.Key == key }); i >= 0 {
		return r.goals[i]
	}
	return nil
}

// candidates lists the releases that a goal would take, best first.
func (r *resolution) candidates(goal *Goal) []pkgformat.Manifest {
	manifests := repoindex.Manifests(goal.Builds)
	if goal.Target != nil {
		manifests = []pkgformat.Manifest{goal.Target.Manifest()}
	}
	for i, manifest := range manifests {
		if goal.routed[manifest.Tag()] {
			manifest = withoutUpgradeRules(manifest)
		}
		manifest.Recommends = goal.wanted(manifest.Recommends)
		manifests[i] = r.optionals.require(goal.Key, manifest, goal.had())
	}
	return manifests
}

func (r *resolution) changes(ctx context.Context) ([]*txn.Change, error) {
	if len(r.goals) == 0 {
		return nil, nil
	}
	if err := r.buildProblem(ctx); err != nil {
		return nil, err
	}
	solution, err := r.solve(ctx)
	if err != nil {
		return nil, err
	}
	r.notices = append(r.notices, solution.Skipped...)
	r.chooser.looksAhead = r.takesRoute(solution)
	var changes []*txn.Change
	for _, choice := range solution.Choices {
		c, err := r.accept(ctx, choice)
		if err != nil {
			return nil, err
		}
		changes = append(changes, c)
	}
	for _, goal := range r.goals {
		if !goal.Installs() {
			changes = append(changes, goal.Change)
		}
	}
	leaves := func(key state.Key) bool { return r.goal(key) != nil && r.goal(key).leaves() }
	rules := siblings.Rules{Store: r.chooser.Store, Installed: r.installed, Leaves: leaves, Notify: r.rules.Notify}
	if err := rules.Settle(ctx, changes); err != nil {
		return nil, err
	}
	if err := r.meetSuggestions(changes); err != nil {
		return nil, err
	}
	changes, err = r.withProviders(ctx, changes)
	if err == nil {
		err = r.rules.Settle(changes)
	}
	for _, c := range changes {
		if c.Current != nil && c.IsShared() && r.installed.Unseen != "" {
			r.notices = append(r.notices, fmt.Sprintf("warning: you can't list what depends on %s in: %s", c.Key.Name, r.installed.Unseen))
		}
	}
	return changes, err
}
