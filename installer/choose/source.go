package choose

import (
	"context"
	"slices"

	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/resolver"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/pkgformat"
	repoindex "kpkg.dev/kpkg/repo-index"
)

// Source offers a catalog's builds to the resolver, and finds the build of a release that it has chosen.
// The resolver does no I/O of its own and passes no context, so a Source holds that of its command.
type Source struct {
	ctx     context.Context
	catalog Catalog
	offered map[string][]repoindex.Build

	// Rank, if set, filters and orders a package's builds.
	Rank func(name string, builds []repoindex.Build) ([]repoindex.Build, error)
	// Adjust, if set, changes what the resolver is told of a package's releases.
	Adjust func([]pkgformat.Manifest) []pkgformat.Manifest
	// Preferred, if set, picks the providers of a capability that come first.
	Preferred func(name string) bool
	// Only, if not nil, holds all the builds that there are.
	Only []repoindex.Build
}

// NewSource returns a source of all that a catalog has.
func NewSource(ctx context.Context, catalog Catalog) *Source {
	return &Source{ctx: ctx, catalog: catalog, offered: map[string][]repoindex.Build{}}
}

// Builds returns a package's builds, best first.
func (s *Source) Builds(name string) (builds []repoindex.Build, err error) {
	if known, ok := s.offered[name]; ok {
		return known, nil
	}
	if s.Only != nil {
		builds = slices.DeleteFunc(slices.Clone(s.Only), func(b repoindex.Build) bool { return b.Name != name })
	} else {
		builds, err = s.catalog.Builds(s.ctx, name)
	}
	if err == nil && len(builds) > 0 && s.Rank != nil {
		builds, err = s.Rank(name, builds)
	}
	if err == nil {
		s.offered[name] = builds
	}
	return builds, err
}

// Releases implements [resolver.Source].
func (s *Source) Releases(name string) ([]pkgformat.Manifest, error) {
	builds, err := s.Builds(name)
	manifests := repoindex.Manifests(builds)
	if s.Adjust != nil {
		manifests = s.Adjust(manifests)
	}
	return manifests, err
}

// Providers implements [resolver.Source].
func (s *Source) Providers(capability string) ([]string, error) {
	names, err := s.catalog.Providers(s.ctx, capability)
	if s.Preferred == nil {
		return names, err
	}
	preferred := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !s.Preferred(name) })
	return collect.Union(preferred, names), err
}

// BuildOf finds a release among builds.
func BuildOf(builds []repoindex.Build, release pkgformat.Manifest) (repoindex.Build, bool) {
	i := slices.IndexFunc(builds, func(b repoindex.Build) bool { return b.Tag() == release.Tag() })
	if i < 0 {
		return repoindex.Build{}, false
	}
	return builds[i], true
}

// Wanted is a package as the user named it, with the releases that would do, best first.
type Wanted struct {
	Text       string
	Candidates []pkgformat.Manifest
}

// SolveEmpty chooses what installing packages in one namespace of an empty cluster would, dependencies first.
func (s *Source) SolveEmpty(options Options, wanted ...Wanted) (resolver.Solution, error) {
	const home = "default"
	problem := resolver.Problem{Source: s, Prereleases: options.Prereleases, NoRecommends: options.NoRecommends}
	for _, w := range wanted {
		best := w.Candidates[0]
		ref := refOf(instance.KeyFor(best, home, best.Name))
		problem.Requests = append(problem.Requests, resolver.Request{Ref: ref, Home: home, Text: w.Text, Candidates: w.Candidates})
	}
	return resolver.Solve(s.ctx, problem)
}
