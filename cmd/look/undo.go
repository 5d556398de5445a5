package look

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/installer/plan"
)

func newHistoryUndo(a *cli.App) *cobra.Command {
	var flags cli.ChangeFlags
	command := &cobra.Command{
		Use:   "undo [ID]",
		Short: "Abandon or reverse a transaction",
		Long: `Abandon a transaction that is unfinished, or reverse one that has finished: what
it installed is removed, what it upgraded is rolled back, and what it removed is
installed again.

With no ID, take the namespace's unfinished transaction, or else its newest. If
the unfinished one is itself an undo, finish it.`,
		Example: "  kpkg history undo\n  kpkg history undo 3f9a01bc",
		Args:    cli.Takes(0, 1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.Transact(command.Context(), &flags, func(ctx context.Context, t *cli.Target) (*plan.Plan, error) {
				return t.Installer.Undo(ctx, t.Place, strings.Join(args, ""))
			})
		},
	}
	flags.AddTo(command)
	flags.AddProgramFlags(command, true)
	return command
}
