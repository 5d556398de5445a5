package cmd

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/state"
)

// maxListedObjects is how many objects of one change a plan lists, unless it is a dry run.
const maxListedObjects = 15

// maxTableWidth keeps the columns of the transaction table together on a wide terminal.
const maxTableWidth = 120

var actionMarks = map[installer.Action]styled{
	installer.ActionCreate:    green("+ create  "),
	installer.ActionUpdate:    yellow("~ update  "),
	installer.ActionRecreate:  red("! recreate"),
	installer.ActionDelete:    red("- delete  "),
	installer.ActionConflict:  red("! conflict"),
	installer.ActionAdopt:     yellow("~ adopt   "),
	installer.ActionGiveBack:  yellow("~ return  "),
	installer.ActionKeep:      {text: "= keep    "},
	installer.ActionTemporary: {text: "+ and -   "},
}

// clusterName is how the user knows a cluster.
type clusterName struct{ context, server string }

// introduce prints the line that names the cluster, and ends it with rest.
func (c clusterName) introduce(out *screen, rest string) {
	out.line("Cluster: ", bold(c.context), " (", c.server, ")", rest)
}

// showPlan prints a plan's notices and changes, with each object's diff if diffs is set.
func showPlan(out *screen, cluster clusterName, p *installer.Plan, diffs bool) {
	for _, notice := range p.Notices {
		out.line(notice)
	}
	if len(p.Changes) == 0 {
		return
	}
	cluster.introduce(out, "\n")
	width, _ := out.size()
	width = min(width, maxTableWidth)
	if out.terminal {
		showTransactionTable(out, p.Changes, width)
	} else {
		var rows [][]string
		for _, change := range p.Changes {
			rows = append(rows, []string{operationText(change), change.Name, change.Namespace, change.Package, versionText(change.From, change.To), sourceText(change)})
		}
		out.table("", []string{"OPERATION", "NAME", "NAMESPACE", "PACKAGE", "VERSION", "SOURCE"}, rows)
	}
	for _, name := range p.Namespaces {
		out.line("\nNamespace ", name, " will be created.")
	}
	for _, change := range p.Changes {
		showChange(out, change, diffs)
	}
	if out.terminal {
		showTransactionSummary(out, p.Changes, width)
	}
	out.line()
}

func sourceText(change *installer.Change) string {
	if change.Unsigned {
		return change.Origin + " (unsigned)"
	}
	return change.Origin
}

func operationText(change *installer.Change) string {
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

func showChange(out *screen, change *installer.Change, diffs bool) {
	if len(change.Objects)+len(change.Work)+len(change.Warnings)+len(change.NeededBy) == 0 && change.Unforeseen == "" {
		return
	}
	heading := []any{"\n", bold(change.Name + ":")}
	if len(change.NeededBy) > 0 && !change.Operation.Removes() {
		heading = append(heading, dim(" (for "+strings.Join(change.NeededBy, ", ")+")"))
	}
	out.line(heading...)
	listed, unlisted, unchanged := 0, map[installer.Action]int{}, 0
	for _, object := range change.Objects {
		mark, shown := actionMarks[object.Action]
		concernsData := change.Operation == state.OpPurge || object.Action == installer.ActionKeep
		switch {
		case object.Action == installer.ActionUnchanged:
			unchanged++
		case !shown:
		case listed >= maxListedObjects && !diffs && !concernsData && mark.text[0] != '!':
			unlisted[object.Action]++
		default:
			listed++
			text := objectText(object.ObjectID, change.Namespace)
			if object.Reason != "" {
				text += ", as " + object.Reason
			}
			out.line("  ", mark, " ", text)
			if diffs {
				showDiff(out, object.Diff())
			}
		}
	}
	for _, action := range []installer.Action{installer.ActionCreate, installer.ActionAdopt, installer.ActionUpdate, installer.ActionGiveBack, installer.ActionDelete, installer.ActionTemporary} {
		if unlisted[action] > 0 {
			out.line("  ", actionMarks[action], " ", unlisted[action], " more (--dry-run lists them)")
		}
	}
	if unchanged > 0 {
		out.line(dim("  " + count(unchanged, "object") + " unchanged"))
	}
	for _, work := range change.Work {
		out.line("  > ", work)
	}
	if change.Unforeseen != "" {
		out.line("  ", yellow("? The rest can't be foreseen: it depends on "+change.Unforeseen+"."))
	}
	for _, reason := range change.Unvalidated {
		if diffs {
			out.line("  ? Not validated by the server: ", reason, ".")
		}
	}
	for _, warning := range change.Warnings {
		out.line(yellow(indented("  warning: ", out.fit(len("  warning: "), warning))))
	}
}

func objectText(id state.ObjectID, namespace string) string {
	if id.Namespace != "" && id.Namespace != namespace {
		return fmt.Sprintf("%s (namespace %s)", id, id.Namespace)
	}
	return id.String()
}

func showDiff(out *screen, diff string) {
	var parts []any
	for i, line := range slices.Collect(strings.Lines(diff)) {
		text := styled{text: strings.TrimSuffix(line, "\n")}
		switch {
		case i < 2: // the file names
			continue
		case line[0] == '+':
			text = green(text.text)
		case line[0] == '-':
			text = red(text.text)
		case line[0] == '@':
			text = dim(text.text)
		}
		parts = append(parts, "      ", text, "\n")
	}
	out.print(parts...)
}

func showResult(out *screen, p *installer.Plan, result *installer.Result) {
	for _, change := range p.Changes {
		kept := slices.ContainsFunc(change.Objects, func(o *installer.ObjectChange) bool { return o.Action == installer.ActionKeep })
		if kept && change.Operation == state.OpRemove {
			out.line(out.fit(0, "The data of "+change.Name+" is kept, and a new install takes it back. To delete it: kpkg remove --purge "+change.Name+" -n "+change.Namespace))
		}
	}
	for _, note := range result.Notes {
		switch {
		case out.terminal:
			width, _ := out.size()
			out.line("\n", bold(note.Instance+":"), "\n", indented("  ", wrappedProse(note.Text, width-2)))
		case len(p.Changes) > 1:
			out.line(indented(note.Instance+": ", note.Text))
		default:
			out.line(strings.TrimRight(note.Text, "\n"))
		}
	}
	if out.terminal && len(result.Notes) > 0 {
		out.line()
	}
	out.line(green("Complete!"))
}
