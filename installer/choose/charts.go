package choose

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/helm"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
	"kpkg.dev/kpkg/registry"
	"kpkg.dev/kpkg/state"
)

// helmRelease returns the Helm release that a goal would take over with a chart, or nil.
func (ch Chooser) helmRelease(ctx context.Context, goal *Goal, manifest pkgformat.Manifest) (*helm.Revision, error) {
	if !ch.Options.Adopt || goal.Current != nil || manifest.Runtime != pkgformat.RuntimeChart {
		return nil, nil
	}
	return goal.HelmRelease(ctx, ch.Store.Cluster)
}

// preferHelmsVersion has a release taken over at the version that it runs, so that adopting it changes nothing else.
func (ch Chooser) preferHelmsVersion(ctx context.Context, goal *Goal) error {
	best := goal.Builds[0]
	release, err := ch.helmRelease(ctx, goal, best.Manifest)
	if err != nil || release == nil || best.Origin.Local() || best.Release != 0 {
		return err
	}
	// If that version is gone, the newest will do, and the notice says so.
	if builds, err := ch.Catalog.BuildsAt(ctx, best.Origin, best.Name, "="+release.Chart.Version); err == nil {
		goal.Builds, goal.widen = builds, nil
	}
	return ctx.Err()
}

// valuesFromHelm returns the Helm release that a package takes over, or nil, and its values.
// Whole says that a file gives all the values instead.
func (ch Chooser) valuesFromHelm(ctx context.Context, goal *Goal, pkg *registry.Package, whole bool) (*helm.Revision, state.Input, error) {
	if !pkg.Runtime.Declarative() {
		return ch.programValuesFromHelm(ctx, goal, pkg, whole)
	}
	release, err := ch.helmRelease(ctx, goal, pkg.Manifest)
	if err != nil {
		return nil, state.Input{}, err
	}
	if release == nil {
		return nil, state.Input{}, ch.checkReleaseName(ctx, goal, pkg)
	}
	files, err := pkg.ChartFiles(ctx)
	if err != nil {
		return nil, state.Input{}, err
	}
	chart, err := files.Info()
	if err != nil {
		return nil, state.Input{}, err
	}
	if chart.Name != release.Chart.Name {
		return nil, state.Input{}, fmt.Errorf("the Helm release %s is of the chart %s, not of %s\nName that chart, or choose another --name", release.Name, release.Chart.Name, chart.Name)
	}
	values, valuesErr := pkgvalues.HelmValues(release.Values, release.Manifest)
	schema, err := pkgvalues.ParseSchema(pkg.Schema)
	if err := cmp.Or(valuesErr, err); err != nil {
		return nil, state.Input{}, err
	}
	// The diff also shows those that the command replaces.
	ch.Store.Redactor.Add(schema.MarkedValues(values.JSON, nil)...)
	goal.returnNotice = describeTakeOver(release, chart, whole)
	return release, state.Input{Values: values.JSON, Integers: values.Integers}, nil
}

// programValuesFromHelm is valuesFromHelm for a program that has a setting for its chart's values. The release that it returns has its values in that setting.
func (ch Chooser) programValuesFromHelm(ctx context.Context, goal *Goal, pkg *registry.Package, whole bool) (*helm.Revision, state.Input, error) {
	if !ch.Options.Adopt || goal.Current != nil {
		return nil, state.Input{}, nil
	}
	schema, err := pkgvalues.ParseSchema(pkg.Schema)
	if err != nil {
		return nil, state.Input{}, err
	}
	setting, carriesChart := schema.ChartSetting()
	if !carriesChart {
		return nil, state.Input{}, nil
	}
	release, err := goal.HelmRelease(ctx, ch.Store.Cluster)
	if err != nil || release == nil {
		return nil, state.Input{}, err
	}
	if release.Chart.Name != setting.Chart {
		return nil, state.Input{}, fmt.Errorf("the Helm release %s is of the chart %s, and %s has the chart %s\nTake it over with its own chart instead",
			release.Name, release.Chart.Name, pkg.Name, setting.Chart)
	}
	moved := *release
	moved.Values, err = setting.Holding(release.Values)
	ch.Store.Redactor.Add(schema.MarkedValues(moved.Values, nil)...)
	// Only the program knows the version of its chart.
	goal.returnNotice = describeTakeOver(release, pkgformat.ChartInfo{Version: release.Chart.Version}, whole) +
		fmt.Sprintf("\nThe chart's values are under the setting %s.", setting.Key)
	return &moved, state.Input{Values: moved.Values}, err
}

func describeTakeOver(release *helm.Revision, chart pkgformat.ChartInfo, whole bool) string {
	text := fmt.Sprintf("This takes over revision %d of the Helm release %s, with its values", release.Number, release.Name)
	if whole {
		text = fmt.Sprintf("This takes over revision %d of the Helm release %s, with the file's values in place of its own", release.Number, release.Name)
	}
	if chart.Version != release.Chart.Version {
		text += fmt.Sprintf(", and moves it from version %s to %s", release.Chart.Version, chart.Version)
	}
	if !release.Deployed() {
		text += fmt.Sprintf(".\nThat revision is %s, so this finishes it. To go back instead, run `helm rollback` first; if Helm is still at work, let it end", release.Status)
	}
	return text + "."
}

// checkReleaseName catches an adoption that lacks its --name or its -n, and so would install a second, empty copy.
func (ch Chooser) checkReleaseName(ctx context.Context, goal *Goal, pkg *registry.Package) error {
	if !ch.Options.Adopt || goal.Record.Stored() || pkg.Runtime != pkgformat.RuntimeChart {
		return nil
	}
	goal.returnNotice = fmt.Sprintf("Namespace %s has no Helm release %s, so this takes over no values.", goal.Namespace, goal.Key.Name)
	releases, err := helm.List(ctx, ch.Store.Cluster, goal.Namespace)
	for _, release := range releases {
		if goal.Key.Name == pkg.Name && pkgformat.NameFrom(release.Chart.Name) == pkg.Name {
			return fmt.Errorf("there is no Helm release %s, but %s is of that chart\nTo take it over, add --name %[2]s; for a second copy, leave out --adopt", pkg.Name, release.Name)
		}
	}
	return err
}

// checkFileCoversRelease refuses a file's entry that would quietly drop a Helm release's values, or cross a major version.
func checkFileCoversRelease(release *helm.Revision, target *instance.Release) error {
	if lacking := pkgvalues.KeysLacking(release.Values, target.Input.Values); len(lacking) > 0 {
		return fmt.Errorf("the Helm release %s has values that the file lacks: %s\nAdd them from `helm get values`; or take it over with `kpkg install --adopt`, and then `kpkg export` it",
			release.Name, message.Shorten(strings.Join(lacking, ", "), 300))
	}
	if target.Release.Release == 0 && pkgformat.MajorOf(release.Chart.Version) != pkgformat.MajorOf(target.Version) {
		return fmt.Errorf("the Helm release %s is at %s, and the file would move it to %s\nGive its entry `version: %[2]s` until it is taken over", release.Name, release.Chart.Version, target.Version)
	}
	return nil
}

// settleReach lets a chart or manifests reach outside their namespace, unless a record is all that names them.
func (ch Chooser) settleReach(goal *Goal, pkg *registry.Package) {
	if !pkg.Runtime.Declarative() {
		return
	}
	goal.Reach = max(goal.Reach, object.Unproven)
	if goal.Named || !goal.Record.Stored() || ch.Store.AllowClusterWide {
		goal.Reach = object.Anywhere
	}
}

// checkSameSort refuses to take a chart for a package that only has its name, or the reverse. Their values and their data differ.
func checkSameSort(goal *Goal, pkg *registry.Package, adopt bool) error {
	earlier := goal.Active()
	if earlier == nil && returns(goal.Change, pkg.Name) {
		earlier = goal.LastRun
	}
	if earlier == nil || adopt || earlier.Origin == pkg.Origin || earlier.Schema.IsChart() == (pkg.Runtime == pkgformat.RuntimeChart) {
		return nil
	}
	return fmt.Errorf("%s is from %s, and %s has only its name in common with that: one is a chart, and the other not\nChoose another --name; or, to put one in the other's place, add --adopt",
		goal.Key.Name, earlier.Origin, pkg.Origin)
}

// bothFolders reports whether two packages are manifests with no kpkg.yaml. Such a package's name is only that of its path, which may change.
func bothFolders(a, b pkgformat.Manifest) bool {
	return a.Runtime == pkgformat.RuntimeManifests && b.Runtime == pkgformat.RuntimeManifests && a.Release == 0 && b.Release == 0
}

// checkSameFolder refuses to take one folder of manifests for a new state of another, only because both are named deploy.
func checkSameFolder(ctx context.Context, current *instance.Release, pkg *registry.Package) error {
	if current == nil || pkg == nil || pkg.Runtime != pkgformat.RuntimeManifests || pkg.Release != 0 || current.Origin == pkg.Origin {
		return nil
	}
	content, err := pkg.Program(ctx)
	var objects []json.RawMessage
	if err == nil {
		err = json.Unmarshal(content, &objects)
	}
	if err != nil {
		return err
	}
	wanted, _ := object.DecodeIDs(objects) // a bad one is reported when it is applied
	installed, _ := current.IDs()
	for _, id := range wanted {
		same := func(other object.ID) bool { return other.String() == id.String() && !object.IsDataKind(id) }
		if slices.ContainsFunc(installed, same) {
			return nil
		}
	}
	return fmt.Errorf("%s was installed from %s, which has no object in common with %s\nGive this one another --name; or, to replace the other, add --name %[1]s", pkg.Name, current.Origin, pkg.Origin)
}
