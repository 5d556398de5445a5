package look

import (
	"slices"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/cmd/view"
	"kpkg.dev/kpkg/state"
)

// historyQuery is what `history` and `history info` share.
type historyQuery struct {
	scope  cli.ScopeFlags
	output format.Output
}

func (q *historyQuery) addTo(command *cobra.Command) {
	q.scope.AddTo(command)
	q.output.AddTo(command)
}

func newHistory(a *cli.App) *cobra.Command {
	var query historyQuery
	command := &cobra.Command{
		Use:   "history [NAME]",
		Short: "List, inspect and undo transactions",
		Long: `List who changed what and when, oldest first: in the namespace, or for one instance.
Each instance keeps its last 50 transactions and its last 10 revisions.`,
		Example: `  kpkg history caddy
  kpkg history info last
  kpkg history undo`,
		Args: cli.Takes(0, 1),
		RunE: func(command *cobra.Command, args []string) error {
			transactions, err := a.Transactions(command.Context(), query.scope)
			if err != nil {
				return err
			}
			shown := []state.Transaction{}
			for _, tx := range transactions {
				if len(args) > 0 {
					tx.Parts = slices.DeleteFunc(tx.Parts, func(part state.Part) bool { return part.Name != args[0] })
				}
				if len(tx.Parts) > 0 {
					shown = append(shown, tx)
				}
			}
			switch {
			case query.output != "":
				return format.Emit(a.Out, query.output, shown)
			case len(shown) == 0:
				a.Err.Line("There is no history here.")
			default:
				view.History(a.Out, shown, query.scope.All)
			}
			return nil
		},
	}
	query.addTo(command)
	command.AddCommand(newHistoryInfo(a), newHistoryUndo(a))
	return command
}

func newHistoryInfo(a *cli.App) *cobra.Command {
	var query historyQuery
	command := &cobra.Command{
		Use:     "info ID",
		Short:   "Show one transaction",
		Long:    "Show one transaction. The ID may be shortened, or be `last`.",
		Example: "  kpkg history info last",
		Args:    cli.Takes(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			transactions, err := a.Transactions(command.Context(), query.scope)
			if err != nil {
				return err
			}
			tx, err := state.FindTransaction(transactions, args[0])
			if err != nil {
				return err
			}
			if query.output != "" {
				return format.Emit(a.Out, query.output, tx)
			}
			view.Transaction(a.Out, tx)
			return nil
		},
	}
	query.addTo(command)
	return command
}
