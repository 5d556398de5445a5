// Package view renders plans, progress and reports on a [terminal.Screen], and defines the types
// that -o prints. It reads no flags and makes no requests.
package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/apart"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/state"
)

// maxListedObjects is how many objects of one change a plan lists, unless it is a dry run.
const maxListedObjects = 15

// maxTableWidth keeps the columns of the transaction table together on a wide terminal.
const maxTableWidth = 120

var actionMarks = map[ssa.Action]terminal.Styled{
	ssa.Create:    terminal.Green("+ create  "),
	ssa.Update:    terminal.Yellow("~ update  "),
	ssa.Recreate:  terminal.Red("! recreate"),
	ssa.Delete:    terminal.Red("- delete  "),
	ssa.Foreign:   terminal.Red("! conflict"),
	ssa.Adopt:     terminal.Yellow("~ adopt   "),
	ssa.GiveBack:  terminal.Yellow("~ return  "),
	ssa.Keep:      {Text: "= keep    "},
	ssa.Temporary: {Text: "+ and -   "},
}

// ClusterName is how the user knows a cluster.
type ClusterName struct{ Context, Server string }

// Introduce prints the line that names the cluster, and ends it with rest.
func (c ClusterName) Introduce(out *terminal.Screen, rest string) {
	out.Line("Cluster: ", terminal.Bold(c.Context), " (", c.Server, ")", rest)
}

// Plan prints a plan's notices and changes, with each object's diff if diffs is set.
func Plan(out *terminal.Screen, cluster ClusterName, p *plan.Plan, diffs bool) {
	for _, notice := range p.Notices {
		out.Line(out.Fit(0, notice))
	}
	if len(p.Changes) == 0 {
		return
	}
	showRoutes(out, p.Routes)
	cluster.Introduce(out, "\n")
	width, _ := out.Size()
	width = min(width, maxTableWidth)
	if out.Terminal {
		showTransactionTable(out, p.Changes, width)
	} else {
		var rows [][]string
		for _, change := range p.Changes {
			rows = append(rows, []string{operationText(change), change.Name, change.Namespace, change.Package, versionText(change.From, change.To), sourceText(change)})
		}
		out.Table("", []string{"OPERATION", "NAME", "NAMESPACE", "PACKAGE", "VERSION", "SOURCE"}, rows)
	}
	for _, name := range p.Namespaces {
		out.Line("\nNamespace ", name, " will be created.")
	}
	for _, change := range p.Changes {
		showChange(out, change, diffs)
	}
	if out.Terminal {
		showTransactionSummary(out, p.Changes, width)
	}
	out.Line()
}

func sourceText(change *plan.Change) string {
	if change.Unsigned {
		return change.Origin + " (unsigned)"
	}
	return change.Origin
}

func operationText(change *plan.Change) string {
	text := strings.TrimSpace(string(change.Operation) + " " + change.Action)
	if change.Resumes {
		text = "resume " + text
	}
	return text
}

func versionText(from, to string) string {
	if from == "" || to == "" || from == to {
		return cmp.Or(to, from, "-")
	}
	return from + " -> " + to
}

func showChange(out *terminal.Screen, change *plan.Change, diffs bool) {
	if len(change.Objects)+len(change.Work)+len(change.Warnings)+len(change.NeededBy) == 0 && change.Unforeseen == "" {
		return
	}
	heading := []any{"\n", terminal.Bold(change.Label() + ":")}
	if len(change.NeededBy) > 0 && !change.Operation.Removes() {
		heading = append(heading, terminal.Dim(" (for "+strings.Join(change.NeededBy, ", ")+")"))
	}
	out.Line(heading...)
	listed, unlisted, unchanged := 0, map[ssa.Action]int{}, 0
	for _, object := range change.Objects {
		mark, shown := actionMarks[object.Action]
		concernsData := change.Operation == state.OpPurge || object.Action == ssa.Keep
		switch {
		case object.Action == ssa.Unchanged:
			unchanged++
		case !shown:
		case listed >= maxListedObjects && !diffs && !concernsData && mark.Text[0] != '!':
			unlisted[object.Action]++
		default:
			listed++
			text := objectText(object.ObjectID, change.Namespace)
			if object.Reason != "" {
				text += ", as " + object.Reason
			}
			out.Line("  ", mark, " ", text)
			if diffs {
				showDiff(out, object.Diff())
			}
		}
	}
	for _, action := range []ssa.Action{ssa.Create, ssa.Adopt, ssa.Update, ssa.GiveBack, ssa.Delete, ssa.Temporary} {
		if unlisted[action] > 0 {
			out.Line("  ", actionMarks[action], " ", unlisted[action], " more (--dry-run lists them)")
		}
	}
	if unchanged > 0 {
		out.Line(terminal.Dim("  " + message.Count(unchanged, "object") + " unchanged"))
	}
	for _, work := range change.Work {
		out.Line("  > ", work)
	}
	if len(change.Lookups) > 0 {
		out.Line(terminal.Indented("  looked up: ", out.Fit(len("  looked up: "), strings.Join(change.Lookups, ", "))))
	}
	if change.Unforeseen != "" {
		out.Line("  ", terminal.Yellow("? The rest can't be foreseen: it depends on "+change.Unforeseen+"."))
	}
	if change.DependsOn != "" {
		out.Line("  ", terminal.Yellow("? Some objects may differ from what is shown: they depend on "+change.DependsOn+"."))
	}
	for _, reason := range change.Unvalidated {
		if diffs {
			out.Line("  ? Not validated by the server: ", reason, ".")
		}
	}
	for _, warning := range change.Warnings {
		out.Line(terminal.Yellow(terminal.Indented("  warning: ", out.Fit(len("  warning: "), warning))))
	}
}

func objectText(id state.ObjectID, namespace string) string {
	if id.Namespace != "" && id.Namespace != namespace {
		return fmt.Sprintf("%s (namespace %s)", id, id.Namespace)
	}
	return id.String()
}

func showDiff(out *terminal.Screen, diff string) {
	var parts []any
	for i, line := range slices.Collect(strings.Lines(diff)) {
		text := terminal.Styled{Text: strings.TrimSuffix(line, "\n")}
		switch {
		case i < 2: // the file names
			continue
		case line[0] == '+':
			text = terminal.Green(text.Text)
		case line[0] == '-':
			text = terminal.Red(text.Text)
		case line[0] == '@':
			text = terminal.Dim(text.Text)
		}
		parts = append(parts, "      ", text, "\n")
	}
	out.Print(parts...)
}

// Result prints the closing notes of a transaction that has committed.
func Result(out *terminal.Screen, p *plan.Plan, result *installer.Result) {
	Notes(out, p, result)
	out.Line(terminal.Green("Complete!"))
}

// Notes prints the closing notes of those of a plan's changes that have committed.
func Notes(out *terminal.Screen, p *plan.Plan, result *installer.Result) {
	for _, change := range p.Changes {
		kept := slices.ContainsFunc(change.Objects, func(o *plan.ObjectChange) bool { return o.Action == ssa.Keep })
		// A removal from a namespace that is being deleted has no transaction, and keeps nothing.
		if kept && change.Operation == state.OpRemove && result.Fates[change.Key].End == apart.Committed {
			out.Line(out.Fit(0, "The data of "+change.Label()+" is kept, and a new install takes it back. To delete it: kpkg remove --purge "+change.Name+" -n "+change.Namespace))
		}
	}
	for _, note := range result.Notes {
		switch {
		case out.Terminal:
			width, _ := out.Size()
			out.Line("\n", terminal.Bold(note.Label()+":"), "\n", terminal.Indented("  ", terminal.WrappedProse(note.Text, width-2)))
		case len(p.Changes) > 1:
			out.Line(terminal.Indented(note.Label()+": ", note.Text))
		default:
			out.Line(strings.TrimRight(note.Text, "\n"))
		}
	}
	if out.Terminal && len(result.Notes) > 0 {
		out.Line()
	}
}
