package cmd

import "kpkg.dev/kpkg/installer"

// showSyncPlan shows what a sync does besides its changes. Only a preview lists what is held back;
// a real run reports that at its end.
func showSyncPlan(out *screen, cluster clusterName, p *installer.SyncPlan, preview bool) {
	if len(p.TakeOvers) > 0 && len(p.Changes) == 0 {
		cluster.introduce(out, "\n")
	}
	if len(p.TakeOvers) > 0 {
		out.line(bold("Taking over:"), " from this sync on, the file changes these, and removes any that it drops.")
		for _, takeOver := range p.TakeOvers {
			showTakeOver(out, takeOver)
		}
		out.line()
	}
	if preview {
		for _, text := range p.HeldBack {
			out.line(yellow(text))
		}
	}
}

func showTakeOver(out *screen, takeOver installer.TakeOver) {
	origin := "was installed by hand"
	if takeOver.From != "" {
		origin = "is kept by " + takeOver.From
	}
	out.line("  ", yellow("~ take over"), " ", takeOver.Name, " in namespace ", takeOver.Namespace, ", which ", origin)
	for _, setting := range takeOver.DroppedValues {
		out.line("      ", red("- drops the value "+setting.Key+": "+setting.Value))
	}
	for _, setting := range takeOver.ReplacedValues {
		out.line("      ", yellow("~ replaces the value "+setting.Key+": "+setting.Value))
	}
	for _, patch := range takeOver.DroppedPatches {
		out.line("      ", red("- drops the patch for "+patch))
	}
}
