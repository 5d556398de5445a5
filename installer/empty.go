package installer

import (
	"context"

	"kpkg.dev/kpkg/installer/resolver"
	"kpkg.dev/kpkg/pkgformat"
	repoindex "kpkg.dev/kpkg/repo-index"
)

// Wanted is a package as the user named it, with the releases that would do, best first.
type Wanted struct {
	Text       string
	Candidates []pkgformat.Manifest
}

// SolveEmpty chooses what installing packages in one namespace of an empty cluster would, dependencies first.
func SolveEmpty(ctx context.Context, catalog *repoindex.Catalog, options Options, wanted ...Wanted) (resolver.Solution, error) {
	return catalogSource{ctx: ctx, catalog: catalog}.solve(options, wanted)
}

func (s catalogSource) solve(options Options, wanted []Wanted) (resolver.Solution, error) {
	const home = "default"
	problem := resolver.Problem{Source: s, Prereleases: options.Prereleases, NoRecommends: options.NoRecommends}
	for _, w := range wanted {
		best := w.Candidates[0]
		problem.Requests = append(problem.Requests, resolver.Request{Ref: refOf(KeyFor(best, home, best.Name)), Home: home, Text: w.Text, Candidates: w.Candidates})
	}
	return resolver.Solve(s.ctx, problem)
}

// catalogSource offers a catalog to the resolver, which passes no context.
type catalogSource struct {
	ctx     context.Context
	catalog *repoindex.Catalog
	// withOptions makes recommendations of optional dependencies.
	withOptions bool
}

func (s catalogSource) Releases(name string) ([]pkgformat.Manifest, error) {
	builds, err := s.catalog.Builds(s.ctx, name)
	if s.withOptions {
		return pkgformat.WithOptions(repoindex.Manifests(builds)), err
	}
	return repoindex.Manifests(builds), err
}

func (s catalogSource) Providers(capability string) ([]string, error) {
	return s.catalog.Providers(s.ctx, capability)
}
