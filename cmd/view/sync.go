package view

import (
	"cmp"
	"fmt"
	"strings"

	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer/reconcile"
	"kpkg.dev/kpkg/internal/message"
)

// SyncPlan shows what a sync does besides its changes. Only a preview says why some are held back;
// a real run reports that at its end.
func SyncPlan(out *terminal.Screen, cluster ClusterName, p *reconcile.Plan, preview bool) {
	if len(p.TakeOvers) > 0 && len(p.Changes) == 0 {
		cluster.Introduce(out, "\n")
	}
	if len(p.TakeOvers) > 0 {
		out.Line(terminal.Bold("Taking over:"), " from this sync on, the file changes these, and removes any that it drops.")
		for _, takeOver := range p.TakeOvers {
			showTakeOver(out, takeOver)
		}
		out.Line()
	}
	if preview {
		for _, text := range p.HeldBack {
			out.Line(terminal.Yellow(out.Fit(0, text)))
		}
		return
	}
	var names []string
	leftOut, namesakes := p.LeftOut(), map[string]int{}
	for _, outcome := range leftOut {
		namesakes[outcome.Name]++
	}
	for _, change := range p.Changes {
		namesakes[change.Name]++
	}
	for _, outcome := range leftOut {
		label := outcome.Name
		if namesakes[label] > 1 {
			label = outcome.Namespace + "/" + label
		}
		names = append(names, label+" ("+string(outcome.Result)+")")
	}
	if len(names) > 0 && len(p.Changes)+len(p.TakeOvers) > 0 {
		out.Line(terminal.Yellow(out.Fit(0, "Left out, for the reasons given at the end: "+message.Shorten(strings.Join(names, ", "), 400))), "\n")
	}
}

// SyncSummary says what has become of each instance, but only counts those that are unchanged. Why one has failed is left to the error.
func SyncSummary(out *terminal.Screen, outcomes []reconcile.Outcome) {
	var rows [][]string
	var counts []string
	for _, result := range []reconcile.Result{reconcile.Changed, reconcile.Planned, reconcile.Unchanged, reconcile.Failed, reconcile.Skipped} {
		count := 0
		for _, o := range outcomes {
			if o.Result != result {
				continue
			}
			count++
			note := ""
			if o.Transaction != "" {
				note = "transaction " + o.Transaction
			}
			if result == reconcile.Failed && note == "" {
				note = "it was not changed"
			}
			if result == reconcile.Skipped {
				note, _, _ = strings.Cut(o.Reason, "\n")
			}
			if result != reconcile.Unchanged {
				rows = append(rows, []string{string(result), o.Name, o.Namespace, cmp.Or(note, "-")})
			}
		}
		if count > 0 {
			counts = append(counts, fmt.Sprint(count, " ", result))
		}
	}
	out.Line()
	out.Table("", []string{"RESULT", "NAME", "NAMESPACE", "NOTE"}, rows)
	out.Line(terminal.Bold("Summary: "), strings.Join(counts, ", "))
}

func showTakeOver(out *terminal.Screen, takeOver reconcile.TakeOver) {
	origin := "was installed by hand"
	if takeOver.From != "" {
		origin = "is kept by " + takeOver.From
	}
	out.Line("  ", terminal.Yellow("~ take over"), " ", takeOver.Name, " in namespace ", takeOver.Namespace, ", which ", origin)
	for _, setting := range takeOver.DroppedValues {
		out.Line("      ", terminal.Red("- drops the value "+setting.Key+": "+setting.Value))
	}
	for _, setting := range takeOver.ReplacedValues {
		out.Line("      ", terminal.Yellow("~ replaces the value "+setting.Key+": "+setting.Value))
	}
	for _, patch := range takeOver.DroppedPatches {
		out.Line("      ", terminal.Red("- drops the patch for "+patch))
	}
}
