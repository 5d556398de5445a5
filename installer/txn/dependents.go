package txn

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/serve"
	"kpkg.dev/kpkg/state"
)

// Server returns what serves the instance's dependents in this pass.
func (f *Forward) Server() *serve.Server { return f.server }

// addDependent tells the provider's pass of a dependent. Outcome returns what that one's pass has found so far.
func (f *Forward) addDependent(c *Change, runs bool, outcome func() (boundTo []string, cutShort bool)) {
	leaves := func() bool {
		boundTo, cutShort := outcome()
		stoppedAsking := c.Target != nil && !cutShort && !slices.Contains(boundTo, f.change.Key.From(c.Namespace))
		return c.Op.Removes() || stoppedAsking
	}
	f.server.Dependents = append(f.server.Dependents, serve.Dependent{Binding: c.BindingWith(f.change.Key), Op: c.Op, Runs: runs, Leaves: leaves})
}

// bindKnown brings the existing bindings up to date if the provider has a new revision, and makes those that the plan showed.
func (f *Forward) bindKnown(ctx context.Context) error {
	c := f.change
	if !c.Binds() {
		return nil
	}
	var existing []state.Binding
	if c.Target != nil {
		existing = f.server.Staying()
	}
	// A rollback may bring back data from before a binding, but it must work with no program too.
	if len(existing) > 0 && c.Backward() && (f.env.Options.NoHooks || !f.hasPackage(ctx, c.Target)) {
		var names []string
		for _, binding := range existing {
			names = append(names, binding.String())
		}
		f.backend.Warn(fmt.Sprintf("the bindings of %s are not renewed, as the program of %s doesn't run: reinstall any that stops working",
			strings.Join(names, ", "), c.Target.Version))
		existing = nil
	}
	var planned map[string]state.Binding
	if f.plan != nil {
		planned = f.plan.bindings
	}
	return f.server.Renew(ctx, existing, planned)
}
