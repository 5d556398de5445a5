package cli

import (
	"context"
	"strings"

	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/plan"
)

// RunAction runs an instance's action: at once if it is read-only, and else as a transaction.
func (a *App) RunAction(ctx context.Context, flags *ChangeFlags, name string, call protocol.ActionCall) error {
	t, err := a.ConnectForChange(ctx, flags)
	if err != nil {
		return err
	}
	action, err := t.Installer.FindReadOnly(ctx, t.Place, name, call)
	switch {
	case err != nil:
		return err
	case action == nil:
		return a.transact(ctx, t, flags, func(ctx context.Context, t *Target) (*plan.Plan, error) {
			return t.Installer.Run(ctx, t.Place, name, call)
		})
	case savingIn(ctx) != nil || applyingIn(ctx) != nil:
		return Usagef("the action %s only reads, so it has no plan to save or apply", call.Name)
	case flags.Preview && flags.Output != "":
		return format.Emit(a.Out, flags.Output, report{Plan: plan.Empty(), DryRun: true})
	case flags.Preview:
		a.Out.Line("The action ", call.Name, " only reads, so it has no plan. This was a dry run: it was not run.")
		return nil
	}
	result, err := action.Run(ctx)
	if err != nil {
		return err
	}
	if flags.Output != "" {
		return format.Emit(a.Out, flags.Output, report{Plan: plan.Empty(), Result: result})
	}
	for _, note := range result.Notes {
		a.Out.Line(strings.TrimRight(note.Text, "\n"))
	}
	return nil
}
