package pkgvalues

import "encoding/json"

// ChartSetting is a program's setting whose value goes to the chart that the program carries.
type ChartSetting struct {
	// Key is the setting's name, and Chart the chart's.
	Key, Chart string
}

// ChartSetting returns the top-level setting that holds a chart's values, if the schema has one.
func (s *Schema) ChartSetting() (ChartSetting, bool) {
	for _, key := range s.root.properties() {
		child, _ := s.root.child(key)
		if chart, _ := child.keyword(keywordChartValues).(string); chart != "" {
			return ChartSetting{Key: key, Chart: chart}, true
		}
	}
	return ChartSetting{}, false
}

// Holding returns the program's values in which only this setting is set, to a chart's values.
func (c ChartSetting) Holding(chartValues json.RawMessage) (json.RawMessage, error) {
	values, err := decodeObject(chartValues)
	if err != nil || len(values) == 0 {
		return nil, err
	}
	return encodeValues(map[string]any{c.Key: values})
}

// HoldsChartValues reports whether any of the settings are a chart's, of which no schema says which are secret.
func (s *Schema) HoldsChartValues() bool {
	_, has := s.ChartSetting()
	return has || s.IsChart()
}
