package choose

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"kpkg.dev/kpkg/installer/external"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/match"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/resolver"
	"kpkg.dev/kpkg/pkgformat"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

func related(manifest pkgformat.Manifest) bool {
	return len(manifest.Requires)+len(manifest.Recommends)+len(manifest.Conflicts) > 0
}

// buildProblem states the resolver's problem. For a package with no relations that costs one list of its namespace.
func (r *resolution) buildProblem(ctx context.Context) (err error) {
	ch := r.chooser
	r.problem = resolver.Problem{Source: r.source, Prereleases: ch.Options.Prereleases, NoRecommends: ch.Options.NoRecommends}
	var hasRelations, leavesNamespace, needsVersion bool
	var wishes []match.Wish
	for _, goal := range r.goals {
		if goal.Installs() {
			if err := goal.obeyHold(); err != nil {
				return err
			}
			if err := ch.findRoutes(ctx, goal); err != nil {
				return err
			}
		}
		wishes = append(wishes, r.wishOf(goal))
		releases := slices.Concat(r.candidates(goal), repoindex.Manifests(goal.waypoints))
		hasRelations = hasRelations || slices.ContainsFunc(releases, related)
		needsVersion = needsVersion || slices.ContainsFunc(releases, func(m pkgformat.Manifest) bool { return m.Kubernetes != "" })
		leavesNamespace = leavesNamespace || goal.Key.ClusterScoped() || goal.Key.Namespace != r.place.Namespace
	}
	r.installed, err = r.rules.List(ctx, r.place, hasRelations || leavesNamespace, wishes)
	if err != nil {
		return err
	}
	r.declared = external.Declared(r.installed, r.place, ch.Options.Provided)
	if hasRelations || needsVersion {
		r.problem.Kubernetes, err = ch.Store.Cluster.Version(ctx)
	}
	finder := external.Finder{Cluster: ch.Store.Cluster, Catalog: ch.Catalog, AssumeIngress: ch.Options.DiffOnly}
	if hasRelations && err == nil {
		r.problem.External, err = finder.List(ctx, r.installed, r.place.Namespace, r.declared)
	}
	if hasRelations && err == nil {
		err = r.addHelmReleases(ctx)
	}
	if hasRelations && err == nil {
		wanted, _ := r.unmetRequirements()
		r.problem.External, err = finder.WithCloudAddons(ctx, r.problem.External, wanted)
	}
	mayChangeCluster := leavesNamespace
	if hasRelations && err == nil {
		mayChangeCluster, err = ch.mayChangeCluster(ctx)
	}
	if err != nil {
		return err
	}
	if !mayChangeCluster {
		r.problem.NoClusterScope = "you may not install cluster-scoped packages"
	}
	for _, summary := range r.installed.Summaries {
		r.addInstalled(ctx, summary, mayChangeCluster)
	}
	if r.waived != nil {
		r.problem.Installed = waiveRanges(r.problem.Installed, *r.waived)
	}
	return nil
}

func (r *resolution) addInstalled(ctx context.Context, summary state.Summary, mayChangeCluster bool) {
	key, goal := summary.Key(), r.goal(summary.Key())
	leaving, installs := goal != nil && goal.leaves(), goal != nil && goal.Installs()
	// One that is half removed, or whose first install is being repeated, is chosen afresh.
	halfRemoved := summary.Operation.Removes() && !leaving
	installsAgain := summary.Revision == 0 && installs
	if !installed.IsPresent(summary) || halfRemoved || installsAgain {
		return
	}
	entry := resolver.Instance{Ref: refOf(key), Home: summary.Namespace, Release: installed.ManifestOf(summary), Uses: refsOf(summary.Relations.Uses)}
	switch {
	case installs:
	case summary.Held:
		entry.Fixed = "it is held"
	case slices.ContainsFunc(r.goals, func(goal *Goal) bool { return goal.Op == state.OpRollback || goal.Undoes != "" }):
		entry.Fixed = "going back upgrades nothing else"
	case r.source.Only != nil:
		entry.Fixed = "the file doesn't list it"
	case summary.Cluster && !mayChangeCluster:
		entry.Fixed = "you may not change it"
	case !instance.IsLocal(summary.Release):
		entry.Alternatives = func() ([]pkgformat.Manifest, error) {
			// The resolver keeps to the series, and names a release beyond it that would have done.
			newer, err := r.chooser.NewerBuilds(ctx, summary.Release)
			r.offered[key] = newer.All()
			manifests := repoindex.Manifests(r.offered[key])
			for i, manifest := range manifests {
				manifests[i] = r.optionals.require(key, manifest, summary.Relations)
			}
			return manifests, err
		}
	}
	r.problem.Installed = append(r.problem.Installed, entry)
	if leaving {
		r.problem.Removing = append(r.problem.Removing, entry.Ref)
	}
}

func refOf(key state.Key) resolver.Ref {
	if key.ClusterScoped() {
		key.Namespace = ""
	}
	return resolver.Ref{Namespace: key.Namespace, Name: key.Name}
}

func refsOf(keys map[string]state.Key) map[string]resolver.Ref {
	refs := map[string]resolver.Ref{}
	for name, key := range keys {
		refs[name] = refOf(key)
	}
	return refs
}

// wishOf foresees the choices of providers that setTarget will give a goal.
func (r *resolution) wishOf(goal *Goal) match.Wish {
	if !goal.Installs() {
		return match.Wish{Change: goal.Change}
	}
	release := r.candidates(goal)[0]
	overrides := goal.Overrides.Then(r.settings[""]).Then(r.settings[goal.Key.Name]).Then(r.settings[release.Name])
	var stored state.Input
	switch {
	case goal.Target != nil:
		stored, overrides = goal.Target.Input, instance.Overrides{}
	case goal.stop != nil:
		stored, overrides = *goal.stop, instance.Overrides{}
	case goal.Input != nil:
		stored = *goal.Input
	case keepsValues(goal.Change):
		stored = goal.Active().Input
	case returns(goal.Change, release.Name):
		stored = goal.LastRun.Input
	}
	chosen := overrides.UseOver(stored.Use).Keys(goal.Namespace)
	return match.Wish{Change: goal.Change, Release: release, Chosen: chosen, Serves: len(stored.Serves)+len(overrides.Serve) > 0}
}

func keyOf(ref resolver.Ref) state.Key {
	return state.Key{Namespace: cmp.Or(ref.Namespace, state.SystemNamespace), Name: ref.Name}
}

// solve lists the candidates that are costly to list only if the others won't do.
func (r *resolution) solve(ctx context.Context) (resolver.Solution, error) {
	for {
		r.problem.Requests = nil
		for _, goal := range r.goals {
			if goal.Installs() {
				r.problem.Requests = append(r.problem.Requests, resolver.Request{
					Ref: refOf(goal.Key), Home: goal.Namespace, Text: cmp.Or(goal.Text, goal.Key.Name), Candidates: r.candidates(goal),
					Chosen: refsOf(r.wishOf(goal).Chosen),
				})
			}
		}
		solution, err := resolver.Solve(ctx, r.problem)
		i := slices.IndexFunc(r.goals, func(goal *Goal) bool { return goal.widen != nil })
		if err == nil || i < 0 || errors.Is(err, context.Canceled) {
			return solution, err
		}
		r.goals[i].widenOnce()
	}
}

// mayChangeCluster reports whether the user can keep the records of cluster-scoped instances.
func (ch Chooser) mayChangeCluster(ctx context.Context) (bool, error) {
	if ch.Options.DiffOnly {
		return true, nil
	}
	missing, err := ch.Access.MissingPermissions(ctx, object.Secrets.Permissions(state.SystemNamespace, "get", "create", "update"))
	return len(missing) == 0, err
}

// preferKeptSeries ranks a new dependency's builds: if it has left data here, those of the same series come first.
func (r *resolution) preferKeptSeries(name string, builds []repoindex.Build) ([]repoindex.Build, error) {
	for _, s := range r.installed.Summaries {
		leftDataHere := !installed.IsPresent(s) && s.Kept > 0 && s.Key().Within(r.place.Namespace)
		if leftDataHere && s.Name == name && s.Release.Package == name {
			builds = preferSeries(builds, installed.ManifestOf(s))
		}
	}
	return builds, nil
}

// requireAsked has a new dependency require the optional ones that its own program has asked for.
func (r *resolution) requireAsked(manifests []pkgformat.Manifest) []pkgformat.Manifest {
	for optional := range r.optionals {
		for i, manifest := range manifests {
			if optional.Instance.Name == manifest.Name && r.goal(optional.Instance) == nil {
				manifests[i] = r.optionals.require(optional.Instance, manifest, state.Relations{})
			}
		}
	}
	return manifests
}
