package sdk_test

import (
	"encoding/json"
	"slices"
	"testing"

	"kpkg.dev/kpkg/sdk"
)

func TestTakeMovesOneKindOutOfAChart(t *testing.T) {
	object := func(kind, name string) json.RawMessage {
		return json.RawMessage(`{"kind":"` + kind + `","metadata":{"name":"` + name + `"}}`)
	}
	chart := sdk.Chart{
		Objects: []json.RawMessage{object("Job", "a"), object("Service", "b"), object("Job", "c")},
		Hooks:   []json.RawMessage{object("Job", "hook")},
	}
	if got := chart.Names("Job"); !slices.Equal(got, []string{"a", "c"}) {
		t.Errorf("the Jobs are %v", got)
	}
	taken := sdk.Chart{Objects: chart.Take("Job")}
	if !slices.Equal(taken.Names("Job"), []string{"a", "c"}) || len(taken.Objects) != 2 {
		t.Errorf("took %s", taken.Objects)
	}
	if !slices.Equal(chart.Names("Service"), []string{"b"}) || len(chart.Objects) != 1 || len(chart.Hooks) != 1 {
		t.Errorf("left %s and the hooks %s", chart.Objects, chart.Hooks)
	}
}
