package view

import (
	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer/inspect"
	"kpkg.dev/kpkg/state"
)

// Why prints why an instance is installed, and the tree of what needs it.
func Why(out *terminal.Screen, why inspect.Why) {
	out.Line(terminal.Bold(why.Name), ": ", reasonText(why.Reason))
	terminal.ShowBranches(out, dependentBranches(why), "")
	for _, sentence := range why.Objects {
		out.Line("In use: ", sentence)
	}
	if len(why.NeededBy)+len(why.Objects) == 0 && why.Reason == state.ReasonDependency && why.Unseen == "" {
		out.Line("Nothing needs it any more: `kpkg autoremove` removes it.")
	}
}

func reasonText(reason state.Reason) string {
	if reason == state.ReasonDependency {
		return "installed as a dependency"
	}
	return "installed by the user"
}

func dependentBranches(why inspect.Why) []terminal.Branch {
	var branches []terminal.Branch
	for _, dependent := range why.NeededBy {
		name := dependent.Name
		if dependent.Namespace != why.Namespace {
			name = dependent.Namespace + "/" + name
		}
		branches = append(branches, terminal.Branch{
			Name: name, Detail: dependent.Relation, Remark: reasonText(dependent.Reason), Branches: dependentBranches(dependent),
		})
	}
	return branches
}
