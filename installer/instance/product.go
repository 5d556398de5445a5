package instance

import (
	"encoding/json"
	"maps"

	"kpkg.dev/kpkg/installer/helm"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// Product is what a run of a program, or one of its steps, has made.
type Product struct {
	Objects object.Inventory
	Exports map[string]json.RawMessage
	Notes   []string
	Steps   []string
	Secrets []state.SecretSpec
	// Patches are those that the program made to its own objects.
	Patches []state.ObjectPatch
	// BoundTo names the providers that have made a binding for it.
	BoundTo []string
	// Requests holds what it has sent with its binds, by the entries of BoundTo.
	Requests map[string]json.RawMessage
	// Asked names the dependencies that the program has asked for.
	Asked []string
	// Chart is set if it has applied a chart, and TakesOver if it has done so in the place of a Helm release.
	Chart     *state.ChartOutput
	TakesOver helm.Release
}

// Output returns the product as a record stores it.
func (p *Product) Output() state.Output {
	return state.Output{
		Objects: p.Objects.Encoded(), Exports: p.Exports, Notes: p.Notes, Steps: p.Steps, Bound: p.BoundTo, Requests: p.Requests,
		Secrets: p.Secrets, Patches: p.Patches, Chart: p.Chart,
	}
}

// AddExports lays exports over those that it has.
func (p *Product) AddExports(exports map[string]json.RawMessage) {
	if p.Exports == nil && len(exports) > 0 {
		p.Exports = map[string]json.RawMessage{}
	}
	maps.Copy(p.Exports, exports)
}
