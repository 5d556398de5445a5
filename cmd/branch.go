package cmd

// branch is a line of a tree, with all that hangs from it.
type branch struct {
	name, detail, remark string
	branches             []branch
}

// showBranches draws what hangs from a line that has been printed. Off a terminal it only indents.
func showBranches(out *screen, branches []branch, indent string) {
	for i, b := range branches {
		fork, below := "├─ ", "│  "
		switch {
		case !out.terminal:
			fork, below = "  ", "  "
		case i == len(branches)-1:
			fork, below = "└─ ", "   "
		}
		out.line(indent, fork, bold(b.name), " ", b.detail, dim(" ("+b.remark+")"))
		showBranches(out, b.branches, indent+below)
	}
}
