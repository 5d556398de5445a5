package look

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/safekeeping"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/restore"
)

func newHistoryUndo(a *cli.App) *cobra.Command {
	var flags safekeeping.RestoreFlags
	command := &cobra.Command{
		Use:   "undo [ID]",
		Short: "Abandon or reverse a transaction",
		Long: `Abandon a transaction that is unfinished, or reverse one that has finished: what
it installed is removed, what it upgraded is rolled back, and what it removed is
installed again. A restore over live data is reversed from the copy that it made,
which needs the key of its backup.

With no ID, take the namespace's unfinished transaction, or else its newest. If
the unfinished one is itself an undo, finish it.`,
		Example: "  kpkg history undo\n  kpkg history undo 3f9a01bc",
		Args:    cli.Takes(0, 1),
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			err := a.Transact(ctx, &flags.ChangeFlags, func(ctx context.Context, t *cli.Target) (*plan.Plan, error) {
				return t.Installer.Undo(ctx, t.Place, strings.Join(args, ""))
			})
			if way, isRestore := errors.AsType[*restore.Way](err); isRestore {
				return safekeeping.UndoRestore(ctx, a, &flags, way)
			}
			return err
		},
	}
	flags.AddTo(command)
	flags.AddProgramFlags(command, true)
	return cli.Savable(command)
}
