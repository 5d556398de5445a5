package cmd

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/installer"
)

func newHistoryUndo(a *app) *cobra.Command {
	var flags changeFlags
	command := &cobra.Command{
		Use:   "undo [ID]",
		Short: "Abandon or reverse a transaction",
		Long: `Abandon a transaction that is unfinished, or reverse one that has finished: what
it installed is removed, what it upgraded is rolled back, and what it removed is
installed again.

With no ID, take the namespace's unfinished transaction, or else its newest. If
the unfinished one is itself an undo, finish it.`,
		Example: "  kpkg history undo\n  kpkg history undo 3f9a01bc",
		Args:    takes(0, 1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.transact(command.Context(), &flags, func(ctx context.Context, t *target) (*installer.Plan, error) {
				return t.Undo(ctx, t.place, strings.Join(args, ""))
			})
		},
	}
	flags.addTo(command)
	flags.addProgramFlags(command, true)
	return command
}

func newRollback(a *app) *cobra.Command {
	var flags changeFlags
	command := &cobra.Command{
		Use:   "rollback NAME [REVISION]",
		Short: "Return an instance to an earlier revision",
		Long: `Return an instance to an earlier revision: by default, the one before this.
After a rollback, only a named revision is returned to, so a retry does no harm.

The newer version's code undoes the steps that it ran. Then the revision's
objects and values are restored from the record, with no need for the registry.
The plan says what can't be undone. "kpkg history NAME" lists the revisions.`,
		Example: "  kpkg rollback caddy\n  kpkg rollback postgresql 3 --dry-run",
		Args:    takes(1, 2),
		RunE: func(command *cobra.Command, args []string) error {
			var number int
			if len(args) == 2 {
				var err error
				number, err = strconv.Atoi(args[1])
				if err != nil || number < 1 {
					return usagef("%q is not a revision's number; `kpkg history %s` lists them", args[1], args[0])
				}
			}
			return a.transact(command.Context(), &flags, func(ctx context.Context, t *target) (*installer.Plan, error) {
				return t.Rollback(ctx, t.place, args[0], number)
			})
		},
	}
	flags.addTo(command)
	flags.addProgramFlags(command, true)
	return command
}
