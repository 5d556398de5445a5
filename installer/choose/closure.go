package choose

import (
	"context"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
)

// Closure is all that it takes to install some packages on an empty cluster.
type Closure struct {
	Packages []*registry.Package
	// Skipped has a sentence for each recommendation that is left out.
	Skipped []string
}

// namedPackage is a package as the user named it, with its builds, best first.
type namedPackage struct {
	text   string
	builds []repoindex.Build
}

// FindClosure opens packages with all that they depend on. It needs no cluster, and runs no program.
// Packages that can't share a namespace, such as two versions of one, each get their own dependencies.
func FindClosure(ctx context.Context, catalog Catalog, specs []repoindex.Spec, options Options) (Closure, error) {
	wanted := make([]namedPackage, len(specs))
	for i, spec := range specs {
		builds, err := buildsOf(ctx, catalog, spec, options.Prereleases)
		if err != nil {
			return Closure{}, err
		}
		wanted[i] = namedPackage{spec.String(), builds}
	}
	builds, skipped, err := chooseBuilds(ctx, catalog, options, wanted)
	if err != nil && len(wanted) > 1 {
		for _, o := range wanted {
			more, notes, err := chooseBuilds(ctx, catalog, options, []namedPackage{o})
			if err != nil {
				return Closure{}, err
			}
			builds, skipped = append(builds, more...), append(skipped, notes...)
		}
	} else if err != nil {
		return Closure{}, err
	}
	closure := Closure{Skipped: skipped}
	for _, build := range builds {
		pkg, err := catalog.Open(ctx, build)
		if err != nil {
			return Closure{}, err
		}
		if !slices.ContainsFunc(closure.Packages, func(other *registry.Package) bool { return other.Digest == pkg.Digest }) {
			closure.Packages = append(closure.Packages, pkg)
		}
	}
	return closure, nil
}

func buildsOf(ctx context.Context, catalog Catalog, spec repoindex.Spec, prereleases bool) ([]repoindex.Build, error) {
	if spec.Indexed() {
		return catalog.Named(ctx, spec, prereleases)
	}
	pkg, err := catalog.Find(ctx, spec)
	if err != nil {
		return nil, err
	}
	return []repoindex.Build{repoindex.BuildOf(pkg)}, nil
}

// chooseBuilds is [Source.SolveEmpty] for builds. What any package may ask for counts as recommended.
func chooseBuilds(ctx context.Context, catalog Catalog, options Options, packages []namedPackage) (chosen []repoindex.Build, skipped []string, err error) {
	var wanted []Wanted
	named := map[string][]repoindex.Build{}
	for _, o := range packages {
		best := o.builds[0]
		if named[best.Name] != nil {
			return nil, nil, fmt.Errorf("%s is named twice", best.Name)
		}
		named[best.Name] = o.builds
		wanted = append(wanted, Wanted{o.text, pkgformat.WithOptions(repoindex.Manifests(o.builds))})
	}
	source := NewSource(ctx, catalog)
	source.Adjust = pkgformat.WithOptions
	solution, err := source.SolveEmpty(options, wanted...)
	if err != nil {
		return nil, nil, err
	}
	for _, choice := range solution.Choices {
		builds := named[choice.Release.Name]
		if builds == nil {
			builds, _ = source.Builds(choice.Release.Name) // the resolver has read them
		}
		build, ok := BuildOf(builds, choice.Release)
		if !ok {
			return nil, nil, fmt.Errorf("%s %s is needed too, in another version than you named: mirror them one at a time", choice.Release.Name, choice.Release.FullVersion())
		}
		chosen = append(chosen, build)
	}
	return chosen, solution.Skipped, nil
}
