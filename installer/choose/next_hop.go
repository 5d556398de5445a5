package choose

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"kpkg.dev/kpkg/installer/hop"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/resolver"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// nextHop selects the first transaction of a request that needs several. The resolution has settled where they end.
func (r *resolution) nextHop(ctx context.Context, request Request) (Selection, error) {
	routes, err := r.chooseRoutes(ctx)
	if err != nil {
		return Selection{}, err
	}
	// next holds each goal as it would take part in this transaction.
	next := map[state.Key]*Goal{}
	for _, original := range request.Goals {
		if target := r.goal(original.Key).Target; target != nil {
			goal := original.Clone()
			goal.Builds, goal.widen = []repoindex.Build{target.Build()}, nil
			next[goal.Key] = goal
		}
	}
	var shown []hop.Route
	for _, rt := range routes {
		described, first, err := r.describe(ctx, rt)
		if err != nil {
			return Selection{}, err
		}
		shown = append(shown, described)
		goal := next[rt.goal.Key]
		goal.Builds, goal.Opened, goal.stop = rt.stops[:1], first.Opened(), &first.Input
	}
	lead, solution, err := r.chooseLead(ctx, routes, next)
	if err != nil {
		return Selection{}, err
	}

	request.Goals, request.Settings = nil, maps.Clone(request.Settings)
	if lead.waives {
		request.waived = &lead.goal.Key
	}
	for _, choice := range solution.Choices {
		if goal := next[keyOf(choice.Ref)]; goal != nil && (choice.New || choice.Changed) {
			request.Goals = append(request.Goals, goal)
			delete(next, goal.Key)
		}
	}
	for _, waiting := range next {
		delete(request.Settings, waiting.Key.Name)
		delete(request.Settings, waiting.Builds[0].Name)
	}
	chooser := r.chooser
	chooser.looksAhead = false
	selection, err := chooser.Resolve(ctx, request)
	selection.Routes, selection.UnusedSettings = shown, r.settingsNeverUsed()
	return selection, err
}

// chooseLead returns the first route that can make its next hop now, and what must move with it.
func (r *resolution) chooseLead(ctx context.Context, routes []*route, next map[state.Key]*Goal) (*route, resolver.Solution, error) {
	moves := map[state.Key][]pkgformat.Manifest{}
	for key, goal := range next {
		moves[key] = repoindex.Manifests(goal.Builds)
	}
	var first error
	for _, rt := range routes {
		solution, err := r.solveAt(ctx, rt, rt.stops[0].Manifest, moves)
		if err == nil {
			return rt, solution, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, resolver.Solution{}, first
}

// settingsNeverUsed is for a resolution that is not planned, and so can't know which optional dependencies will be asked for.
func (r *resolution) settingsNeverUsed() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.settings)), func(name string) bool {
		return slices.ContainsFunc(r.goals, func(goal *Goal) bool { return goal.Target != nil && goal.Target.Manifest().Options()[name] != "" })
	})
}

// describe opens every stop of a route and checks its values, so that no hop begins unless all can follow. It returns the first stop's release too.
func (r *resolution) describe(ctx context.Context, rt *route) (_ hop.Route, first *instance.Release, _ error) {
	goal := rt.goal
	described := hop.Route{Name: goal.Key.Name, Namespace: goal.Namespace, From: rt.from.FullVersion()}
	at := rt.from.Manifest()
	add := func(build repoindex.Build, postponed []string) {
		boundary, _ := r.chooser.boundaryBetween(ctx, at, build)
		described.Hops = append(described.Hops, hop.Hop{To: build.FullVersion(), OneWay: boundary, Postponed: postponed, Release: build.Manifest})
		at = build.Manifest
	}
	for _, stop := range rt.stops {
		rel, postponed, err := r.chooser.releaseForStop(ctx, goal, stop)
		if err != nil {
			return described, nil, fmt.Errorf("on its way to %s, %s must pass through %s: %w\nGo to %[3]s by itself first, with the values that it needs. Nothing was changed",
				goal.Target.Version, goal.Key.Name, stop.Version, err)
		}
		first = cmp.Or(first, rel)
		add(stop, postponed)
		if rt.waives {
			described.Warnings = append(described.Warnings, r.strainedDependents(goal.Key, stop.Manifest)...)
		}
	}
	add(goal.Target.Build(), nil)
	return described, first, nil
}

// strainedDependents has a warning for each installed instance that requires another version of a provider than a stop's.
func (r *resolution) strainedDependents(provider state.Key, stop pkgformat.Manifest) (warnings []string) {
	for _, dependent := range r.problem.Installed {
		for _, name := range slices.Sorted(maps.Keys(dependent.Release.Requires)) {
			wanted := dependent.Release.Requires[name]
			if dependent.Uses[name] == refOf(provider) && !pkgformat.InRange(cmp.Or(stop.Provides[name], stop.Version), wanted) {
				warnings = append(warnings, fmt.Sprintf("%s requires %s %s, and may not work while %s is at %s", dependent.Name, name, wanted, provider.Name, stop.Version))
			}
		}
	}
	return warnings
}

// releaseForStop gives a stop those of the target's values that it can take, and names the others.
// The command's new patches wait for the target, whose objects they were written for.
func (ch Chooser) releaseForStop(ctx context.Context, goal *Goal, stop repoindex.Build) (_ *instance.Release, postponed []string, _ error) {
	pkg, err := ch.open(ctx, goal, stop)
	if err != nil {
		return nil, nil, err
	}
	schema, err := pkgvalues.ParseSchema(pkg.Schema)
	if err != nil {
		return nil, nil, err
	}
	input, target := goal.start, goal.Target
	input.Values, postponed, err = schema.ForStop(input.Values, target.Input.Values, target.Schema)
	if err != nil {
		return nil, nil, err
	}
	// What the target calls a secret is one at the stop too.
	_, secrets, err := target.Schema.SplitSecrets(target.Input.Values, nil, func(string) bool { return false })
	if err != nil {
		return nil, nil, err
	}
	input.Integers, input.Secret = target.Input.Integers, collect.Union(slices.Clone(input.Secret), schema.Mark(input.Values, secrets))
	rel, err := instance.NewRelease(pkg, input, instance.Overrides{Unpatch: goal.unpatched}, ch.Store.Redactor)
	return rel, postponed, err
}

// valuesBeforeRoute returns the input that overrides apply to: the installed one, unless that is of a stop which the same
// command has made on its way to the package. The stop's values are then already edited, and lack what it doesn't know.
func (ch Chooser) valuesBeforeRoute(ctx context.Context, goal *Goal, pkg *registry.Package, overrides instance.Overrides) (state.Input, error) {
	input := goal.Active().Input
	if goal.Current == nil || !goal.MayHop || overrides.Whole || pkgformat.CompareVersions(pkg.Version, goal.Current.Version) <= 0 {
		return input, nil
	}
	later := goal.Current.Version
	for _, revision := range slices.Backward(goal.Record.Revisions) {
		version := revision.Release.Version
		if revision.Release.Package != pkg.Name || pkgformat.CompareVersions(version, later) > 0 {
			break
		}
		later = version
		if version == goal.Current.Version || pkg.UpgradesFrom(version) {
			continue
		}
		start, err := ch.Store.Records.Input(ctx, goal.Record, &revision)
		if err != nil {
			return input, err
		}
		target, err := instance.NewRelease(pkg, start, overrides, ch.Store.Redactor)
		if err != nil {
			continue // no route began here
		}
		atStop, _, err := goal.Current.Schema.ForStop(start.Values, target.Input.Values, target.Schema)
		if err == nil && object.SameJSON(atStop, goal.Current.Input.Values) {
			input.Values, input.Integers, input.Secret = start.Values, start.Integers, collect.Union(slices.Clone(input.Secret), start.Secret)
		}
	}
	return input, nil
}
