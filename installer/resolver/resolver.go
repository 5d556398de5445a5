// Package resolver chooses a consistent set of releases for what is asked for
// and what is installed. It does no I/O. It is part of kpkg's implementation,
// and is not for import by other modules.
package resolver

import (
	"cmp"
	"context"
	"errors"

	"github.com/Masterminds/semver/v3"

	"kpkg.dev/kpkg/pkgformat"
)

// Ref names an instance. Namespace is empty for a cluster-scoped one.
type Ref struct{ Namespace, Name string }

func (r Ref) compare(other Ref) int {
	return cmp.Or(cmp.Compare(r.Namespace, other.Namespace), cmp.Compare(r.Name, other.Name))
}

// Source offers the packages that new instances are made from. It is asked at
// most once about a name, and only if nothing already there will do.
type Source interface {
	// Releases lists a package's releases, best first, or none if it is unknown.
	Releases(name string) ([]pkgformat.Manifest, error)
	// Providers lists the packages that provide a capability, best first.
	Providers(capability string) ([]string, error)
}

// Instance is an installed package.
type Instance struct {
	Ref
	// Home is the namespace of its objects, where its namespaced dependencies live.
	Home    string
	Release pkgformat.Manifest
	// Fixed, if set, says why it can't change, as in "it is held".
	Fixed string
	// Uses maps a requirement to its provider so far. One in another namespace stays its provider, unless the instance is requested.
	Uses map[string]Ref
	// Alternatives, if set, lists what its origin offers, newest first. It is
	// called at most once, and only when the installed release is in the way.
	Alternatives func() ([]pkgformat.Manifest, error)
}

// Request asks for an instance, which may be installed already.
type Request struct {
	Ref
	Home string
	// Text is the request as it was typed.
	Text string
	// Candidates are ordered best first. Exactly one is chosen.
	Candidates []pkgformat.Manifest
	// Chosen maps a dependency to the only instance that may meet it, which is installed or requested, in any namespace.
	Chosen map[string]Ref
}

// External is a package or capability that is there without kpkg. An empty
// Version fits any range.
type External struct{ Name, Version, Why string }

// Problem is what Solve works on. The order of Installed, Requests, Removing
// and External has no effect.
type Problem struct {
	Source    Source
	Installed []Instance
	Requests  []Request
	Removing  []Ref
	External  []External
	// Kubernetes is the server's version. Nil admits every release.
	Kubernetes  *semver.Version
	Prereleases bool
	// NoClusterScope, if set, says why no cluster-scoped dependency can be added.
	NoClusterScope string
	NoRecommends   bool
}

// Choice is the release that an instance is to have.
type Choice struct {
	Ref
	Home    string
	Release pkgformat.Manifest
	// New is set if it is not installed, Changed if it is, with another release.
	New, Changed bool
	// Uses maps each requirement, and each recommendation that is present, to its provider.
	Uses map[string]Ref
	// External lists the requirements and recommendations met from outside.
	External []string
	// After lists those of Uses that are not in a cycle with it. A cycle that
	// needs a recommendation to close it is broken at its recommendations.
	After []Ref
}

// Solution is what a Problem comes to.
type Solution struct {
	// Choices holds every request and every new or changed instance, dependencies first.
	Choices []Choice
	// Skipped has a sentence for each recommendation that is left out.
	Skipped []string
}

// maxWork bounds the literals that one Solve looks at. Counting work, not
// time, gives the same answer on every machine.
const maxWork = 100_000_000

var errTooHard = errors.New("gave up looking for versions that fit together: there are too many combinations to try\n" +
	"Ask for fewer packages at once, or name their versions as NAME@VERSION")

// Solve finds the preferred solution. If there is none, the error's text is a
// chain of reasons and a hint.
func Solve(ctx context.Context, problem Problem) (Solution, error) {
	return solve(ctx, problem, maxWork)
}

// solve works in rounds. A round stands a wildcard, which fits everything, in
// for releases that have not been looked up. If its best solution uses
// wildcards, the next round has the real releases in their place.
func solve(ctx context.Context, problem Problem, budget int) (Solution, error) {
	ix, err := newIndexedProblem(problem)
	if err != nil {
		return Solution{}, err
	}
	for {
		r := newRound(ix, budget)
		proof, err := r.run(ctx)
		switch {
		case err != nil:
			return Solution{}, err
		case proof != nil:
			return Solution{}, r.failure(proof)
		case !r.openWildcards():
			return r.solution(), nil
		}
		budget = r.budget
	}
}
