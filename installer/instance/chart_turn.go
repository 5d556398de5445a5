package instance

import (
	"encoding/json"

	"kpkg.dev/kpkg/charts/rendering"
	"kpkg.dev/kpkg/installer/helm"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// ChartTurn is what one change is to a chart: what its templates are told of their release, and which hooks run.
type ChartTurn struct {
	Output state.ChartOutput
	// Before and After are the events whose hooks run. They are empty if the chart and its values stay as they are.
	Before, After object.HookEvent
	// Repeats is the installed revision's chart, if this is the same again.
	Repeats *state.ChartOutput
	// SameInput says that the objects which the instance has had were rendered from this chart and these values.
	SameInput bool
}

// ChartTurn returns the turn of a change to a release. Input is a digest of its chart and values.
// Recovers says that the change rebuilds a lost record from the live objects.
func (inst *Instance) ChartTurn(rel *Release, input string, recovers bool) ChartTurn {
	turn := ChartTurn{Output: state.ChartOutput{Input: input, Revision: 1}, Before: object.PreInstall, After: object.PostInstall}
	current, latest := inst.Current, inst.Latest
	if latest != nil && latest.Output.Chart != nil {
		// A patch or a program may have changed the recorded objects.
		asRendered := rel.Declarative() && len(latest.Input.Patches) == 0
		turn.SameInput = asRendered && latest.Output.Chart.Input == input
	}
	switch {
	case current == nil && recovers:
		turn.stayAt(1, false)
		turn.SameInput = true
	case current == nil:
	case current.Output.Chart == nil:
		turn.upgradeFrom(1)
	case current.Output.Chart.Input == input && current.SamePatches(rel):
		turn.Repeats = current.Output.Chart
		turn.stayAt(turn.Repeats.Revision, turn.Repeats.IsUpgrade)
	case inst.IsOnlyMoving(rel):
		turn.stayAt(current.Output.Chart.Revision, current.Output.Chart.IsUpgrade)
	default:
		turn.upgradeFrom(current.Output.Chart.Revision)
	}
	return turn
}

// FollowHelm has a first install, of a chart's version with some values, go on from a Helm release of that chart.
func (t *ChartTurn) FollowHelm(release *helm.Revision, version string, values json.RawMessage) {
	t.SameInput = release.Deployed() && release.Chart.Version == version && rendering.CanonicalValues(release.Values) == rendering.CanonicalValues(values)
	switch {
	case !release.Deployed() && release.Number == 1:
		// Its install never finished, so the install hooks are still to run.
	case t.SameInput:
		t.stayAt(release.Number, release.Number > 1)
	default:
		t.upgradeFrom(release.Number)
	}
}

func (t *ChartTurn) stayAt(revision int, isUpgrade bool) {
	t.Output.Revision, t.Output.IsUpgrade, t.Before, t.After = revision, isUpgrade, "", ""
}

func (t *ChartTurn) upgradeFrom(revision int) {
	t.Output.Revision, t.Output.IsUpgrade, t.Before, t.After = revision+1, true, object.PreUpgrade, object.PostUpgrade
}
