package installer

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/state"
)

// Run plans one of an instance's actions.
func (in *Installer) Run(ctx context.Context, place installed.Place, name string, call protocol.ActionCall) (*plan.Plan, error) {
	inst, err := installed.LoadPresent(ctx, in.store, place, name)
	if err != nil {
		return nil, err
	}
	c := txn.NewChange(inst)
	c.Op, c.Action = state.OpRun, &call
	if err := c.Admit(); err != nil {
		return nil, err
	}
	var names, lines []string
	for _, action := range c.Current.Actions() {
		names, lines = append(names, action.Name), append(lines, fmt.Sprintf("\n  %s: %s", action.Name, action.Summary))
	}
	switch near := message.Suggest(call.Name, names); {
	case len(names) == 0:
		return nil, fmt.Errorf("%s %s has no actions", c.Current.Package, c.Current.Version)
	case slices.Contains(names, call.Name):
		p, err := in.planner().Plan(ctx, []*txn.Change{c})
		return p, in.redact(err)
	case near != "":
		return nil, fmt.Errorf("%s has no action %q; did you mean %s? It has:%s", name, call.Name, near, strings.Join(lines, ""))
	}
	return nil, fmt.Errorf("%s has no action %q. It has:%s", name, call.Name, strings.Join(lines, ""))
}
