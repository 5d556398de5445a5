package cmd

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/state"
)

// historyQuery is what `history` and `history info` share.
type historyQuery struct {
	scope  scopeFlags
	output format
}

func (q *historyQuery) addTo(command *cobra.Command) {
	q.scope.addTo(command)
	q.output.addTo(command)
}

func (a *app) transactions(ctx context.Context, q historyQuery) ([]state.Transaction, error) {
	t, err := a.connect(ctx, installer.Options{})
	if err != nil {
		return nil, err
	}
	if q.scope.offline {
		instances, err := a.mirrored(t, q.scope.namespace(t))
		return state.Transactions(instances), err
	}
	records, err := t.Records(ctx, q.scope.namespace(t))
	t.remember(records)
	return state.Transactions(state.Mirrors(records)), err
}

func newHistory(a *app) *cobra.Command {
	var query historyQuery
	command := &cobra.Command{
		Use:   "history [NAME]",
		Short: "List, inspect and undo transactions",
		Long: `List who changed what and when, oldest first: in the namespace, or for one instance.
Each instance keeps its last 50 transactions and its last 10 revisions.`,
		Example: `  kpkg history caddy
  kpkg history info last
  kpkg history undo`,
		Args: takes(0, 1),
		RunE: func(command *cobra.Command, args []string) error {
			transactions, err := a.transactions(command.Context(), query)
			if err != nil {
				return err
			}
			shown := []state.Transaction{}
			var rows [][]string
			for _, tx := range transactions {
				if len(args) > 0 {
					tx.Parts = slices.DeleteFunc(tx.Parts, func(part state.Part) bool { return part.Name != args[0] })
				}
				for _, part := range tx.Parts {
					name := part.Name
					if query.scope.all {
						name = part.Namespace + "/" + name
					}
					rows = append(rows, append([]string{tx.ID, timeText(part.Time), part.User, name}, partCells(part)...))
				}
				if len(tx.Parts) > 0 {
					shown = append(shown, tx)
				}
			}
			switch {
			case query.output != "":
				return emit(a.out, query.output, shown)
			case len(rows) == 0:
				a.err.line("There is no history here.")
			default:
				a.out.table("", []string{"ID", "DATE", "USER", "NAME", "OPERATION", "VERSION", "REV", "OUTCOME"}, rows)
			}
			return nil
		},
	}
	query.addTo(command)
	command.AddCommand(newHistoryInfo(a), newHistoryUndo(a))
	return command
}

func partCells(part state.Part) []string {
	revision := "-"
	if part.ToRevision != 0 {
		revision = strconv.Itoa(part.ToRevision)
	}
	return []string{strings.TrimSpace(string(part.Operation) + " " + part.Action), versionText(part.FromVersion, part.ToVersion), revision, string(part.Outcome)}
}

func newHistoryInfo(a *app) *cobra.Command {
	var query historyQuery
	command := &cobra.Command{
		Use:     "info ID",
		Short:   "Show one transaction",
		Long:    "Show one transaction. The ID may be shortened, or be `last`.",
		Example: "  kpkg history info last",
		Args:    takes(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			transactions, err := a.transactions(command.Context(), query)
			if err != nil {
				return err
			}
			tx, err := state.FindTransaction(transactions, args[0])
			if err != nil {
				return err
			}
			if query.output != "" {
				return emit(a.out, query.output, tx)
			}
			a.out.table("", nil, [][]string{{"Transaction:", tx.ID}, {"Date:", tx.Time.Local().Format("2006-01-02 15:04:05 MST")}, {"User:", tx.User}})
			var rows [][]string
			for _, part := range tx.Parts {
				rows = append(rows, append([]string{part.Name, part.Namespace, part.Package}, partCells(part)...))
			}
			a.out.line()
			a.out.table("", []string{"NAME", "NAMESPACE", "PACKAGE", "OPERATION", "VERSION", "REV", "OUTCOME"}, rows)
			if i := slices.IndexFunc(tx.Parts, func(part state.Part) bool { return part.Failure != "" }); i >= 0 {
				a.out.line("\nFailure: ", tx.Parts[i].Failure)
			}
			return nil
		},
	}
	query.addTo(command)
	return command
}
