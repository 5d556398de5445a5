package installer

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/pkgformat"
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

// ReadOnlyAction is a call of an action that needs no transaction.
type ReadOnlyAction struct {
	in   *Installer
	inst instance.Instance
	call protocol.ActionCall
}

// FindReadOnly returns nil unless the call is of a read-only action. It waits for no lock.
// The package decides that and not the record, which anyone in the namespace can edit.
func (in *Installer) FindReadOnly(ctx context.Context, place installed.Place, name string, call protocol.ActionCall) (*ReadOnlyAction, error) {
	summary, err := installed.Locate(ctx, in.store, place, name)
	if err != nil {
		return nil, in.redact(err)
	}
	inst, err := in.store.Read(ctx, summary.Key())
	if state.Unreadable(err) {
		return nil, nil // it may only seem so while a change runs, and a transaction waits for that
	}
	if err != nil || inst.Active() == nil || !inst.Active().HasOwnAction(call.Name) {
		return nil, in.redact(err)
	}
	pkg, err := in.config.programs().Find(ctx, inst.Active())
	if err != nil || !slices.ContainsFunc(pkg.Actions, func(action pkgformat.Action) bool { return action.Name == call.Name && action.ReadOnly }) {
		return nil, in.redact(err)
	}
	return &ReadOnlyAction{in, inst, call}, nil
}

// Run runs the action. The result has its notes, and no transaction.
func (a *ReadOnlyAction) Run(ctx context.Context) (*Result, error) {
	notes, err := a.in.Inspector().RunReadOnly(ctx, a.inst, a.call)
	result := &Result{}
	for _, text := range notes {
		result.Notes = append(result.Notes, Note{Instance: a.inst.Key.Name, Text: text})
	}
	return result, a.in.redact(err)
}
