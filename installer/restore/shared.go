package restore

import (
	"fmt"
	"maps"

	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/state"
)

// transfer is one dependent's data, on its way from a saved provider to the one that it uses now.
type transfer struct {
	from *part
	// savedAs is the binding's name in the backup. It differs from the new one if the dependent has changed its place among the namespaces.
	savedAs string
	to      state.Binding
}

// check refuses to load data under a new name into a provider that still has it under the old one.
// Code that goes by the names inside its dump would replace that.
func (t transfer) check(provider *state.Record, requirement string) error {
	original := provider.Binding(t.savedAs)
	if original == nil || t.savedAs == t.to.Dependent {
		return nil
	}
	return fmt.Errorf("%s has the data of %s, and can't take a copy of that for another dependent\nGive the copy a provider of its own, with --use %s=", provider.Key, original, requirement)
}

// inputFor returns the saved input, but for what it says of other instances. A backup brings back data and values:
// it doesn't change whom a running instance serves or uses, and a proof reaches no other namespace.
func (r *Restorer) inputFor(p *part, live instance.Instance) *state.Input {
	input := p.Input
	switch {
	case r.Proof:
		input.Serves, input.Use = nil, maps.Clone(input.Use)
		maps.DeleteFunc(input.Use, func(_, provider string) bool { return state.ParseKey(provider, "").Namespace != "" })
	case live.Current != nil && r.Undoes == "":
		input.Serves, input.Use = live.Current.Input.Serves, live.Current.Input.Use
	}
	return &input
}
