package safekeeping

import (
	"context"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/installer/plan"
)

func newRotate(a *cli.App) *cobra.Command {
	var (
		flags     cli.ChangeFlags
		dependent string
	)
	command := &cobra.Command{
		Use:   "rotate NAME [SECRET...]",
		Short: "Renew a generated secret, and restart what uses it",
		Long: `Give an instance's generated secrets, or those of one of its bindings, new values,
and restart the workloads that use them. The old login stops working only when
no pod has it any more. After a kill, the login in the Secret works, and the same
command finishes the change.

With no SECRET, it lists the choices, unless there is just one.`,
		Example: `  # The password of shop's database
  kpkg rotate postgresql --for shop

  kpkg rotate shop env.SECRET_KEY_BASE`,
		Args: cli.Takes(1, -1),
		RunE: func(command *cobra.Command, args []string) error {
			if dependent != "" && len(args) > 1 {
				return cli.Usagef("--for renews all the secrets of a binding: name none")
			}
			return a.Transact(command.Context(), &flags, func(ctx context.Context, t *cli.Target) (*plan.Plan, error) {
				return t.Installer.Rotate(ctx, t.Place, args[0], dependent, args[1:])
			})
		},
	}
	command.Flags().StringVar(&dependent, "for", "", "renew the login of this `dependent`")
	flags.AddTo(command)
	flags.AddProgramFlags(command, false)
	return cli.Savable(command)
}
