package sdk

import (
	"encoding/json"
	"slices"
)

// Names returns the names of the chart's objects of a kind, which often depend on its values. It leaves out hooks and the folder crds.
func (chart *Chart) Names(kind string) []string {
	var names []string
	for _, object := range chart.Objects {
		head := readHeader(object)
		if head.Kind == kind {
			names = append(names, head.Metadata.Name)
		}
	}
	return names
}

// Take moves the objects that [Chart.Names] names out of the chart, for the program to give to [Context.Apply] later than the rest.
func (chart *Chart) Take(kind string) []json.RawMessage {
	var taken []json.RawMessage
	chart.Objects = slices.DeleteFunc(chart.Objects, func(object json.RawMessage) bool {
		if readHeader(object).Kind != kind {
			return false
		}
		taken = append(taken, object)
		return true
	})
	return taken
}
