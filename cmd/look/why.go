package look

import (
	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/cmd/view"
	"kpkg.dev/kpkg/installer"
)

func newWhy(a *cli.App) *cobra.Command {
	var output format.Output
	command := &cobra.Command{
		Use:     "why NAME",
		Short:   "Show what needs an instance",
		Example: "  kpkg why postgresql",
		Args:    cli.Takes(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			t, err := a.Connect(command.Context(), installer.Options{})
			if err != nil {
				return err
			}
			why, err := t.Installer.Inspector().Why(command.Context(), t.Place, args[0])
			switch {
			case err != nil:
				return err
			case output != "":
				return format.Emit(a.Out, output, why)
			}
			view.Why(a.Out, why)
			if why.Unseen != "" {
				a.Err.Warn("you can't list what depends on it in: ", why.Unseen)
			}
			return nil
		},
	}
	output.AddTo(command)
	return command
}
