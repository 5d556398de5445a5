package protocol

import "encoding/json"

// RenderChart has the host render a Helm chart, as the release that the instance is. The reply has Chart.
// A program may render one chart in each install or upgrade, outside any step.
type RenderChart struct {
	// Files holds the chart's files, by their slash-separated paths from its folder. Archive, a .tgz, may take its place.
	Files   map[string][]byte `json:"files,omitempty"`
	Archive []byte            `json:"archive,omitempty"`
	// Values is a JSON object, which is laid over the chart's values.yaml.
	Values json.RawMessage `json:"values,omitempty"`
}

// Chart is a rendered chart. As an effect, it is applied as Helm would: the CRDs, the hooks for before, the objects, and the hooks
// for after. The host keeps the other hooks, and runs them for a rollback, a removal or a test.
type Chart struct {
	// CRDs holds the objects of the crds folders. One that is someone else's is used as it is.
	CRDs    []json.RawMessage `json:"crds,omitempty"`
	Objects []json.RawMessage `json:"objects,omitempty"`
	// Hooks holds the objects that have a helm.sh/hook annotation.
	Hooks []json.RawMessage `json:"hooks,omitempty"`
	Notes string            `json:"notes,omitempty"`
}
