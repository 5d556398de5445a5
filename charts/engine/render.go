package engine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	helmengine "helm.sh/helm/v4/pkg/engine"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"kpkg.dev/kpkg/charts/rendering"
	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/pkgformat"
)

const notesFile = "NOTES.txt"

func render(request rendering.Request, limits Limits, ask func(rendering.Lookup) json.RawMessage) (rendering.Result, error) {
	lookups := &lookups{ask: ask, answers: map[rendering.Lookup]json.RawMessage{}}
	result, err := renderWith(request, limits, lookups, instrument)
	if failed, ok := errors.AsType[templateError](err); ok {
		// Instrumenting moves the columns that an error names.
		_, plain := renderWith(request, limits, lookups, func(*chart.Chart) {})
		return result, cmp.Or(plain, failed.error)
	}
	return result, err
}

// templateError is a template's failure to parse or to execute.
type templateError struct{ error }

// renderWith takes the steps that `helm install` does, up to the point where that has its objects.
func renderWith(request rendering.Request, limits Limits, lookups *lookups, mark func(*chart.Chart)) (result rendering.Result, err error) {
	values := map[string]any{}
	if len(request.Values) > 0 {
		if err := utiljson.Unmarshal(request.Values, &values); err != nil {
			return result, fmt.Errorf("a chart's values must be a JSON object: %w", err)
		}
	}
	lookups.usersNames = rendering.NamesIn(values, request.Release.Name)
	c, err := load(request.Files, values)
	if err != nil {
		return result, err
	}
	result.CRDs, err = crdsOf(c)
	if err != nil {
		return result, err
	}
	capabilities, err := capabilitiesFor(c, request.Capabilities, result.CRDs)
	if err != nil {
		return result, err
	}
	release := request.Release
	options := common.ReleaseOptions{Name: release.Name, Namespace: release.Namespace, Revision: release.Revision, IsUpgrade: release.IsUpgrade, IsInstall: !release.IsUpgrade}
	top, err := commonutil.ToRenderValuesWithSchemaValidation(c, values, options, capabilities, true)
	if err != nil {
		return result, err
	}
	merged, _ := top["Values"].(common.Values)
	result.Warnings, err = validate(c, merged)
	if err != nil {
		return result, err
	}
	lookups.names = rendering.NamesIn(merged.AsMap(), release.Name)

	mark(c)
	d := newDrawer(request.Draws)
	funcs := d.funcs()
	funcs["lookup"] = lookups.lookup
	files, err := helmengine.Engine{CustomTemplateFuncs: funcs}.RenderWithContext(context.Background(), c, top)
	if err != nil {
		return result, templateError{err}
	}
	if err := checkSize(files, limits.OutputBytes); err != nil {
		return result, err
	}
	result.Draws, result.Slots, result.Notes = d.used, d.order, files[path.Join(c.Name(), "templates", notesFile)]
	maps.DeleteFunc(files, func(name, _ string) bool { return strings.HasSuffix(name, notesFile) })
	result.Objects, result.Hooks, err = objectsOf(files)
	return result, err
}

// load reads a chart, and leaves out the subcharts that the values turn off.
func load(files pkgformat.ChartFiles, values map[string]any) (*chart.Chart, error) {
	var buffered []*archive.BufferedFile
	for _, name := range slices.Sorted(maps.Keys(files)) {
		buffered = append(buffered, &archive.BufferedFile{Name: name, Data: bytes.TrimPrefix(files[name], []byte("\ufeff"))})
	}
	c, err := loader.LoadFiles(buffered)
	if err != nil {
		return nil, fmt.Errorf("the chart is not valid: %w", err)
	}
	if c.Metadata.Type == "library" {
		return nil, errors.New("it is a library chart, which only other charts can use")
	}
	if missing := MissingDependencies(c); len(missing) > 0 {
		return nil, fmt.Errorf("the chart depends on %s, which its charts folder lacks: install it from its folder, or ask its publisher", missing[0].Name)
	}
	sortSubcharts(c)
	return c, chartutil.ProcessDependencies(c, values)
}

// sortSubcharts replaces the loader's order, which is random. It decides which counts of two copies of one subchart.
func sortSubcharts(c *chart.Chart) {
	byContent := func(a, b *common.File) int { return cmp.Or(cmp.Compare(a.Name, b.Name), bytes.Compare(a.Data, b.Data)) }
	c.SetDependencies(slices.SortedFunc(slices.Values(c.Dependencies()), func(a, b *chart.Chart) int {
		return cmp.Or(cmp.Compare(a.Name(), b.Name()), slices.CompareFunc(a.Raw, b.Raw, byContent))
	})...)
	for _, sub := range c.Dependencies() {
		sortSubcharts(sub)
	}
}

// MissingDependencies returns those that a chart declares, and that its charts folder lacks.
func MissingDependencies(c *chart.Chart) []*chart.Dependency {
	return slices.DeleteFunc(slices.Clone(c.Metadata.Dependencies), func(dependency *chart.Dependency) bool {
		return slices.ContainsFunc(c.Dependencies(), func(sub *chart.Chart) bool { return sub.Name() == dependency.Name })
	})
}

// capabilitiesFor includes the chart's own CRDs, as Helm installs those before it asks the cluster.
func capabilitiesFor(c *chart.Chart, cluster rendering.Capabilities, crds []json.RawMessage) (*common.Capabilities, error) {
	version, err := common.ParseKubeVersion(cluster.Version)
	if err != nil {
		return nil, err
	}
	if wanted := c.Metadata.KubeVersion; wanted != "" && !chartutil.IsCompatibleRange(wanted, version.String()) {
		return nil, fmt.Errorf("the chart needs Kubernetes %s, and this is %s: choose another version of the chart", wanted, version.Version)
	}
	capabilities := common.DefaultCapabilities.Copy()
	capabilities.KubeVersion, capabilities.APIVersions = *version, cluster.APIs
	if cluster.Assumed {
		capabilities.APIVersions = slices.Concat(common.DefaultVersionSet, cluster.APIs)
		return capabilities, nil
	}
	for _, encoded := range crds {
		var crd struct {
			Spec struct {
				Group    string
				Names    struct{ Kind string }
				Versions []struct {
					Name   string
					Served bool
				}
			}
		}
		_ = json.Unmarshal(encoded, &crd) // the server refuses a bad one
		for _, version := range crd.Spec.Versions {
			if api := crd.Spec.Group + "/" + version.Name; version.Served {
				capabilities.APIVersions = append(capabilities.APIVersions, api, api+"/"+crd.Spec.Names.Kind)
			}
		}
	}
	return capabilities, nil
}

func checkSize(files map[string]string, limit int) error {
	size := 0
	for _, text := range files {
		size += len(text)
	}
	if size > limit {
		return fmt.Errorf("the chart renders %s, past the limit of %s", message.Size(size), message.Size(limit))
	}
	return nil
}

// lookups answers the templates' `lookup`, and asks the parent once for each thing.
type lookups struct {
	ask     func(rendering.Lookup) json.RawMessage
	answers map[rendering.Lookup]json.RawMessage
	// Both are taken before any template runs, as one can change the values.
	names, usersNames []string
}

func (l *lookups) lookup(apiVersion, kind, namespace, name string) (map[string]any, error) {
	question := rendering.Lookup{
		APIVersion: apiVersion, Kind: kind, Namespace: namespace, Name: name,
		InValues:      name != "" && slices.Contains(l.names, name),
		InUsersValues: name != "" && slices.Contains(l.usersNames, name) && slices.Contains(l.usersNames, namespace),
	}
	if _, asked := l.answers[question]; !asked {
		l.answers[question] = l.ask(question)
	}
	found := map[string]any{}
	if len(l.answers[question]) == 0 {
		return found, nil
	}
	err := utiljson.Unmarshal(l.answers[question], &found)
	return found, err
}
