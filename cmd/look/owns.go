package look

import (
	"strings"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/cmd/view"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/inspect"
)

func newOwns(a *cli.App) *cobra.Command {
	var output format.Output
	command := &cobra.Command{
		Use:     "owns KIND/NAME",
		Short:   "Show which instance an object belongs to",
		Example: "  kpkg owns deploy/caddy\n  kpkg owns pod/postgresql-0",
		Args:    cli.Takes(1, 2),
		RunE: func(command *cobra.Command, args []string) error {
			kind, name, _ := strings.Cut(strings.Join(args, "/"), "/")
			if kind == "" || name == "" {
				return cli.Usagef("name the object as KIND/NAME, as in deployment/caddy")
			}
			t, err := a.Connect(command.Context(), installer.Options{})
			if err != nil {
				return err
			}
			ownership, err := t.Installer.Inspector().Owner(command.Context(), t.Place, kind, name)
			if err != nil {
				return err
			}
			owner := view.ListedOf(ownership.Summary)
			if output != "" {
				return format.Emit(a.Out, output, struct {
					inspect.Ownership
					Owner view.Listed `json:"owner"`
				}{ownership, owner})
			}
			through := ""
			if ownership.Through != nil {
				through = ", through " + ownership.Through.String()
			}
			a.Out.Line(ownership.Object, " belongs to ", terminal.Bold(owner.Name), " (", owner.Package, " ", owner.Version, ", ", owner.StatusText(), ") in namespace ", owner.Namespace, through)
			return nil
		},
	}
	output.AddTo(command)
	return command
}
