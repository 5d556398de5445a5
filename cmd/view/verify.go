package view

import (
	"cmp"
	"strings"
	"time"

	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer/inspect"
	"kpkg.dev/kpkg/installer/schedule"
	"kpkg.dev/kpkg/internal/message"
)

// CheckResult says how a package's check went.
type CheckResult string

const (
	CheckPassed CheckResult = "passed"
	CheckFailed CheckResult = "failed"
	CheckNotRun CheckResult = "notRun"
)

// Verified is an instance as `verify -o` prints it.
type Verified struct {
	*inspect.Inspection
	// Check is empty if the package has none, or it wasn't asked for.
	Check       CheckResult       `json:"check,omitempty"`
	CheckDetail string            `json:"checkDetail,omitempty"`
	Backups     schedule.Standing `json:"backups,omitzero"`
	// Error says why the instance couldn't be looked at.
	Error string `json:"error,omitempty"`
}

// Differs reports whether the instance has drift, an unfinished change, a failed check or a backup that is overdue or lacks data.
func (v Verified) Differs() bool {
	return len(v.Drift) > 0 || v.Unfinished != "" || v.Check == CheckFailed || v.Backups.Overdue || len(v.Backups.Unscheduled) > 0
}

// Incomplete reports whether something that was asked for is unknown.
func (v Verified) Incomplete() bool {
	return v.Error != "" || len(v.Unreadable) > 0 || v.Check == CheckNotRun
}

// Uninspected returns the result for an instance that couldn't be inspected.
func Uninspected(name, namespace string, cause error) Verified {
	return Verified{Inspection: &inspect.Inspection{Name: name, Namespace: namespace, Drift: []inspect.Drift{}}, Error: cause.Error()}
}

// Inspection prints an instance's drift and its check. qualified adds the namespace to its name.
func Inspection(out *terminal.Screen, v Verified, qualified bool) {
	name := v.Name
	if qualified {
		name = v.Namespace + "/" + name
	}
	verdict := terminal.Green("no drift")
	switch {
	case v.Error != "":
		verdict = terminal.Red(v.Error)
	case v.Unfinished != "":
		verdict = terminal.Yellow("not compared, as a change is unfinished: " + v.Unfinished)
	case len(v.Drift) > 0:
		verdict = terminal.Yellow(message.Count(len(v.Drift), "object") + " drifted")
	}
	remarks := ""
	if v.Check == CheckPassed {
		remarks += ", check passed"
	}
	if v.Paused {
		remarks += ", repair paused"
	}
	out.Line(terminal.Bold(name+": "), verdict, remarks)
	for _, d := range v.Drift {
		mark := terminal.Yellow("~ edited ")
		if d.Change == inspect.DriftDeleted {
			mark = terminal.Red("- deleted")
		}
		out.Line("  ", mark, " ", objectText(d.ObjectID, v.Namespace))
		for _, field := range d.Fields {
			out.Line("      ", field.Path, ": ", field.Recorded, " -> ", cmp.Or(field.Live, "removed"), terminal.Dim(byManagers(field.By)))
		}
		for _, pod := range d.BlockingPods {
			out.Line("      ", terminal.Yellow("a repair deletes Pod/"+pod+", which is not ready and would hold up the rollout"))
		}
		if d.Obstacle != "" {
			out.Line("      ", terminal.Yellow("can't be repaired: "+d.Obstacle))
		} else if d.LosesData() {
			out.Line("      ", terminal.Yellow("a repair makes it anew, without the data that it held"))
		}
	}
	for _, field := range v.Left {
		out.Line(terminal.Dim("  = left    " + objectText(field.ObjectID, v.Namespace) + " " + field.Path + byManagers(field.By)))
	}
	for _, id := range v.Unreadable {
		out.Line("  ? you may not read ", objectText(id, v.Namespace))
	}
	if v.Backups.Overdue {
		out.Line(terminal.Red("  ! backup: " + backupText(v.Backups, time.Now())))
		out.Line("    For the reason, see `kubectl get jobs -n ", v.Namespace, "`, and the log of the newest of ", v.Backups.CronJob, ".")
	}
	for _, provider := range v.Backups.Unscheduled {
		out.Line(terminal.Red("  ! backup: no schedule saves its data in " + provider.String()))
		out.Line("    Install kpkg-backup in namespace ", provider.Namespace, " too.")
	}
	switch v.Check {
	case CheckFailed:
		out.Line(terminal.Red(terminal.Indented("  ! check failed: ", v.CheckDetail)))
	case CheckNotRun:
		out.Line(terminal.Yellow(terminal.Indented("  ? check not run: ", v.CheckDetail)))
	case CheckPassed:
	}
}

func byManagers(managers []string) string {
	if len(managers) == 0 {
		return ""
	}
	return " (by " + strings.Join(managers, ", ") + ")"
}
