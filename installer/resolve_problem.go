package installer

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"kpkg.dev/kpkg/installer/resolver"
	"kpkg.dev/kpkg/pkgformat"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

func related(manifest pkgformat.Manifest) bool {
	return len(manifest.Requires)+len(manifest.Recommends)+len(manifest.Conflicts) > 0
}

// pose states the problem. A package with no relations costs one list of its namespace.
func (r *resolution) pose() error {
	r.problem = resolver.Problem{Source: r, Prereleases: r.Prereleases, NoRecommends: r.NoRecommends}
	var relations, shared, versioned bool
	for _, w := range r.wishes {
		if w.installs() {
			if err := w.obeyHold(); err != nil {
				return err
			}
		}
		relations = relations || slices.ContainsFunc(r.candidates(w), related)
		versioned = versioned || slices.ContainsFunc(r.candidates(w), func(m pkgformat.Manifest) bool { return m.Kubernetes != "" })
		shared = shared || w.key.ClusterScoped() || w.key.Namespace != r.place.Namespace
	}
	var err error
	if r.found, err = r.survey(r.ctx, r.place, relations || shared); err != nil {
		return err
	}
	r.declared = r.Installer.declared(r.found, r.place)
	if relations || versioned {
		if r.problem.Kubernetes, err = r.Cluster.Version(r.ctx); err != nil {
			return err
		}
	}
	mayChange := shared
	if relations {
		if r.problem.External, err = r.externals(r.ctx, r.found, r.place.Namespace, r.declared); err != nil {
			return err
		}
		if mayChange, err = r.mayChangeCluster(r.ctx); err != nil {
			return err
		}
	}
	if !mayChange {
		r.problem.NoClusterScope = "you may not install cluster-scoped packages"
	}
	for _, summary := range r.found.summaries {
		r.addInstalled(summary, mayChange)
	}
	return nil
}

func (r *resolution) addInstalled(summary state.Summary, mayChangeCluster bool) {
	key, w := summary.Key(), r.wish(summary.Key())
	leaving := w != nil && (w.op.Removes() || w.op == state.OpAbandon && w.current == nil)
	// One that is half removed, or whose own install is being repeated, is chosen afresh.
	if !there(summary) || summary.Operation.Removes() && !leaving || summary.Revision == 0 && w != nil && w.installs() {
		return
	}
	instance := resolver.Instance{Ref: refOf(key), Home: summary.Namespace, Release: manifestOf(summary), Uses: map[string]resolver.Ref{}}
	for requirement, provider := range summary.Relations.Uses {
		instance.Uses[requirement] = refOf(provider)
	}
	switch {
	case w != nil && w.installs():
	case summary.Held:
		instance.Fixed = "it is held"
	case slices.ContainsFunc(r.wishes, func(w *wish) bool { return w.op == state.OpRollback || w.undoes != "" }):
		instance.Fixed = "going back upgrades nothing else"
	case r.pins != nil:
		instance.Fixed = "the file doesn't list it"
	case summary.Cluster && !mayChangeCluster:
		instance.Fixed = "you may not change it"
	case !local(summary.Release):
		instance.Alternatives = func() ([]pkgformat.Manifest, error) {
			builds, _, err := r.newerBuilds(r.ctx, summary.Release)
			r.offered[key] = builds
			manifests := repoindex.Manifests(builds)
			for i, manifest := range manifests {
				manifests[i] = r.options.require(key, manifest, summary.Relations)
			}
			return manifests, err
		}
	}
	r.problem.Installed = append(r.problem.Installed, instance)
	if leaving {
		r.problem.Removing = append(r.problem.Removing, instance.Ref)
	}
}

func refOf(key state.Key) resolver.Ref {
	if key.ClusterScoped() {
		key.Namespace = ""
	}
	return resolver.Ref{Namespace: key.Namespace, Name: key.Name}
}

func keyOf(ref resolver.Ref) state.Key {
	return state.Key{Namespace: cmp.Or(ref.Namespace, state.SystemNamespace), Name: ref.Name}
}

// builds lists what a new dependency can be made from.
func (r *resolution) builds(name string) ([]repoindex.Build, error) {
	if r.pins == nil {
		return r.Catalog.Builds(r.ctx, name)
	}
	return slices.DeleteFunc(slices.Clone(r.pins), func(b repoindex.Build) bool { return b.Name != name }), nil
}

// Releases implements resolver.Source.
func (r *resolution) Releases(name string) ([]pkgformat.Manifest, error) {
	builds, err := r.builds(name)
	for _, s := range r.found.summaries {
		leftDataHere := !there(s) && s.Kept > 0 && s.Key().Within(r.place.Namespace)
		if leftDataHere && s.Name == name && s.Release.Package == name {
			builds = preferMajor(builds, s.Release.Version)
		}
	}
	manifests := repoindex.Manifests(builds)
	for asked := range r.options {
		for i := 0; i < len(manifests) && asked.key.Name == name && r.wish(asked.key) == nil; i++ {
			manifests[i] = r.options.require(asked.key, manifests[i], state.Relations{})
		}
	}
	return manifests, err
}

// Providers implements resolver.Source.
func (r *resolution) Providers(capability string) ([]string, error) {
	return r.Catalog.Providers(r.ctx, capability)
}

// solve lists the candidates that are costly to list only if the others won't do.
func (r *resolution) solve() (resolver.Solution, error) {
	for {
		r.problem.Requests = nil
		for _, w := range r.wishes {
			if w.installs() {
				r.problem.Requests = append(r.problem.Requests, resolver.Request{
					Ref: refOf(w.key), Home: w.namespace, Text: cmp.Or(w.text, w.key.Name), Candidates: r.candidates(w),
				})
			}
		}
		solution, err := resolver.Solve(r.ctx, r.problem)
		i := slices.IndexFunc(r.wishes, func(w *wish) bool { return w.widen != nil })
		if err == nil || i < 0 || errors.Is(err, context.Canceled) {
			return solution, err
		}
		if builds, err := r.wishes[i].widen(); err == nil {
			r.wishes[i].builds = builds
		}
		r.wishes[i].widen = nil
	}
}
