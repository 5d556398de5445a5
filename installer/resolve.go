package installer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"kpkg.dev/kpkg/installer/resolver"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// wish is what a command wants of one instance: a target or an operation that
// is already settled, or else one of several builds.
type wish struct {
	*member
	// text is how the user named it.
	text string
	// builds lists the candidates, best first. opened is the package of one, if it is at hand.
	builds []repoindex.Build
	opened *registry.Package
	// widen, if set, gives more candidates, which are costly to list.
	widen     func() ([]repoindex.Build, error)
	overrides Overrides
	// returning marks a removed dependency, which takes back its values with its data.
	returning bool
	notice    string
}

// installs reports whether the wish leads to a new revision.
func (w *wish) installs() bool { return w.target != nil || len(w.builds) > 0 }

// resolution turns a command's wishes into a transaction's members.
type resolution struct {
	*Installer
	// ctx is the command's. The resolver, which does no I/O of its own, passes none to its source.
	ctx      context.Context
	place    Place
	wishes   []*wish
	settings Settings
	options  options
	// pins, if not nil, holds the only builds that dependencies may come from, and leaves all else as it is.
	pins     []repoindex.Build
	found    survey
	declared map[string]string
	problem  resolver.Problem
	// offered holds the builds that the resolver was shown, for installed instances.
	offered map[state.Key][]repoindex.Build
	notices []string
}

// resolve completes the wishes with all that they depend on, and plans them.
func (in *Installer) resolve(ctx context.Context, place Place, wishes []*wish, settings Settings) (*Plan, error) {
	return resolution{Installer: in, ctx: ctx, place: place, settings: settings, options: options{}}.settle(wishes)
}

// settle plans until the optional dependencies are known. It adds to the options.
func (blank resolution) settle(wishes []*wish) (*Plan, error) {
	for {
		r := blank
		r.settings, r.offered = maps.Clone(blank.settings), map[state.Key][]repoindex.Build{}
		if p, err := r.attempt(wishes); !r.options.learn(p, err) {
			return p, err
		}
	}
}

// attempt plans with the optional dependencies that are known so far. It works on copies of the wishes.
func (r *resolution) attempt(wishes []*wish) (*Plan, error) {
	for _, w := range wishes {
		w = new(*w)
		w.member, w.builds = new(*w.member), slices.Clone(w.builds)
		if twin := r.wish(w.key); twin != nil && twin.text != w.text {
			return nil, fmt.Errorf("%s is named twice, as %s and as %s", w.key.Name, twin.text, w.text)
		} else if twin == nil {
			r.wishes = append(r.wishes, w)
		}
	}
	members, err := r.members()
	if err != nil {
		return nil, r.secrets.error(err)
	}
	for _, w := range r.wishes {
		if w.notice != "" {
			r.notices = append(r.notices, w.notice)
		}
	}
	p, err := r.plan(r.ctx, members, r.notices...)
	if err != nil {
		return nil, err
	}
	// Only now is it known that no optional dependency will take them.
	if unused := slices.Sorted(maps.Keys(r.settings)); len(unused) > 0 {
		return nil, fmt.Errorf("values are given for %s, which is neither named nor a dependency here\nWrite them as --set NAME:key=value, with a name from the plan", unused[0])
	}
	p.Notices = append(p.Notices, r.found.outdated(p)...)
	return p, nil
}

func (r *resolution) wish(key state.Key) *wish {
	if i := slices.IndexFunc(r.wishes, func(w *wish) bool { return w.key == key }); i >= 0 {
		return r.wishes[i]
	}
	return nil
}

// candidates lists the releases that a wish would take, best first.
func (r *resolution) candidates(w *wish) []pkgformat.Manifest {
	manifests := repoindex.Manifests(w.builds)
	if w.target != nil {
		manifests = []pkgformat.Manifest{w.target.manifest()}
	}
	for i, manifest := range manifests {
		manifests[i] = r.options.require(w.key, manifest, w.had())
	}
	return manifests
}

func (r *resolution) members() ([]*member, error) {
	if len(r.wishes) == 0 {
		return nil, nil
	}
	if err := r.pose(); err != nil {
		return nil, err
	}
	solution, err := r.solve()
	if err != nil {
		return nil, err
	}
	r.notices = append(r.notices, solution.Skipped...)
	var members []*member
	for _, choice := range solution.Choices {
		m, err := r.accept(choice)
		if err != nil {
			return nil, err
		}
		members = append(members, m)
	}
	for _, w := range r.wishes {
		if !w.installs() {
			members = append(members, w.member)
		}
	}
	if members, err = r.withProviders(members); err != nil {
		return nil, err
	}
	for _, m := range members {
		if m.key.ClusterScoped() && m.current != nil && r.found.blind != "" {
			r.notices = append(r.notices, fmt.Sprintf("warning: you can't list what depends on %s in: %s", m.key.Name, r.found.blind))
		}
	}
	return members, nil
}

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
