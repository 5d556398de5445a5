package look

import (
	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/cmd/view"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/state"
)

func newStatus(a *cli.App) *cobra.Command {
	var output format.Output
	command := &cobra.Command{
		Use:     "status NAME",
		Short:   "Show an instance's version, values and health",
		Long:    "Show an instance's version, values and health, and any change that is unfinished.",
		Example: "  kpkg status caddy",
		Args:    cli.Takes(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			t, err := a.Connect(command.Context(), installer.Options{})
			if err != nil {
				return err
			}
			status, err := t.Installer.Inspector().Status(command.Context(), t.Place, args[0])
			if err != nil {
				return err
			}
			if status.Record != nil {
				t.Remember([]*state.Record{status.Record})
			}
			if output != "" {
				return format.Emit(a.Out, output, view.Describe(status))
			}
			view.Status(a.Out, status, view.Describe(status))
			return nil
		},
	}
	output.AddTo(command)
	return command
}
