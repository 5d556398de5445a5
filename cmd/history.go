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

func (a *app) transactions(ctx context.Context, scope scopeFlags) ([]state.Transaction, error) {
	t, err := a.connect(ctx, installer.Options{})
	if err != nil {
		return nil, err
	}
	if scope.offline {
		instances, err := a.mirrored(t, scope.namespace(t))
		return state.Transactions(instances), err
	}
	records, err := t.Records(ctx, scope.namespace(t))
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
			transactions, err := a.transactions(command.Context(), query.scope)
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
				return emit(a.out, query.output, shown)
			case len(shown) == 0:
				a.err.line("There is no history here.")
			default:
				showHistory(a.out, shown, query.scope.all)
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
			transactions, err := a.transactions(command.Context(), query.scope)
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
			showTransaction(a.out, tx)
			return nil
		},
	}
	query.addTo(command)
	return command
}

// showHistory prints a row for each instance in each transaction. qualified adds namespaces to the names.
func showHistory(out *screen, transactions []state.Transaction, qualified bool) {
	var rows [][]string
	for _, tx := range transactions {
		for _, part := range tx.Parts {
			name := part.Name
			if qualified {
				name = part.Namespace + "/" + name
			}
			rows = append(rows, append([]string{tx.ID, timeText(part.Time), part.User, name}, partCells(part)...))
		}
	}
	out.table("", []string{"ID", "DATE", "USER", "NAME", "OPERATION", "VERSION", "REV", "OUTCOME"}, rows)
}

// showTransaction prints one transaction in full.
func showTransaction(out *screen, tx state.Transaction) {
	out.table("", nil, [][]string{{"Transaction:", tx.ID}, {"Date:", tx.Time.Local().Format("2006-01-02 15:04:05 MST")}, {"User:", tx.User}})
	var rows [][]string
	for _, part := range tx.Parts {
		rows = append(rows, append([]string{part.Name, part.Namespace, part.Package}, partCells(part)...))
	}
	out.line()
	out.table("", []string{"NAME", "NAMESPACE", "PACKAGE", "OPERATION", "VERSION", "REV", "OUTCOME"}, rows)
	if i := slices.IndexFunc(tx.Parts, func(part state.Part) bool { return part.Failure != "" }); i >= 0 {
		out.line("\nFailure: ", tx.Parts[i].Failure)
	}
}
