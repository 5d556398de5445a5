package view

import (
	"slices"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/state"
)

func partCells(part state.Part) []string {
	revision := "-"
	if part.ToRevision != 0 {
		revision = strconv.Itoa(part.ToRevision)
	}
	return []string{strings.TrimSpace(string(part.Operation) + " " + part.Action), versionText(part.FromVersion, part.ToVersion), revision, string(part.Outcome)}
}

// History prints a row for each instance in each transaction. qualified adds namespaces to the names.
func History(out *terminal.Screen, transactions []state.Transaction, qualified bool) {
	var rows [][]string
	for _, tx := range transactions {
		for _, part := range tx.Parts {
			name := part.Name
			if qualified {
				name = part.Namespace + "/" + name
			}
			rows = append(rows, append([]string{tx.ID, TimeText(part.Time), part.User, name}, partCells(part)...))
		}
	}
	out.Table("", []string{"ID", "DATE", "USER", "NAME", "OPERATION", "VERSION", "REV", "OUTCOME"}, rows)
}

// Transaction prints one transaction in full.
func Transaction(out *terminal.Screen, tx state.Transaction) {
	out.Table("", nil, [][]string{{"Transaction:", tx.ID}, {"Date:", tx.Time.Local().Format("2006-01-02 15:04:05 MST")}, {"User:", tx.User}})
	var rows [][]string
	for _, part := range tx.Parts {
		rows = append(rows, append([]string{part.Name, part.Namespace, part.Package}, partCells(part)...))
	}
	out.Line()
	out.Table("", []string{"NAME", "NAMESPACE", "PACKAGE", "OPERATION", "VERSION", "REV", "OUTCOME"}, rows)
	if i := slices.IndexFunc(tx.Parts, func(part state.Part) bool { return part.Failure != "" }); i >= 0 {
		out.Line("\nFailure: ", tx.Parts[i].Failure)
	}
}
