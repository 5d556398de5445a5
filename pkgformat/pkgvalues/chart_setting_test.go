package pkgvalues

import (
	"slices"
	"testing"
)

func TestChartSettingTakesValuesAsAChartDoes(t *testing.T) {
	schema, err := ParseSchema([]byte(`{"properties":{"apiKey":{"type":"string"},"chart":{"type":"object","x-kpkg-chart-values":"app"}}}`))
	if err != nil {
		t.Fatal(err)
	}
	setting, _ := schema.ChartSetting()
	stored, err := setting.Holding([]byte(`{"db":{"password":"hunter22"},"probe":{"path":"/"}}`))
	if err != nil || setting.Chart != "app" {
		t.Fatal(setting, err)
	}
	edit, err := FromFile("values.yaml", []byte("apiKey: plain\nchart: {probe: null, limits: {cpu: null}}"))
	if err != nil {
		t.Fatal(err)
	}
	values, err := schema.Edit(stored, []Edit{edit})
	if want := `{"apiKey":"plain","chart":{"db":{"password":"hunter22"},"limits":{"cpu":null},"probe":null}}`; string(values) != want {
		t.Errorf("got %s (%v), want %s", values, err, want)
	}
	if hidden := schema.MarkedValues(values, nil); !slices.Equal(hidden, []string{"hunter22"}) {
		t.Errorf("the hidden values are %q", hidden)
	}
}
