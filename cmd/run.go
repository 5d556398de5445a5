package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer"
)

func newRun(a *app) *cobra.Command {
	var flags changeFlags
	command := &cobra.Command{
		Use:   "run NAME ACTION [ARGUMENT...]",
		Short: "Run one of an instance's actions",
		Long:  "Run one of an instance's actions, as a transaction. `kpkg status NAME` lists them.",
		Example: `  kpkg run postgresql backup
  kpkg run postgresql rotate-password -y`,
		Args: takes(2, -1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.transact(command.Context(), &flags, func(ctx context.Context, t *target) (*installer.Plan, error) {
				return t.Run(ctx, t.place, args[0], protocol.ActionCall{Name: args[1], Args: args[2:]})
			})
		},
	}
	flags.addTo(command)
	flags.addProgramFlags(command, false)
	return command
}
