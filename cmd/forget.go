package cmd

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/state"
)

func newForget(a *app) *cobra.Command {
	var flags recordFlags
	command := &cobra.Command{
		Use:   "forget NAME",
		Short: "Stop managing an instance, and delete none of its objects",
		Long: `Drop an instance's record and history, and take kpkg's marks off its objects.
They keep running, and what they depend on is marked as the user's. No package
code runs, and a record that is damaged, newer or gone is no obstacle.`,
		Example: "  kpkg forget caddy",
		Args:    takes(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			t, err := a.connect(ctx, installer.Options{Timeout: defaultTimeout})
			if err != nil {
				return err
			}
			summary, err := t.Locate(ctx, t.place, args[0])
			if lost, ok := errors.AsType[*installer.LostRecordError](err); ok {
				summary, err = state.NewRecord(lost.Key).Summary(), nil
			}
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
					a.out.line("It uses ", provider.Name, ", which autoremove will leave alone.")
				}
			}
			return a.changeRecord(ctx, flags, func(ctx context.Context) error {
				if err := t.Forget(ctx, summary.Key()); err != nil {
					return err
				}
				t.remember([]*state.Record{state.NewRecord(summary.Key())})
				return nil
			})
		},
	}
	flags.addTo(command)
	return command
}
