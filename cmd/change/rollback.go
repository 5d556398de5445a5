package change

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/installer/plan"
)

func newRollback(a *cli.App) *cobra.Command {
	var flags cli.ChangeFlags
	command := &cobra.Command{
		Use:   "rollback NAME [REVISION]",
		Short: "Return an instance to an earlier revision",
		Long: `Return an instance to an earlier revision: by default, the one before this.
After a rollback, only a named revision is returned to, so a retry does no harm.

The newer version's code undoes the steps that it ran. Then the revision's
objects and values are restored from the record, with no need for the registry.
The plan says what can't be undone. "kpkg history NAME" lists the revisions.`,
		Example: "  kpkg rollback caddy\n  kpkg rollback postgresql 3 --dry-run",
		Args:    cli.Takes(1, 2),
		RunE: func(command *cobra.Command, args []string) error {
			var number int
			if len(args) == 2 {
				var err error
				number, err = strconv.Atoi(args[1])
				if err != nil || number < 1 {
					return cli.Usagef("%q is not a revision's number; `kpkg history %s` lists them", args[1], args[0])
				}
			}
			return a.Transact(command.Context(), &flags, func(ctx context.Context, t *cli.Target) (*plan.Plan, error) {
				return t.Installer.Rollback(ctx, t.Place, args[0], number)
			})
		},
	}
	flags.AddTo(command)
	flags.AddProgramFlags(command, true)
	return command
}
