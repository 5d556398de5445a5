package view

import (
	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer/reconcile"
)

// SyncPlan shows what a sync does besides its changes. Only a preview lists what is held back;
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
			out.Line(terminal.Yellow(text))
		}
	}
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
