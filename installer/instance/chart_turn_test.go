package instance

import (
	"encoding/json"
	"testing"

	"kpkg.dev/kpkg/installer/helm"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

func expectTurn(t *testing.T, name string, turn ChartTurn, revision int, before object.HookEvent) {
	t.Helper()
	if turn.Output.Revision != revision || turn.Before != before || turn.Output.IsUpgrade != (revision > 1) {
		t.Errorf("%s: got %+v, want revision %d and the hooks %q", name, turn, revision, before)
	}
}

func TestChartTurn(t *testing.T) {
	third := &Release{Output: state.Output{Chart: &state.ChartOutput{Input: "same", Revision: 3, IsUpgrade: true}}}
	none, installed, program := &Instance{Record: &state.Record{}}, &Instance{Record: &state.Record{}, Current: third}, &Instance{Record: &state.Record{}, Current: &Release{}}
	patched := &Release{Input: state.Input{Patches: []state.Patch{{Body: json.RawMessage("{}")}}}}

	expectTurn(t, "a first install", none.ChartTurn(&Release{}, "same", false), 1, object.PreInstall)
	expectTurn(t, "a recovery", none.ChartTurn(&Release{}, "same", true), 1, "")
	expectTurn(t, "the same again", installed.ChartTurn(&Release{}, "same", false), 3, "")
	expectTurn(t, "other values", installed.ChartTurn(&Release{}, "other", false), 4, object.PreUpgrade)
	expectTurn(t, "a new patch", installed.ChartTurn(patched, "same", false), 4, object.PreUpgrade)
	expectTurn(t, "after a program", program.ChartTurn(&Release{}, "same", false), 2, object.PreUpgrade)
}

func TestFollowHelm(t *testing.T) {
	follow := func(status, version, values string) ChartTurn {
		turn := new(Instance).ChartTurn(&Release{}, "input", false)
		release := &helm.Revision{Number: 7, Status: status, Chart: pkgformat.ChartInfo{Version: "1.0.0"}, Values: json.RawMessage(`{"a":1,"b":2}`)}
		turn.FollowHelm(release, version, json.RawMessage(values))
		return turn
	}
	expectTurn(t, "as it runs", follow("deployed", "1.0.0", `{"b":2,"a":1}`), 7, "")
	expectTurn(t, "other values", follow("deployed", "1.0.0", `{"a":1}`), 8, object.PreUpgrade)
	expectTurn(t, "another version", follow("deployed", "1.1.0", `{"a":1,"b":2}`), 8, object.PreUpgrade)
	expectTurn(t, "an upgrade that failed", follow("failed", "1.0.0", `{"a":1,"b":2}`), 8, object.PreUpgrade)

	turn := new(Instance).ChartTurn(&Release{}, "input", false)
	turn.FollowHelm(&helm.Revision{Number: 1, Status: "pending-install"}, "", nil)
	expectTurn(t, "an install that never finished", turn, 1, object.PreInstall)
}
