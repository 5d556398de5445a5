package change

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/state"
)

func newForget(a *cli.App) *cobra.Command {
	var flags cli.RecordFlags
	command := &cobra.Command{
		Use:   "forget NAME",
		Short: "Stop managing an instance, and delete none of its objects",
		Long: `Drop an instance's record and history, and take kpkg's marks off its objects.
They keep running, and what they depend on is marked as the user's. No package
code runs, and a record that is damaged, newer or gone is no obstacle.`,
		Example: "  kpkg forget caddy",
		Args:    cli.Takes(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			t, err := a.Connect(ctx, installer.Options{Timeout: cli.DefaultTimeout})
			if err != nil {
				return err
			}
			summary, err := installed.Locate(ctx, t.Installer.Store(), t.Place, args[0])
			if lost, ok := errors.AsType[*instance.LostRecordError](err); ok {
				summary, err = state.NewRecord(lost.Key).Summary(), nil
			}
			if err != nil {
				return err
			}
			t.Introduce(a.Out, "\n")
			a.Out.Line("kpkg will forget ", summary.Name, " in namespace ", summary.Namespace, ", with its history. Its objects stay.\n")
			// Only an installed instance has dependents to warn of.
			if why, err := t.Installer.Inspector().Why(ctx, t.Place, args[0]); err == nil {
				for _, dependent := range why.NeededBy {
					a.Out.Warn(dependent.Name, " ", dependent.Relation, ", and will then need --provided to be upgraded")
				}
				for _, provider := range summary.Relations.Providers() {
					a.Out.Line("It uses ", provider.From(summary.Namespace), ", which autoremove will leave alone.")
				}
			}
			return a.ChangeRecord(ctx, flags, func(ctx context.Context) error {
				if err := t.Installer.Forget(ctx, summary.Key()); err != nil {
					return err
				}
				t.Remember([]*state.Record{state.NewRecord(summary.Key())})
				return nil
			})
		},
	}
	flags.AddTo(command)
	return command
}
