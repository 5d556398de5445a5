package sdk

import (
	"encoding/json"
	"testing"

	"kpkg.dev/kpkg/sdk/k8s"
)

func TestValuesAreMergedAsHelmDoes(t *testing.T) {
	layers := []any{json.RawMessage(`{"a":{"b":1,"c":[1,2],"d":1},"e":{"f":1}}`), nil, ChartValues(nil), json.RawMessage(`{"a":{"c":[3],"d":null},"e":"text"}`)}
	merged, err := mergeValues(layers)
	if want := `{"a":{"b":1,"c":[3],"d":null},"e":"text"}`; string(merged) != want {
		t.Errorf("got %s (%v), want %s", merged, err, want)
	}
}

func TestEditRefusesAKindOfAnotherAPI(t *testing.T) {
	const knative = `{"apiVersion":"serving.knative.dev/v1","kind":"Service","metadata":{"name":"web"}}`
	chart := &Chart{Objects: []json.RawMessage{json.RawMessage(knative)}}
	if err := Edit(chart, "web", func(*k8s.Service) {}); err == nil || string(chart.Objects[0]) != knative {
		t.Errorf("it became %s (%v)", chart.Objects[0], err)
	}
}
