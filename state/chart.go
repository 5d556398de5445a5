package state

import "encoding/json"

// ChartOutput is what a revision keeps of the chart that it applied.
type ChartOutput struct {
	// Input is a digest of the chart and its values.
	Input string `json:"input"`
	// Revision and IsUpgrade are what the templates were told. They are told the same again while Input stays the same.
	Revision  int  `json:"revision"`
	IsUpgrade bool `json:"isUpgrade,omitempty"`
	// Saw lists the instance's own objects that the templates' lookups found.
	Saw []ObjectID `json:"saw,omitempty"`
	// Hooks holds the hooks of every event, before the user's patches.
	Hooks []json.RawMessage `json:"hooks,omitempty"`
	// Draws says that the instance's generated secrets hold values that the templates drew.
	Draws bool `json:"draws,omitempty"`
	// SharedCRDs names those of the chart's CRDs that are someone else's.
	SharedCRDs []string `json:"sharedCRDs,omitempty"`
}
