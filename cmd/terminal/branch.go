package terminal

// Branch is a line of a tree, with all that hangs from it.
type Branch struct {
	Name, Detail, Remark string
	Branches             []Branch
}

// ShowBranches draws what hangs from a line that has been printed. Off a terminal it only indents.
func ShowBranches(out *Screen, branches []Branch, indent string) {
	for i, b := range branches {
		fork, below := "├─ ", "│  "
		switch {
		case !out.Terminal:
			fork, below = "  ", "  "
		case i == len(branches)-1:
			fork, below = "└─ ", "   "
		}
		out.Line(indent, fork, Bold(b.Name), " ", b.Detail, Dim(" ("+b.Remark+")"))
		ShowBranches(out, b.Branches, indent+below)
	}
}
