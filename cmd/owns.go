package cmd

import (
	"strings"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/installer"
)

func newOwns(a *app) *cobra.Command {
	var output format
	command := &cobra.Command{
		Use:     "owns KIND/NAME",
		Short:   "Show which instance an object belongs to",
		Example: "  kpkg owns deploy/caddy\n  kpkg owns pod/postgresql-0",
		Args:    takes(1, 2),
		RunE: func(command *cobra.Command, args []string) error {
			kind, name, _ := strings.Cut(strings.Join(args, "/"), "/")
			if kind == "" || name == "" {
				return usagef("name the object as KIND/NAME, as in deployment/caddy")
			}
			t, err := a.connect(command.Context(), installer.Options{})
			if err != nil {
				return err
			}
			ownership, err := t.Owner(command.Context(), t.place, kind, name)
			if err != nil {
				return err
			}
			owner := listedOf(ownership.Summary)
			if output != "" {
				return emit(a.out, output, struct {
					installer.Ownership
					Owner listed `json:"owner"`
				}{ownership, owner})
			}
			through := ""
			if ownership.Through != nil {
				through = ", through " + ownership.Through.String()
			}
			a.out.line(ownership.Object, " belongs to ", bold(owner.Name), " (", owner.Package, " ", owner.Version, ", ", owner.statusText(), ") in namespace ", owner.Namespace, through)
			return nil
		},
	}
	output.addTo(command)
	return command
}
