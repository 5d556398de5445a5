package cmd

import (
	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/state"
)

func newWhy(a *app) *cobra.Command {
	var output format
	command := &cobra.Command{
		Use:     "why NAME",
		Short:   "Show what needs an instance",
		Example: "  kpkg why postgresql",
		Args:    takes(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			t, err := a.connect(command.Context(), installer.Options{})
			if err != nil {
				return err
			}
			why, err := t.Why(command.Context(), t.place, args[0])
			switch {
			case err != nil:
				return err
			case output != "":
				return emit(a.out, output, why)
			}
			showWhy(a.out, why)
			if why.Unseen != "" {
				a.err.warn("you can't list what depends on it in: ", why.Unseen)
			}
			return nil
		},
	}
	output.addTo(command)
	return command
}

// showWhy prints why an instance is installed, and the tree of what needs it.
func showWhy(out *screen, why installer.Why) {
	out.line(bold(why.Name), ": ", reasonText(why.Reason))
	showBranches(out, dependentBranches(why), "")
	if len(why.NeededBy) == 0 && why.Reason == state.ReasonDependency && why.Unseen == "" {
		out.line("Nothing needs it any more: `kpkg autoremove` removes it.")
	}
}

func reasonText(reason state.Reason) string {
	if reason == state.ReasonDependency {
		return "installed as a dependency"
	}
	return "installed by the user"
}

func dependentBranches(why installer.Why) []branch {
	var branches []branch
	for _, dependent := range why.NeededBy {
		name := dependent.Name
		if dependent.Namespace != why.Namespace {
			name = dependent.Namespace + "/" + name
		}
		branches = append(branches, branch{
			name: name, detail: dependent.Relation, remark: reasonText(dependent.Reason), branches: dependentBranches(dependent),
		})
	}
	return branches
}
