package installer

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"

	"github.com/Masterminds/semver/v3"

	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/installer/links"
	"kpkg.dev/kpkg/pkgformat"
)

const waveAnnotation = "argocd.argoproj.io/sync-wave"

// dataAnnotations have Argo CD and Flux keep an object that leaves the YAML, as kpkg would.
var dataAnnotations = map[string]string{"argocd.argoproj.io/sync-options": "Prune=false,Delete=false", "kustomize.toolkit.fluxcd.io/prune": "disabled"}

// RenderPlain returns a package's objects for another tool to apply, in order. With
// no namespace in the request they go where an install would put them by default.
func RenderPlain(ctx context.Context, config Config, request RenderRequest) ([]*kube.Object, error) {
	pkg := request.Package
	if request.Namespace == "" {
		if request.Namespace = "default"; pkg.Scope == pkgformat.ScopeCluster {
			request.Namespace = request.Name
		}
	}
	if wanted, err := semver.NewConstraint(pkg.Kubernetes); err == nil && !wanted.Check(semver.MustParse(request.Facts.Version)) {
		return nil, fmt.Errorf("%s needs Kubernetes %s, and is being rendered for %s\nName the cluster's version with --kube-version", pkg.Name, pkg.Kubernetes, request.Facts.Version)
	}
	rendering, err := Render(ctx, config, request)
	if err != nil {
		return nil, err
	}
	// A program has a clock and a random source, and a second run shows whether it has used them.
	quiet := config
	quiet.Report = func(Event) {}
	again, err := Render(ctx, quiet, request)
	if err != nil {
		return nil, err
	}
	first, second := slices.Concat(rendering.Waves...), slices.Concat(again.Waves...)
	for i, object := range first {
		if len(first) != len(second) || !reflect.DeepEqual(object, second[i]) {
			return nil, fmt.Errorf("%s can't be rendered: two runs gave different results, first at %s, as when a program uses the time or makes up a password\n"+
				"See in `kpkg info` whether a setting gives that value", pkg.Name, kube.IDOf(object))
		}
	}
	warnings := rendering.Warnings
	for _, name := range slices.Sorted(maps.Keys(pkg.Requires)) {
		warnings = append(warnings, fmt.Sprintf("it requires %s %s, which is not in the output", name, pkg.Requires[name]))
	}
	for _, finding := range rendering.BrokenLinks() {
		if finding.Severity == links.Error {
			warnings = append(warnings, finding.Message)
		}
	}
	for _, text := range warnings {
		config.Report(Event{Kind: EventWarning, Instance: request.Name, Text: text})
	}
	objects := []*kube.Object{}
	for wave, members := range rendering.Waves {
		for _, object := range inApplyOrder(members) {
			annotations := map[string]string{waveAnnotation: strconv.Itoa(wave)}
			if isData(kube.IDOf(object), object) {
				maps.Copy(annotations, dataAnnotations)
			}
			maps.Copy(annotations, object.GetAnnotations())
			object.SetAnnotations(annotations)
			objects = append(objects, object)
		}
	}
	return objects, nil
}

func inApplyOrder(objects []*kube.Object) []*kube.Object {
	return slices.SortedStableFunc(slices.Values(objects), func(a, b *kube.Object) int { return applyTier(kube.IDOf(a)) - applyTier(kube.IDOf(b)) })
}
