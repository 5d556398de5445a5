package change

import (
	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/replay"
	"kpkg.dev/kpkg/hooks/protocol"
)

func newRun(a *cli.App) *cobra.Command {
	var flags cli.ChangeFlags
	command := &cobra.Command{
		Use:   "run NAME ACTION [ARGUMENT...]",
		Short: "Run one of an instance's actions",
		Long: "Run one of an instance's actions, as a transaction. `kpkg status NAME` lists them.\n\n" +
			"A read-only action runs at once: it has no plan, question, lock or history.",
		Example: `  kpkg run postgresql backup
  kpkg run postgresql list-backups
  kpkg run postgresql rotate-password -y

  # A chart's tests
  kpkg run grafana test`,
		Args: cli.Takes(2, -1),
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) > 2 && command.Flags().Changed(replay.SavePlanFlag) {
				return cli.Usagef("the plan of an action with arguments can't be saved, as they may be secret\nReview it with --dry-run")
			}
			return a.RunAction(command.Context(), &flags, args[0], protocol.ActionCall{Name: args[1], Args: args[2:]})
		},
	}
	flags.AddTo(command)
	flags.AddProgramFlags(command, false)
	return command
}
