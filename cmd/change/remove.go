package change

import (
	"context"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/installer/plan"
)

func newRemove(a *cli.App) *cobra.Command {
	var (
		flags cli.ChangeFlags
		purge bool
	)
	command := &cobra.Command{
		Use:     "remove NAME...",
		Aliases: []string{"uninstall"},
		Short:   "Remove instances, and keep their data",
		Long: `Run the instances' uninstall code, then delete their objects.

Data is kept, and a new install takes it back with its settings: claims and what
owns them, CRDs, namespaces, generated secrets, and objects marked to be kept.
Only --purge deletes it, at the time or later, and a purge can't be undone.`,
		Example: `  kpkg remove caddy

  # Delete the data too
  kpkg remove postgresql --purge

  # When the package's program is broken or gone
  kpkg remove app --no-hooks`,
		Args: cli.Takes(1, -1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.Transact(command.Context(), &flags, func(ctx context.Context, t *cli.Target) (*plan.Plan, error) {
				return t.Installer.Remove(ctx, t.Place, args, purge)
			})
		},
	}
	command.Flags().BoolVar(&purge, "purge", false, "delete the instance's data too")
	flags.AddTo(command)
	flags.AddProgramFlags(command, true)
	return command
}

func newAutoremove(a *cli.App) *cobra.Command {
	var (
		flags      cli.ChangeFlags
		all, purge bool
	)
	command := &cobra.Command{
		Use:   "autoremove",
		Short: "Remove the dependencies that nothing needs",
		Long: `Remove the instances that came as dependencies and that nothing needs any more:
in the namespace, and the cluster-scoped ones. Their data is kept.`,
		Example: "  kpkg remove miniflux\n  kpkg autoremove",
		Args:    cli.Takes(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			return a.Transact(command.Context(), &flags, func(ctx context.Context, t *cli.Target) (*plan.Plan, error) {
				return t.Installer.Autoremove(ctx, t.Place, all, purge)
			})
		},
	}
	cli.AddAllNamespaces(command, &all)
	command.Flags().BoolVar(&purge, "purge", false, "delete their data too")
	flags.AddTo(command)
	flags.AddProgramFlags(command, true)
	return command
}
