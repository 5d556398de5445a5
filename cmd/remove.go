package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/state"
)

func newRemove(a *app) *cobra.Command {
	var (
		flags changeFlags
		purge bool
	)
	command := &cobra.Command{
		Use:     "remove NAME...",
		Aliases: []string{"uninstall"},
		Short:   "Remove instances, and keep their data",
		Long: `Run the instances' uninstall code, then delete their objects.

Claims, CRDs, namespaces and generated secrets are kept, and a new install takes
them back. Only --purge deletes them, at the time or later.`,
		Example: `  kpkg remove caddy

  # Delete the data too
  kpkg remove postgresql --purge

  # When the package's program is broken or gone
  kpkg remove app --no-hooks`,
		Args: takes(1, -1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.transact(command.Context(), &flags, func(ctx context.Context, t *target) (*installer.Plan, error) {
				return t.Remove(ctx, t.place, args, purge)
			})
		},
	}
	command.Flags().BoolVar(&purge, "purge", false, "delete the instance's data too")
	flags.addTo(command)
	flags.addProgramFlags(command, true)
	return command
}

func newForget(a *app) *cobra.Command {
	var yes, dryRun bool
	command := &cobra.Command{
		Use:   "forget NAME",
		Short: "Stop managing an instance, and delete none of its objects",
		Long: `Drop an instance's record and history, and take kpkg's marks off its objects.
They keep running. No package code runs, and a damaged record is no obstacle.`,
		Example: "  kpkg forget caddy",
		Args:    takes(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			t, err := a.connect(ctx, installer.Options{Timeout: defaultTimeout})
			if err != nil {
				return err
			}
			summary, err := t.Locate(ctx, t.place, args[0])
			if err != nil {
				return err
			}
			t.introduce(a.out, "\n")
			a.out.line("kpkg will forget ", summary.Name, " in namespace ", summary.Namespace, ", with its history. Its objects stay.\n")
			// Only an installed instance has dependents to warn of.
			if why, err := t.Why(ctx, t.place, args[0]); err == nil {
				for _, dependent := range why.NeededBy {
					a.out.warn(dependent.Name, " ", dependent.Relation, ", and will then need --provided to be upgraded")
				}
				for _, provider := range summary.Relations.Providers() {
					a.out.warn("it uses ", provider.Name, ", which kpkg will no longer keep for it: see `kpkg mark user`")
				}
			}
			if dryRun {
				return nil
			}
			if !yes {
				if err := a.confirm(ctx, func(context.Context) {}); err != nil {
					return err
				}
			}
			if err := t.Forget(ctx, summary.Key()); err != nil {
				return err
			}
			t.remember([]*state.Record{state.NewRecord(summary.Key())})
			a.out.line(green("Complete!"))
			return nil
		},
	}
	command.Flags().BoolVarP(&yes, "yes", "y", false, "don't ask first")
	command.Flags().BoolVar(&dryRun, "dry-run", false, "say what would be forgotten, and change nothing")
	return command
}

func newAutoremove(a *app) *cobra.Command {
	var (
		flags      changeFlags
		all, purge bool
	)
	command := &cobra.Command{
		Use:   "autoremove",
		Short: "Remove the dependencies that nothing needs",
		Long: `Remove the instances that came as dependencies and that nothing needs any more:
in the namespace, and the cluster-scoped ones. Their data is kept.`,
		Example: "  kpkg remove miniflux\n  kpkg autoremove",
		Args:    takes(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			return a.transact(command.Context(), &flags, func(ctx context.Context, t *target) (*installer.Plan, error) {
				return t.Autoremove(ctx, t.place, all, purge)
			})
		},
	}
	addAllNamespaces(command, &all)
	command.Flags().BoolVar(&purge, "purge", false, "delete their data too")
	flags.addTo(command)
	flags.addProgramFlags(command, true)
	return command
}
