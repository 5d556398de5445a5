package instance

import (
	"encoding/json"
	"fmt"

	"github.com/Masterminds/semver/v3"

	"kpkg.dev/kpkg/installer/helm"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
)

// CheckFollowsHelm refuses a Helm release that a program's chart and values can't safely go on from.
func (rel *Release) CheckFollowsHelm(release *helm.Revision, chart pkgformat.ChartInfo, values json.RawMessage, warn func(string)) error {
	if rel.Declarative() {
		return nil
	}
	if _, takesValues := rel.Schema.ChartSetting(); !takesValues {
		// Its values and migrations start from what kpkg has installed.
		if release.Chart.Version == chart.Version && pkgvalues.Include(values, release.Values) {
			return nil
		}
		return fmt.Errorf("the Helm release %s has another version of the chart than the program, or other values\nTake it over with its chart first, and then put the package in that chart's place", release.Name)
	}
	running, runningErr := semver.NewVersion(release.Chart.AppVersion)
	carried, carriedErr := semver.NewVersion(chart.AppVersion)
	switch {
	case runningErr != nil || carriedErr != nil:
	case running.GreaterThan(carried):
		return fmt.Errorf("the Helm release %s runs %s, and this package would take it back to %s\nTake it over with its own chart instead, or with a newer package", release.Name, running, carried)
	case running.LessThan(carried):
		warn(fmt.Sprintf("upgrades the Helm release %s from %s to %s", release.Name, running, carried))
	}
	return nil
}
