package plan

import (
	"kpkg.dev/kpkg/installer/diff"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/state"
)

// ObjectChange is what a change does to one object.
type ObjectChange struct {
	state.ObjectID `json:",inline"`
	Action         ssa.Action `json:"action"`
	// Reason says why an object is kept, where its kind doesn't.
	Reason string `json:"reason,omitempty"`
	// Provisional says that the run may write it otherwise, as it depends on a result.
	Provisional bool `json:"provisional,omitempty"`
	// DiffText is filled by [Plan.AddDiffs].
	DiffText string `json:"diff,omitempty"`

	before, after *object.Object
	secrets       *secret.Redactor
}

// AddDiffs puts each object's diff into the plan's data.
func (p *Plan) AddDiffs() {
	for _, change := range p.Changes {
		for _, obj := range change.Objects {
			obj.DiffText = obj.Diff()
		}
	}
}

// States returns the object before the change and after, with its secrets. Either is nil where there is none.
func (c *ObjectChange) States() (before, after *object.Object) { return c.before, c.after }

// Diff returns the change as a unified diff of YAML, with no secret in it. A deletion has none.
func (c *ObjectChange) Diff() string {
	if c.after == nil || c.Action == ssa.Unchanged || c.Action == ssa.Keep {
		return ""
	}
	return diff.Unified(c.before, c.after, c.secrets)
}
