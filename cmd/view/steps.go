package view

import (
	"strconv"

	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer/inspect"
)

// Steps prints the table of `steps`.
func Steps(out *terminal.Screen, steps []inspect.StepStatus) {
	var rows [][]string
	for _, step := range steps {
		name, revision, status := step.Name, "-", "not done"
		if step.For != "" {
			name += " (for " + step.For + ")"
		}
		if step.Revision > 0 {
			revision = strconv.Itoa(step.Revision)
		}
		if step.Done {
			status = "done"
		}
		if step.Detail != "" {
			status += ": " + step.Detail
		}
		rows = append(rows, []string{name, revision, status})
	}
	out.Table("", []string{"STEP", "REV", "STATUS"}, rows)
}
