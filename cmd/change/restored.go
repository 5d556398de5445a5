package change

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/plan"
)

// takeUpRestored is `kpkg recover` for a whole namespace. The objects can be planned only once the records are this namespace's.
func takeUpRestored(ctx context.Context, a *cli.App, t *cli.Target, flags *cli.ChangeFlags) error {
	restored, err := t.Installer.FindRestored(ctx, t.Place.Namespace)
	if err != nil {
		return err
	}
	if len(restored) > 0 {
		showRestored(a, t, flags, restored)
		if flags.Preview {
			a.ScreenFor(flags.Output).Line("This was a dry run: nothing was changed.")
			return nil
		}
		if !flags.Yes {
			if err := a.Confirm(ctx); err != nil {
				return err
			}
		}
		if err := t.Installer.TakeUp(ctx, restored); err != nil {
			return err
		}
	}
	moved := slices.ContainsFunc(restored, func(r *installer.Restored) bool { return r.From != "" && r.Current != nil })
	if len(restored) > 0 && !moved && flags.Output == "" {
		a.Out.Line("Complete! To see what the backup lacked, run `kpkg verify -n ", t.Place.Namespace, "`.")
	} else {
		err = a.Transact(ctx, flags, func(ctx context.Context, t *cli.Target) (*plan.Plan, error) { return t.Installer.Rehome(ctx, t.Place) })
	}
	if err != nil && moved {
		err = fmt.Errorf("%w\nThe records are taken up, but the objects may still refer to their original's namespace: run this again to finish", err)
	}
	lost, listErr := t.Installer.Store().LostRecords(ctx, t.Place.Namespace)
	for _, record := range lost {
		err = errors.Join(err, record)
	}
	return errors.Join(err, listErr)
}

func showRestored(a *cli.App, t *cli.Target, flags *cli.ChangeFlags, restored []*installer.Restored) {
	out := a.ScreenFor(flags.Output)
	t.Introduce(out, "\n")
	out.Line("kpkg will take up what was restored into namespace ", t.Place.Namespace, ":")
	for _, r := range restored {
		if r.From == "" {
			out.Line("  ", r.Key.Name)
			continue
		}
		out.Line("  ", r.Key.Name, ", from namespace ", r.From)
		for _, id := range r.Outside {
			out.Line("    with ", id.String(), ", which is outside the namespace")
		}
	}
	for _, r := range restored {
		if r.ValuesNameOriginal {
			out.Warn(r.Key.Name, ": its values mention ", r.From, ", and stay as they are: see `kpkg status ", r.Key.Name, r.Key.NamespaceFlag(), "`")
		}
	}
}
