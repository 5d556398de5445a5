package view

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/internal/source"
	"kpkg.dev/kpkg/state"
)

// wording names an operation in the table, in its summary, and once it has been done.
type wording struct {
	operation         state.Operation
	doing, verb, done string
	style             func(string) terminal.Styled
}

// wordings is in the table's order.
var wordings = []wording{
	{state.OpInstall, "Installing", "Install", "installed", terminal.Green},
	{state.OpUpgrade, "Upgrading", "Upgrade", "upgraded", terminal.Green},
	{state.OpReinstall, "Reinstalling", "Reinstall", "reinstalled", terminal.Green},
	{state.OpRestore, "Restoring", "Restore", "restored", terminal.Yellow},
	{state.OpDowngrade, "Downgrading", "Downgrade", "downgraded", terminal.Yellow},
	{state.OpRollback, "Rolling back", "Roll back", "rolled back", terminal.Yellow},
	{state.OpAbandon, "Abandoning", "Abandon", "abandoned", terminal.Yellow},
	{state.OpRun, "Running", "Run", "done", terminal.Bold},
	{state.OpBind, "Updating bindings", "Rebind", "bindings updated", terminal.Bold},
	{state.OpRemove, "Removing", "Remove", "removed", terminal.Red},
	{state.OpPurge, "Removing with all data", "Purge", "purged", terminal.Red},
}

func wordingOf(operation state.Operation) wording {
	if at := slices.IndexFunc(wordings, func(w wording) bool { return w.operation == operation }); at >= 0 {
		return wordings[at]
	}
	return wording{operation, string(operation), string(operation), "done", terminal.Bold}
}

func headingOf(change *plan.Change) string {
	if change.Operation == state.OpInstall && change.Reason == state.ReasonDependency {
		return "Installing dependencies"
	}
	return wordingOf(change.Operation).doing
}

// inTableOrder sorts by operation, then by heading, and keeps the plan's order within one.
func inTableOrder(changes []*plan.Change) []*plan.Change {
	rank := func(c *plan.Change) int {
		return slices.IndexFunc(wordings, func(w wording) bool { return w.operation == c.Operation })
	}
	return slices.SortedStableFunc(slices.Values(changes), func(a, b *plan.Change) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(headingOf(a), headingOf(b)))
	})
}

func tableCells(change *plan.Change) []string {
	name := change.Name
	if change.Package != "" && change.Package != name {
		name += " (" + change.Package + ")"
	}
	if change.Action != "" {
		name += ": " + change.Action
	}
	if change.Resumes {
		name += ", resumed"
	}
	return []string{terminal.OneLine(name), terminal.OneLine(versionText(change.From, change.To)), change.Namespace, terminal.OneLine(withShortCommit(sourceText(change)))}
}

// pinnedCommit matches a Git address up to the end of its commit, which is a SHA-1 or a SHA-256.
var pinnedCommit = regexp.MustCompile(`^(git\+[^#]*#)([0-9a-f]{64}|[0-9a-f]{40})(?:[: ]|$)`)

func withShortCommit(address string) string {
	match := pinnedCommit.FindStringSubmatch(address)
	if match == nil {
		return address
	}
	return match[1] + source.Short(match[2]) + address[len(match[1])+len(match[2]):]
}

// addressLines breaks a text that ends in an address, after a slash or before a fragment where it can.
func addressLines(text string, width int) []string {
	lines := []string{""}
	for _, part := range addressPart.FindAllString(text, -1) {
		if terminal.Columns(lines[len(lines)-1]+part) > width {
			lines = append(lines, "")
		}
		lines[len(lines)-1] += part
	}
	var pieces []string
	for _, line := range lines {
		pieces = append(pieces, terminal.Pieces(line, width)...)
	}
	return pieces
}

var addressPart = regexp.MustCompile(`[# ]?[^/# ]*/*`)

// showTransactionTable draws dnf's table. The user is about to agree to it, so nothing but a commit is cut to
// fit: a source that is too long goes below its row, and any other cell goes on in the next line.
func showTransactionTable(out *terminal.Screen, changes []*plan.Change, width int) {
	changes = inTableOrder(changes)
	rows := [][]string{{"Name", "Version", "Namespace", "Source"}}
	for _, change := range changes {
		rows = append(rows, tableCells(change))
	}
	widths := fitted(terminal.ColumnWidths(rows), width)
	rule := strings.Repeat("=", width)
	out.Line(rule)
	showCells(out, rows[0], widths, terminal.Bold)
	out.Line(rule)
	for i, change := range changes {
		if i == 0 || headingOf(change) != headingOf(changes[i-1]) {
			out.Line(terminal.Bold(headingOf(change) + ":"))
		}
		cells, below := rows[i+1], ""
		if terminal.Columns(cells[3]) > widths[3] {
			cells[3], below = "", "from "+cells[3]
		}
		showCells(out, cells, widths, wordingOf(change.Operation).style)
		for _, piece := range addressLines(below, width-3) {
			out.Line("   ", piece)
		}
	}
}

// fitted narrows the widest columns until there is room for the last one's title, and gives that one the rest.
func fitted(widths []int, width int) []int {
	lead, last := widths[:len(widths)-1], &widths[len(widths)-1]
	room := func() int {
		left := width - 1
		for _, w := range lead {
			left -= w + 2
		}
		return left
	}
	for room() < len("Source") && slices.Max(lead) > 1 {
		lead[slices.Index(lead, slices.Max(lead))]--
	}
	// Room that nothing needs spreads the columns.
	for spare, i := max(0, room()-*last)/len(widths), 0; i < len(lead); i++ {
		lead[i] += spare
	}
	*last = max(1, room())
	return widths
}

// showCells prints a row, with its first cell styled.
func showCells(out *terminal.Screen, cells []string, widths []int, style func(string) terminal.Styled) {
	var lines [][]string
	for column, cell := range cells {
		for i, piece := range terminal.Pieces(cell, widths[column]) {
			if i == len(lines) {
				lines = append(lines, make([]string, len(cells)))
			}
			lines[i][column] = piece
		}
	}
	for _, line := range lines {
		out.Line(" ", style(line[0]), strings.TrimPrefix(terminal.Aligned(line, widths), line[0]))
	}
}

func showTransactionSummary(out *terminal.Screen, changes []*plan.Change, width int) {
	var verbs []string
	counts := map[string]int{}
	for _, change := range inTableOrder(changes) {
		verb := wordingOf(change.Operation).verb
		counts[verb]++
		if counts[verb] == 1 {
			verbs = append(verbs, verb)
		}
	}
	var rows [][]string
	for _, verb := range verbs {
		rows = append(rows, []string{verb, message.Count(counts[verb], "package")})
	}
	out.Line("\n", terminal.Bold("Transaction Summary"), "\n", strings.Repeat("=", width))
	out.Table("", nil, rows)
}
