package choose

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/helm"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/resolver"
	"kpkg.dev/kpkg/pkgformat"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// addHelmReleases lets Helm releases meet the goals' requirements, by the names of their charts.
func (r *resolution) addHelmReleases(ctx context.Context) error {
	wanted, byProgram := r.unmetRequirements()
	if len(wanted) == 0 {
		return nil
	}
	releases, err := helm.List(ctx, r.chooser.Store.Cluster, "")
	if err != nil {
		// A user who may not list all Secrets may list those of the namespace.
		releases, _ = helm.List(ctx, r.chooser.Store.Cluster, r.place.Namespace)
	}
	for _, release := range releases {
		name := pkgformat.NameFrom(release.Chart.Name)
		adopted := r.goal(state.Key{Namespace: release.Namespace, Name: release.Name}) != nil
		met := slices.ContainsFunc(r.problem.External, func(e resolver.External) bool { return e.Name == name })
		if !slices.Contains(wanted, name) || adopted || met {
			continue
		}
		builds, err := r.chooser.Catalog.Builds(ctx, name)
		if err != nil {
			return err
		}
		if version, meets := r.versionFor(ctx, release, builds, byProgram); meets {
			external := resolver.External{Name: name, Why: fmt.Sprintf("the Helm release %s in namespace %s", release.Name, release.Namespace)}
			if _, err := semver.NewVersion(version); err == nil {
				external.Version = version
			}
			r.problem.External = append(r.problem.External, external)
		}
	}
	return ctx.Err()
}

// unmetRequirements names what the goals ask for and no instance has the name of. ByProgram says that a program is among the askers.
func (r *resolution) unmetRequirements() (names []string, byProgram bool) {
	for _, goal := range r.goals {
		for _, manifest := range r.candidates(goal) {
			for _, relation := range []map[string]string{manifest.Requires, manifest.Recommends} {
				for name := range relation {
					isInstalled := slices.ContainsFunc(r.installed.Summaries, func(s state.Summary) bool {
						return s.Release.Package == name && s.Revision > 0 && s.Key().Within(r.place.Namespace)
					})
					if !isInstalled && !pkgformat.IsAPIGroup(name) && name != installed.IngressCapability {
						names, byProgram = append(names, name), byProgram || !manifest.Runtime.Declarative()
					}
				}
			}
		}
	}
	return names, byProgram
}

// versionFor returns the version at which a Helm release stands in for the package of its chart's name, which has those builds, if any.
func (r *resolution) versionFor(ctx context.Context, release *helm.Revision, builds []repoindex.Build, byProgram bool) (version string, meets bool) {
	here := release.Namespace == r.place.Namespace
	if len(builds) == 0 {
		// With no package to say, only a release with cluster-wide definitions or webhooks serves other namespaces.
		servesCluster := strings.Contains(release.Manifest, "kind: CustomResourceDefinition") || strings.Contains(release.Manifest, "WebhookConfiguration")
		return release.Chart.Version, here || servesCluster
	}
	if !here && builds[0].Scope != pkgformat.ScopeCluster {
		return "", false
	}
	if builds[0].Runtime == pkgformat.RuntimeChart {
		return release.Chart.Version, true
	}
	// A program gets its database from a provider's bind code, which a Helm release lacks.
	if byProgram {
		pkg, err := r.chooser.Catalog.Open(ctx, builds[0])
		if err != nil || pkg.Handles(string(protocol.EntryBind)) {
			return "", false
		}
	}
	// A program's package has the version of its app.
	return release.Chart.AppVersion, true
}
