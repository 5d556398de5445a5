package sync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/installer/resolver"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// chooser picks versions as for an empty cluster, so that every cluster gets the same. It prefers what is pinned, and then what is installed.
type chooser struct {
	*Job
	// ctx is the command's. The resolver passes none to its source.
	ctx       context.Context
	namespace string
	present   []state.Summary
	// offered holds, by name, the builds that the resolver was shown for dependencies.
	offered map[string][]repoindex.Build
}

// choices is a version for everything.
type choices struct {
	// listed is in the order of the file's entries.
	listed       []repoindex.Build
	dependencies map[state.Key]repoindex.Build
	pins         []Pin
}

func (c *chooser) choose() (choices, error) {
	entries := c.File.entries
	candidates := make([][]repoindex.Build, len(entries))
	err := kube.Each(c.ctx, entries, func(i int, e *entry) (err error) {
		if candidates[i], err = c.candidates(e); err != nil && e.stray {
			err = e.at.Errorf("no earlier file lists %s in namespace %s, so it is taken for a new entry: %w", e.name, c.home(e), err)
		} else if err != nil {
			err = e.at.Errorf("%w", err)
		}
		return err
	})
	if err != nil {
		return choices{}, err
	}
	problem, index := resolver.Problem{Source: c}, map[resolver.Ref]int{}
	for i, e := range entries {
		request := resolver.Request{Ref: resolver.Ref{Namespace: c.home(e), Name: e.name}, Home: c.home(e), Text: e.request(), Candidates: c.manifests(candidates[i])}
		if candidates[i][0].Scope == pkgformat.ScopeCluster {
			request.Namespace, request.Home = "", cmp.Or(e.namespace, e.name)
		}
		if j, twice := index[request.Ref]; twice {
			return choices{}, e.at.Errorf("%s is listed twice; it is also at %s:%d", e.name, entries[j].at.File, entries[j].at.Line)
		}
		problem.Requests, index[request.Ref] = append(problem.Requests, request), i
	}
	solution, err := c.solve(problem)
	if err != nil {
		return choices{}, err
	}
	chosen := choices{listed: make([]repoindex.Build, len(entries)), dependencies: map[state.Key]repoindex.Build{}}
	among := func(builds []repoindex.Build, choice resolver.Choice) repoindex.Build {
		return builds[slices.IndexFunc(builds, func(b repoindex.Build) bool { return b.Tag() == choice.Release.Tag() })]
	}
	for _, choice := range solution.Choices {
		if i, listed := index[choice.Ref]; listed {
			chosen.listed[i] = among(candidates[i], choice)
			chosen.pins = append(chosen.pins, pinOf(chosen.listed[i], entries[i]))
			continue
		}
		build := among(c.offered[choice.Release.Name], choice)
		chosen.dependencies[state.Key{Namespace: cmp.Or(choice.Namespace, state.SystemNamespace), Name: choice.Name}] = build
		chosen.pins = append(chosen.pins, pinOf(build, nil))
	}
	return chosen, nil
}

// manifests has optional dependencies pinned even if recommended ones are not: a program may ask for them.
func (c *chooser) manifests(builds []repoindex.Build) []pkgformat.Manifest {
	manifests := repoindex.Manifests(builds)
	for i := 0; i < len(manifests) && c.File.noRecommends; i++ {
		manifests[i].Recommends = nil
	}
	return pkgformat.WithOptions(manifests)
}

func (c *chooser) home(e *entry) string { return cmp.Or(e.namespace, c.File.namespace, c.namespace) }

// solve leaves to each cluster the APIs that no package provides and, as a last resort, what was installed there by hand.
func (c *chooser) solve(problem resolver.Problem) (resolver.Solution, error) {
	externals := maps.Clone(c.File.provided)
	for _, request := range problem.Requests {
		for name := range request.Candidates[0].Requires {
			if providers, err := c.Providers(name); err == nil && len(providers) == 0 && pkgformat.IsAPIGroup(name) {
				externals[name] = ""
			}
		}
	}
	attempt := func() (resolver.Solution, error) {
		problem.External = nil
		for name, version := range externals {
			problem.External = append(problem.External, resolver.External{Name: name, Version: version, Why: "it is provided"})
		}
		return resolver.Solve(c.ctx, problem)
	}
	solution, err := attempt()
	if err == nil {
		return solution, nil
	}
	for _, s := range c.present {
		if s.Sync.ID == "" && s.Release.Origin.Repository == "" {
			externals[s.Release.Package] = s.Release.Version
			maps.Copy(externals, s.Relations.Provides)
		}
	}
	if solution, again := attempt(); again == nil {
		return solution, nil
	}
	return solution, errors.New(strings.ReplaceAll(err.Error(), "with --provided ", "in "+c.File.paths[0]+", under `provided`: "))
}

// pinOf takes no entry for a dependency.
func pinOf(build repoindex.Build, e *entry) Pin {
	pin := Pin{Name: build.Name, Version: build.Version, Release: build.Release, Source: build.Origin.Reference, Digest: build.Digest}
	if e != nil {
		pin.Request = e.request()
	}
	switch {
	case build.Origin.Repository == repoindex.Base:
		pin.Source, pin.Digest = repoindex.Base, ""
	case e != nil && e.spec.Kind == repoindex.SpecSource:
		pin.Source, pin.Digest = e.source, ""
	case e != nil && e.spec.Kind == repoindex.SpecFile:
		pin.Source = e.source
	}
	return pin
}

// pinsFor returns the pins that match, unless their package is being upgraded.
func (c *chooser) pinsFor(match func(Pin) bool) []Pin {
	return slices.DeleteFunc(slices.Clone(c.Lock.Pins), func(p Pin) bool { return !match(p) || c.upgrades(p.Name) })
}

func (c *chooser) upgrades(name string) bool {
	return c.Upgrade && (len(c.Only) == 0 || slices.Contains(c.Only, name))
}

func (c *chooser) candidates(e *entry) ([]repoindex.Build, error) {
	pins := c.pinsFor(func(p Pin) bool { return p.Request == e.request() })
	var builds []repoindex.Build
	var err error
	switch spec := e.spec; {
	case spec.Kind == repoindex.SpecName:
		builds, err = c.Catalog.Named(c.ctx, spec, false)
	case spec.Kind == repoindex.SpecOCI && len(pins) == 0 && registry.ValidateDigest(spec.Range) != nil:
		if builds, err = c.Catalog.BuildsAt(c.ctx, registry.Origin{Reference: spec.Location}, path.Base(spec.Location), spec.Range); err == nil {
			builds, err = repoindex.Select(spec.Location, builds, spec.Range, false)
		}
	default:
		if spec.Kind == repoindex.SpecOCI && len(pins) > 0 {
			spec.Range = pins[0].Digest
		}
		pkg, err := c.open(c.ctx, spec)
		if err != nil {
			return nil, err
		}
		return []repoindex.Build{repoindex.BuildOf(pkg)}, nil
	}
	if err != nil {
		return nil, err
	}
	return c.prefer(builds, pins, func(s state.Summary) bool { return s.Name == e.name && (s.Cluster || s.Namespace == c.home(e)) })
}

// prefer moves the pinned builds to the front or, if none is, the installed ones. A pin that can't be met is an error.
func (c *chooser) prefer(builds []repoindex.Build, pins []Pin, installed func(state.Summary) bool) ([]repoindex.Build, error) {
	var first []repoindex.Build
	var unmet error
	for _, pin := range pins {
		advice := fmt.Sprintf("To take what is there now, run `kpkg lock --upgrade %s`", pin.Name)
		switch i := slices.IndexFunc(builds, pin.isVersionOf); {
		case i < 0:
			unmet = fmt.Errorf("%s pins %s, which %s doesn't have\n%s", c.Lock.Path, pin, builds[0].Origin, advice)
		case pin.Digest != "" && pin.Digest != builds[i].Digest:
			unmet = fmt.Errorf("%s pins %s with the digest %s, and %s has %s: ask its publisher why\n%s", c.Lock.Path, pin, pin.Digest, builds[i].Origin, builds[i].Digest, advice)
		default:
			first = append(first, builds[i])
		}
	}
	if len(first) == 0 && unmet != nil {
		return nil, unmet
	}
	for _, s := range c.present {
		pin := Pin{Name: s.Release.Package, Version: s.Release.Version, Release: s.Release.Release}
		if i := slices.IndexFunc(builds, pin.isVersionOf); i >= 0 && installed(s) && len(pins) == 0 && !c.upgrades(pin.Name) {
			first = append(first, builds[i])
		}
	}
	seen := map[string]bool{}
	return slices.DeleteFunc(append(first, builds...), func(b repoindex.Build) bool {
		again := seen[b.Tag()]
		seen[b.Tag()] = true
		return again
	}), nil
}

// Releases implements resolver.Source.
func (c *chooser) Releases(name string) ([]pkgformat.Manifest, error) {
	builds, err := c.Catalog.Builds(c.ctx, name)
	if err != nil || len(builds) == 0 {
		return nil, err
	}
	pins := c.pinsFor(func(p Pin) bool { return p.Request == "" && p.Name == name })
	// What another cluster's overlay needs comes last.
	foreign := func(p Pin) int {
		if len(p.Overlays) == 0 || slices.Contains(p.Overlays, c.File.overlay()) {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(pins, func(a, b Pin) int { return foreign(a) - foreign(b) })
	c.offered[name], err = c.prefer(builds, pins, func(state.Summary) bool { return true })
	return c.manifests(c.offered[name]), err
}

// Providers implements resolver.Source. It prefers those that are pinned.
func (c *chooser) Providers(capability string) ([]string, error) {
	names, err := c.Catalog.Providers(c.ctx, capability)
	loose := func(name string) bool { return len(c.pinsFor(func(p Pin) bool { return p.Name == name })) == 0 }
	return slices.Concat(slices.DeleteFunc(slices.Clone(names), loose), slices.DeleteFunc(names, func(name string) bool { return !loose(name) })), err
}
