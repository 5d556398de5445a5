package choose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"kpkg.dev/kpkg/installer/hop"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/resolver"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// A route has no state of its own. A command resolves its goals as if each could be reached at once, which checks the
// end of the route, and then selects only the next hop. Once that has committed, the same command starts from there.

// route is how a goal gets to its target.
type route struct {
	goal  *Goal
	from  *instance.Release
	stops []repoindex.Build
	// waives says that the stops are outside a range that a dependent requires, and that no others are inside.
	waives bool
}

// findRoutes works out which of a goal's candidates can be reached through other releases, if any can't be reached at once.
func (ch Chooser) findRoutes(ctx context.Context, goal *Goal) (err error) {
	if goal.Target != nil || goal.ReplacesData {
		return nil
	}
	from := DataRelease(goal.Change, goal.Builds[0].Name)
	isIndirect := func(b repoindex.Build) bool { return !b.UpgradesFrom(from.Version) }
	if from == nil || !slices.ContainsFunc(goal.Builds, isIndirect) {
		return nil
	}
	goal.widenOnce()
	goal.waypoints, err = ch.listWaypoints(ctx, goal, from)
	if err != nil {
		return fmt.Errorf("looking for the releases that %s must pass through: %w", goal.Key.Name, err)
	}
	goal.reachable, goal.routed = map[string]bool{}, map[string]bool{}
	// An install is content with any version in its range, so after such a stop it would go no further.
	endsEarly := func(stop repoindex.Build) bool {
		_, isCandidate := BuildOf(goal.Builds, stop.Manifest)
		return goal.Named && isCandidate
	}
	var missing error
	for _, build := range goal.Builds {
		if !isIndirect(build) {
			continue
		}
		stops, err := stopsAmong(goal.waypoints, from, build.Manifest)
		if err != nil && missing == nil {
			missing = fmt.Errorf("%s can't go from %s to %s: %w at %s\nPublish or install such a release first; `kpkg info %s` lists what there is. Nothing was changed",
				goal.Key.Name, from.Version, build.Version, err, waypointOrigin(goal, from), build.Name)
		}
		goal.reachable[build.Tag()] = err == nil
		goal.routed[build.Tag()] = err == nil && goal.MayHop && !slices.ContainsFunc(stops, endsEarly)
	}
	usable := slices.DeleteFunc(slices.Clone(goal.Builds), func(b repoindex.Build) bool { return isIndirect(b) && !goal.routed[b.Tag()] })
	if len(usable) == 0 {
		return missing
	}
	if goal.Current == nil {
		goal.Builds = usable // the resolver knows nothing of a removed instance's version
	}
	return nil
}

// waypointOrigin returns where a goal's stops come from: where its target does or, if that is a file, where the instance did.
func waypointOrigin(goal *Goal, from *instance.Release) registry.Origin {
	if origin := goal.Builds[0].Origin; !origin.Local() {
		return origin
	}
	return from.Origin
}

// listWaypoints returns the releases that could be stops, best first. It asks for each range
// that an upgrade needs by itself, since a registry gives only its newest few in a range.
func (ch Chooser) listWaypoints(ctx context.Context, goal *Goal, from *instance.Release) ([]repoindex.Build, error) {
	var waypoints []repoindex.Build
	origin, asked := waypointOrigin(goal, from), map[string]bool{}
	for queue := slices.Clone(goal.Builds); len(queue) > 0 && !origin.Local(); queue = queue[1:] {
		for _, needed := range hop.Needs(from.Version, queue[0].Manifest) {
			if asked[needed] {
				continue
			}
			asked[needed] = true
			builds, err := ch.buildsAt(ctx, origin, from.Package, needed)
			if err != nil && !errors.Is(err, registry.ErrNoVersion) {
				return nil, err
			}
			waypoints, queue = append(waypoints, builds...), append(queue, builds...)
		}
	}
	slices.SortFunc(waypoints, func(a, b repoindex.Build) int { return pkgformat.Compare(b.Manifest, a.Manifest) })
	waypoints = slices.CompactFunc(waypoints, func(a, b repoindex.Build) bool { return a.Tag() == b.Tag() })
	// A hop that was cut short is finished, even if a newer release could now take its place.
	if unfinished := goal.Unfinished; unfinished != nil && unfinished.Package == from.Package {
		waypoints = slices.Insert(waypoints, 0, unfinished.Build())
	}
	return waypoints, nil
}

func stopsAmong(waypoints []repoindex.Build, from *instance.Release, target pkgformat.Manifest) ([]repoindex.Build, error) {
	indexes, err := hop.Stops(from.Version, target, repoindex.Manifests(waypoints))
	stops := make([]repoindex.Build, len(indexes))
	for i, index := range indexes {
		stops[i] = waypoints[index]
	}
	return stops, err
}

// withoutUpgradeRules returns a manifest that the resolver lets any version go to.
func withoutUpgradeRules(m pkgformat.Manifest) pkgformat.Manifest {
	m.UpgradeFrom, m.UpgradeThrough = "", nil
	return m
}

// takesRoute reports whether a solution has a release that a goal can reach only through others.
func (r *resolution) takesRoute(solution resolver.Solution) bool {
	return slices.ContainsFunc(solution.Choices, func(choice resolver.Choice) bool {
		goal := r.goal(keyOf(choice.Ref))
		return goal != nil && goal.routed[choice.Release.Tag()]
	})
}

// chooseRoutes finds the stops of each goal that needs any. The goals have their targets.
func (r *resolution) chooseRoutes(ctx context.Context) ([]*route, error) {
	var routes []*route
	// While one instance is at a stop, another may have to be anywhere on its own way.
	moves := r.targets()
	for _, goal := range r.goals {
		if goal.Target != nil && goal.routed[goal.Target.Manifest().Tag()] {
			routes = append(routes, &route{goal: goal, from: DataRelease(goal.Change, goal.Target.Package)})
			moves[goal.Key] = slices.Concat(repoindex.Manifests(goal.waypoints), moves[goal.Key])
		}
	}
	for _, rt := range routes {
		err := r.chooseStops(ctx, rt, moves)
		if err != nil && ctx.Err() == nil {
			rt.waives = true
			err = r.chooseStops(ctx, rt, moves)
		}
		if err != nil {
			return nil, err
		}
	}
	return routes, nil
}

// targets returns, for each goal that installs, the release that it ends at.
func (r *resolution) targets() map[state.Key][]pkgformat.Manifest {
	targets := map[state.Key][]pkgformat.Manifest{}
	for _, goal := range r.goals {
		if goal.Target != nil {
			targets[goal.Key] = []pkgformat.Manifest{goal.Target.Manifest()}
		}
	}
	return targets
}

// chooseStops gives a route the best stops that each fit the cluster.
func (r *resolution) chooseStops(ctx context.Context, rt *route, moves map[state.Key][]pkgformat.Manifest) error {
	waypoints := slices.Clone(rt.goal.waypoints)
	var firstMisfit error
	for {
		stops, err := stopsAmong(waypoints, rt.from, rt.goal.Target.Manifest())
		if err != nil {
			return cmp.Or(firstMisfit, err)
		}
		misfit := slices.IndexFunc(stops, func(stop repoindex.Build) bool {
			_, err = r.solveAt(ctx, rt, stop.Manifest, moves)
			return err != nil
		})
		if misfit < 0 {
			rt.stops = stops
			return nil
		}
		firstMisfit = cmp.Or(firstMisfit, err)
		waypoints = slices.DeleteFunc(waypoints, func(b repoindex.Build) bool { return b.Tag() == stops[misfit].Tag() })
	}
}

// solveAt solves for the moment when a route is at one of its stops. The command's other goals wait, unless the stop needs one of their moves.
func (r *resolution) solveAt(ctx context.Context, rt *route, stop pkgformat.Manifest, moves map[state.Key][]pkgformat.Manifest) (resolver.Solution, error) {
	problem := r.problem
	problem.Requests, problem.Removing = nil, nil
	if rt.waives {
		problem.Installed = waiveRanges(problem.Installed, rt.goal.Key)
	}
	for _, goal := range r.goals {
		request := resolver.Request{Ref: refOf(goal.Key), Home: goal.Namespace, Text: goal.Key.Name}
		options := moves[goal.Key]
		i := slices.IndexFunc(problem.Installed, func(installed resolver.Instance) bool { return installed.Ref == request.Ref })
		switch {
		case goal == rt.goal:
			request.Text, options = goal.Key.Name+"@"+stop.Version, []pkgformat.Manifest{stop}
		case len(options) == 0, i < 0 && !requires(stop, options[0]):
			continue
		case i >= 0:
			request.Candidates = []pkgformat.Manifest{problem.Installed[i].Release}
		}
		for _, option := range options {
			request.Candidates = append(request.Candidates, r.optionals.require(goal.Key, withoutUpgradeRules(option), goal.had()))
		}
		problem.Requests = append(problem.Requests, request)
	}
	solution, err := resolver.Solve(ctx, problem)
	if err != nil {
		err = fmt.Errorf("on its way to %s, %s must pass through %s, which doesn't fit; %w", rt.goal.Target.Version, rt.goal.Key.Name, stop.Version, err)
	}
	return solution, err
}

func requires(dependent, provider pkgformat.Manifest) bool {
	for name := range dependent.Requires {
		if name == provider.Name || provider.Provides[name] != "" {
			return true
		}
	}
	return false
}

// waiveRanges returns the instances with no range on what they require of a provider.
func waiveRanges(instances []resolver.Instance, provider state.Key) []resolver.Instance {
	instances = slices.Clone(instances)
	for i, dependent := range instances {
		instances[i].Release.Requires = maps.Clone(dependent.Release.Requires)
		for name := range dependent.Release.Requires {
			if dependent.Uses[name] == refOf(provider) {
				instances[i].Release.Requires[name] = "*"
			}
		}
	}
	return instances
}
