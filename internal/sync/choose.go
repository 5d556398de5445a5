package sync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/resolver"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/internal/sync/lockfile"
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
}

// choices is a version for everything.
type choices struct {
	// listed is in the order of the file's entries.
	listed []repoindex.Build
	// candidates holds, for each of those, what it was chosen among.
	candidates   [][]repoindex.Build
	dependencies map[state.Key]repoindex.Build
	pins         []lockfile.Pin
	// solved is the resolver's answer, dependencies first, and entryAt has the index of each entry in the file.
	solved  []resolver.Choice
	entryAt map[resolver.Ref]int
	// outrunsLock says that a base package is chosen at a later release than its pin's.
	outrunsLock bool
	// passedOver has a sentence for each later series that an upgrade has left.
	passedOver []string
}

func (c *chooser) choose() (choices, error) {
	entries := c.File.entries
	candidates := make([][]repoindex.Build, len(entries))
	err := parallel.Each(c.ctx, entries, func(i int, e *entry) (err error) {
		candidates[i], err = c.entryCandidates(e)
		return err
	})
	if err != nil {
		return choices{}, err
	}
	source := c.newSource()
	problem, index := resolver.Problem{Source: source}, map[resolver.Ref]int{}
	for i, e := range entries {
		request := resolver.Request{Ref: c.refOf(e, candidates[i][0]), Home: c.home(e), Text: e.request(), Candidates: c.withOptionals(e.withHTTPSOptions(e.withoutUnwanted(repoindex.Manifests(candidates[i]))))}
		if candidates[i][0].Scope == pkgformat.ScopeCluster {
			request.Home = cmp.Or(e.namespace, e.name)
		}
		for at, candidate := range request.Candidates {
			request.Candidates[at] = withoutChosen(candidate, e.use)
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
	chosen := choices{listed: make([]repoindex.Build, len(entries)), candidates: candidates, solved: solution.Choices, entryAt: index, dependencies: map[state.Key]repoindex.Build{}}
	for _, choice := range solution.Choices {
		if i, listed := index[choice.Ref]; listed {
			chosen.listed[i], _ = choose.BuildOf(candidates[i], choice.Release) // the resolver chose among these
			if err := c.findDigest(&chosen.listed[i]); err != nil {
				return choices{}, entries[i].at.Errorf("%w", err)
			}
			c.pin(&chosen, chosen.listed[i], candidates[i], entries[i])
			continue
		}
		offered, _ := source.Builds(choice.Release.Name) // the resolver has read them
		build, _ := choose.BuildOf(offered, choice.Release)
		chosen.dependencies[state.Key{Namespace: cmp.Or(choice.Namespace, state.SystemNamespace), Name: choice.Name}] = build
		c.pin(&chosen, build, offered, nil)
	}
	return chosen, nil
}

// entryCandidates returns at least one build, or an error at the entry's line.
func (c *chooser) entryCandidates(e *entry) ([]repoindex.Build, error) {
	builds, err := c.candidates(e)
	if err == nil {
		err = e.checkWithout(builds[0].Manifest)
	}
	switch {
	case err == nil:
		return builds, nil
	case e.stray:
		return nil, e.at.Errorf("no earlier file lists %s in namespace %s, so it is taken for a new entry: %w", e.name, c.home(e), err)
	}
	return nil, e.at.Errorf("%w", err)
}

// refOf returns the resolver's name for an entry's instance.
func (c *chooser) refOf(e *entry, build repoindex.Build) resolver.Ref {
	if build.Scope == pkgformat.ScopeCluster {
		return resolver.Ref{Name: e.name}
	}
	return resolver.Ref{Namespace: c.home(e), Name: e.name}
}

// withoutChosen drops the dependencies whose providers an entry names. Nothing is brought for those, and the plan checks their versions.
func withoutChosen(manifest pkgformat.Manifest, use state.Choices) pkgformat.Manifest {
	isChosen := func(name, _ string) bool { return use[name] != "" }
	manifest.Requires, manifest.Recommends = maps.Clone(manifest.Requires), maps.Clone(manifest.Recommends)
	maps.DeleteFunc(manifest.Requires, isChosen)
	maps.DeleteFunc(manifest.Recommends, isChosen)
	return manifest
}

// findDigest fetches a chart whose index gives no digest, as a lock pins every chart by one.
func (c *chooser) findDigest(build *repoindex.Build) error {
	if build.Digest != "" {
		return nil
	}
	pkg, err := c.Catalog.Open(c.ctx, *build)
	if err == nil {
		build.Digest = pkg.Digest
	}
	return err
}

// pin adds the pin for a build that was chosen among candidates. It takes no entry for a dependency.
func (c *chooser) pin(chosen *choices, build repoindex.Build, candidates []repoindex.Build, e *entry) {
	pin := pinOf(build, e)
	// The pin of an earlier release stays, so that the lock still works for those with an earlier kpkg.
	earlier := c.pinsFor(func(p lockfile.Pin) bool { return p.Request == pin.Request && p.IsEarlierReleaseOf(build) })
	if len(earlier) > 0 && !slices.ContainsFunc(c.Lock.Pins, pin.Same) {
		pin, chosen.outrunsLock = earlier[0], true
	}
	pin.Series = pkgformat.SeriesOf(build.Manifest, repoindex.Manifests(candidates)...)
	chosen.pins = append(chosen.pins, pin)
	if c.upgrades(build.Name) {
		chosen.passedOver = collect.Union(chosen.passedOver, passedOver(build, candidates))
	}
}

// withOptionals has optional dependencies pinned even if recommended ones are not: a program may ask for them.
func (c *chooser) withOptionals(manifests []pkgformat.Manifest) []pkgformat.Manifest {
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
			if providers, err := problem.Source.Providers(name); err == nil && len(providers) == 0 && pkgformat.IsAPIGroup(name) {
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
		if s.Sync.ID == "" && s.Release.Origin.Repository == "" && s.Release.Version != "" {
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
func pinOf(build repoindex.Build, e *entry) lockfile.Pin {
	pin := lockfile.Pin{Name: build.Name, Version: build.Version, Release: build.Release, Source: build.Origin.Reference, Digest: build.Digest}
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
func (c *chooser) pinsFor(match func(lockfile.Pin) bool) []lockfile.Pin {
	var pins []lockfile.Pin
	for _, pin := range c.Lock.Pins {
		if match(pin) && !c.upgrades(pin.Name) {
			pins = append(pins, pin)
		}
	}
	return pins
}

func (c *chooser) upgrades(name string) bool {
	return c.Upgrade && (len(c.Only) == 0 || slices.Contains(c.Only, name))
}

// running returns the releases that are installed under a name, cluster-wide or in one of some namespaces.
func (c *chooser) running(name string, namespaces ...string) []state.Release {
	var releases []state.Release
	for _, s := range c.present {
		inReach := s.Cluster || slices.Contains(namespaces, s.Namespace)
		if s.Name == name && inReach && s.Release.Version != "" {
			releases = append(releases, s.Release)
		}
	}
	return releases
}

func versionsOf(releases []state.Release) []string {
	versions := make([]string, len(releases))
	for i, release := range releases {
		versions[i] = release.Version
	}
	return versions
}

// firstThose returns the pins with those that match first, each part in its order.
func firstThose(pins []lockfile.Pin, match func(lockfile.Pin) bool) []lockfile.Pin {
	misses := func(p lockfile.Pin) bool { return !match(p) }
	return slices.Concat(slices.DeleteFunc(slices.Clone(pins), misses), slices.DeleteFunc(slices.Clone(pins), match))
}

func (c *chooser) candidates(e *entry) ([]repoindex.Build, error) {
	running := c.running(e.name, c.home(e))
	request := e.request()
	isEntrys := func(p lockfile.Pin) bool { return p.Request == request }
	// Entries that are written alike can have a pin for each series that runs.
	pins := firstThose(e.withOwnPin(c.pinsFor(isEntrys)), func(p lockfile.Pin) bool { return sharesMajor(p.Version, versionsOf(running)) })
	pinned := c.pinnedVersions(isEntrys)
	if own, counts := e.ownPin(); counts {
		if len(pins) == 0 && !c.upgrades(own.Name) {
			return c.firstCandidates(e, own, running)
		}
		pinned = append(pinned, own.Version)
	}
	var builds []repoindex.Build
	var err error
	switch spec := e.spec; {
	case spec.Kind == repoindex.SpecChart && len(pins) > 0:
		// A registry lists only its newest few.
		spec.Range = "=" + pins[0].Version
		builds, err = c.Catalog.Named(c.ctx, spec, true)
	case spec.Indexed(), spec.Kind == repoindex.SpecOCI && len(pins) == 0 && registry.ValidateDigest(spec.Range) != nil:
		builds, err = c.buildsOf(spec, false)
	case spec.Kind == repoindex.SpecOCI && len(pins) > 0:
		return c.openPinned(spec, pins, running)
	default:
		pkg, err := c.open(c.ctx, spec)
		if err != nil {
			return nil, err
		}
		builds = []repoindex.Build{repoindex.BuildOf(pkg)}
		if e.local() && e.versions != "" {
			return repoindex.Select(e.source, builds, e.versions, true)
		}
		return builds, nil
	}
	if err != nil {
		return nil, err
	}
	return c.prefer(builds, pins, running, pinned)
}

// openPinned returns the build at an oci:// address for the first pin or, if another is of a running series, for that one.
func (c *chooser) openPinned(spec repoindex.Spec, pins []lockfile.Pin, running []state.Release) ([]repoindex.Build, error) {
	var builds []repoindex.Build
	for i, pin := range pins {
		if i > 0 && !sharesMajor(pin.Version, versionsOf(running)) {
			continue
		}
		spec.Range = pin.Digest
		pkg, err := c.open(c.ctx, spec)
		if err != nil {
			return nil, err
		}
		builds = append(builds, repoindex.BuildOf(pkg))
	}
	return append(inSeriesOf(builds, versionsOf(running), repoindex.Manifests(builds)), builds...)[:1], nil
}

// pinnedVersions returns the versions of the pins that match, also of those that are being upgraded.
func (c *chooser) pinnedVersions(match func(lockfile.Pin) bool) []string {
	var versions []string
	for _, pin := range c.Lock.Pins {
		if match(pin) {
			versions = append(versions, pin.Version)
		}
	}
	return versions
}

// pinnedBuild finds the build that a pin stands for.
func (c *chooser) pinnedBuild(pin lockfile.Pin, builds []repoindex.Build) (repoindex.Build, error) {
	i := slices.IndexFunc(builds, pin.IsVersionOf)
	if i < 0 {
		i = slices.IndexFunc(builds, pin.IsEarlierReleaseOf)
	}
	advice := fmt.Sprintf("To take what is there now, run `kpkg lock --upgrade %s`", pin.Name)
	if pin.Source == repoindex.Base {
		advice = "Base packages come with kpkg, so use the one that wrote the lock. " + advice
	}
	switch {
	case i < 0:
		return repoindex.Build{}, fmt.Errorf("%s pins %s, which %s doesn't have\n%s", c.Lock.Path, pin, builds[0].Origin, advice)
	case builds[i].Digest == "":
		// Opening it checks the digest that the index lacks.
		builds[i].Digest = pin.Digest
	case pin.Digest != "" && pin.Digest != builds[i].Digest:
		return repoindex.Build{}, fmt.Errorf("%s pins %s with the digest %s, and %s has %s: ask its publisher why\n%s", c.Lock.Path, pin, pin.Digest, builds[i].Origin, builds[i].Digest, advice)
	}
	return builds[i], nil
}

// prefer orders builds: the pinned ones or, if there are no pins, the running ones; then the rest of a running
// series and major version, and of one that is or was pinned; then the others. It is an error if no pin can be met.
func (c *chooser) prefer(builds []repoindex.Build, pins []lockfile.Pin, running []state.Release, pinned []string) ([]repoindex.Build, error) {
	var first []repoindex.Build
	var unmet error
	for _, pin := range pins {
		if build, err := c.pinnedBuild(pin, builds); err != nil {
			unmet = err
		} else {
			first = append(first, build)
		}
	}
	if len(first) == 0 && unmet != nil {
		return nil, unmet
	}
	known := repoindex.Manifests(builds)
	if len(first) > 1 {
		// Of the pins of one major version, that of the running series comes first.
		sameMajor := slices.DeleteFunc(slices.Clone(first), func(b repoindex.Build) bool { return !sharesMajor(b.Version, []string{first[0].Version}) })
		first = slices.Concat(inSeriesOf(sameMajor, versionsOf(running), known), first)
	}
	for _, release := range running {
		pin := lockfile.Pin{Name: release.Package, Version: release.Version, Release: release.Release, Source: release.Origin.Repository}
		if build, err := c.pinnedBuild(pin, builds); err == nil && len(pins) == 0 && !c.upgrades(pin.Name) {
			first = append(first, build)
		}
	}
	first = slices.Concat(first, nearest(builds, versionsOf(running), known), nearest(builds, pinned, known))
	seen := map[string]bool{}
	return slices.DeleteFunc(append(first, builds...), func(b repoindex.Build) bool {
		again := seen[b.Tag()]
		seen[b.Tag()] = true
		return again
	}), nil
}

// newSource offers the resolver the catalog, with what is pinned or running first.
func (c *chooser) newSource() *choose.Source {
	source := choose.NewSource(c.ctx, c.Catalog)
	source.Rank, source.Adjust = c.rankDependency, c.withOptionals
	source.Preferred = func(name string) bool { return len(c.pinsFor(func(p lockfile.Pin) bool { return p.Name == name })) > 0 }
	return source
}

func (c *chooser) rankDependency(name string, builds []repoindex.Build) ([]repoindex.Build, error) {
	isDependency := func(p lockfile.Pin) bool { return p.Request == "" && p.Name == name }
	// What another cluster's overlay needs comes last.
	pins := firstThose(c.pinsFor(isDependency), func(p lockfile.Pin) bool {
		return len(p.Overlays) == 0 || slices.Contains(p.Overlays, c.File.overlay())
	})
	var homes []string
	for _, e := range c.File.entries {
		// The dependencies of a cluster-scoped instance are by default in a namespace of its name.
		homes = append(homes, c.home(e), e.name)
	}
	return c.prefer(builds, pins, c.running(name, homes...), c.pinnedVersions(isDependency))
}
