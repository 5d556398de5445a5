package render

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"

	"github.com/Masterminds/semver/v3"

	"kpkg.dev/kpkg/installer/event"
	"kpkg.dev/kpkg/installer/links"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/pkgformat"
)

const waveAnnotation = "argocd.argoproj.io/sync-wave"

// Plain returns a package's objects for another tool to apply, in order. With
// no namespace in the request they go where an install would put them by default.
func (r Renderer) Plain(ctx context.Context, request Request) ([]*object.Object, error) {
	objects, _, err := r.plain(ctx, request, 0)
	return objects, err
}

// plain numbers the waves from firstWave, and returns how many there are.
func (r Renderer) plain(ctx context.Context, request Request, firstWave int) (objects []*object.Object, waves int, err error) {
	pkg := request.Package
	if request.Namespace == "" {
		request.Namespace = "default"
		if pkg.Scope == pkgformat.ScopeCluster {
			request.Namespace = request.Name
		}
	}
	if wanted, err := semver.NewConstraint(pkg.Kubernetes); err == nil && !wanted.Check(semver.MustParse(request.Facts.Version)) {
		return nil, 0, fmt.Errorf("%s needs Kubernetes %s, and is being rendered for %s\nName the cluster's version with --kube-version", pkg.Name, pkg.Kubernetes, request.Facts.Version)
	}
	rendering, err := r.Render(ctx, request)
	if err != nil {
		return nil, 0, err
	}
	// A program has a clock and a random source, and a second run shows whether it has used them.
	quiet := r
	quiet.Report.Sink = func(event.Event) {}
	again, err := quiet.Render(ctx, request)
	if err != nil {
		return nil, 0, err
	}
	first, second := slices.Concat(rendering.Waves...), slices.Concat(again.Waves...)
	warnings := rendering.Warnings
	for i, obj := range first {
		if len(first) == len(second) && reflect.DeepEqual(obj, second[i]) {
			continue
		}
		if pkg.Runtime == pkgformat.RuntimeChart {
			warnings = append(warnings, fmt.Sprintf("each rendering differs, first at %s, as with `helm template`: only an install keeps the chart's random values", object.IDOf(obj)))
			break
		}
		return nil, 0, fmt.Errorf("%s can't be rendered: two runs gave different results, first at %s, as when a program uses the time or makes up a password\n"+
			"See in `kpkg info` whether a setting gives that value", pkg.Name, object.IDOf(obj))
	}

	for _, name := range slices.Sorted(maps.Keys(pkg.Requires)) {
		if request.Providers[name] == nil && !slices.Contains(request.Provided, name) {
			warnings = append(warnings, fmt.Sprintf("it requires %s %s, which is not in the output", name, pkg.Requires[name]))
		}
	}
	for _, finding := range rendering.BrokenLinks() {
		if finding.Severity == links.Error {
			warnings = append(warnings, finding.Message)
		}
	}
	for _, text := range warnings {
		r.Report.Warn(request.Name, text)
	}
	objects = []*object.Object{}
	for wave, members := range rendering.Waves {
		for _, obj := range object.InApplyOrder(members) {
			annotate(obj, waveAnnotation, strconv.Itoa(firstWave+wave))
			objects = append(objects, obj)
		}
	}
	return objects, len(rendering.Waves), fitForGitOps(objects)
}
