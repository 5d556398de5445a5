package cmd

import (
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/patch"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

// described is an instance as `status -o` prints it.
type described struct {
	listed
	Ready      bool                     `json:"ready"`
	Unfinished *unfinished              `json:"unfinished,omitempty"`
	Objects    []installer.ObjectStatus `json:"objects,omitempty"`
	Notes      []string                 `json:"notes,omitempty"`
	StepsDue   []installer.StepStatus   `json:"stepsDue,omitempty"`
}

// unfinished is a change that is running, was cut short or failed.
type unfinished struct {
	Transaction string `json:"transaction"`
	// Holder is set while it is running.
	Holder  string         `json:"holder,omitempty"`
	Failure string         `json:"failure,omitempty"`
	Steps   []stepProgress `json:"steps,omitempty"`
}

type stepProgress struct {
	Name     string `json:"name"`
	Finished bool   `json:"finished"`
}

func newStatus(a *app) *cobra.Command {
	var output format
	command := &cobra.Command{
		Use:     "status NAME",
		Short:   "Show an instance's version, values and health",
		Long:    "Show an instance's version, values and health, and any change that is unfinished.",
		Example: "  kpkg status caddy",
		Args:    takes(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			t, err := a.connect(command.Context(), installer.Options{})
			if err != nil {
				return err
			}
			status, err := t.Status(command.Context(), t.place, args[0])
			if err != nil {
				return err
			}
			if status.Record != nil {
				t.remember([]*state.Record{status.Record})
			}
			if output != "" {
				return emit(a.out, output, describe(status))
			}
			showStatus(a.out, status, describe(status))
			return nil
		},
	}
	output.addTo(command)
	return command
}

func describe(status *installer.Status) described {
	d := described{listed: listedOf(status.Summary), Objects: status.Objects, Notes: status.Notes, StepsDue: status.StepsDue}
	record := status.Record
	if record == nil {
		return d
	}
	d.Kept, d.Ready = record.KeptData(), d.Status == state.StatusInstalled
	for _, obj := range d.Objects {
		d.Ready = d.Ready && obj.Ready
	}
	if pending := record.Pending; pending != nil {
		d.Unfinished = &unfinished{Transaction: pending.Transaction, Holder: status.Holder, Failure: pending.Failure}
		for _, step := range record.StepsAfter(record.LastRevision) {
			d.Unfinished.Steps = append(d.Unfinished.Steps, stepProgress{step.Name, step.Finished && !step.Undoing})
		}
	}
	return d
}

func showStatus(out *screen, status *installer.Status, d described) {
	keptRow := func(id state.ObjectID) []string { return []string{objectText(id, d.Namespace)} }
	if record := status.Record; record != nil && record.Pending == nil && record.Latest() == nil && len(record.History) > 0 {
		last := record.History[len(record.History)-1]
		out.line(d.Name, " is not installed. Its last change was: ", last.Operation, ", ", last.Outcome, ", in transaction ", last.Transaction, ".")
		if last.Failure != "" {
			out.line("Failure: ", last.Failure)
		}
		section(out, "Kept until a purge", d.Kept, keptRow)
		return
	}
	condition := d.statusText()
	if d.Ready {
		condition += ", ready"
	} else if d.Status == state.StatusInstalled && status.Record != nil {
		condition += ", not ready"
	}
	out.table("", nil, [][]string{
		{"Name:", d.Name}, {"Namespace:", d.Namespace}, {"Package:", fmt.Sprintf("%s %s-%d", d.Package, d.Version, d.Release)},
		{"Source:", d.Source}, {"Status:", condition}, {"Revision:", strconv.Itoa(d.Revision)},
		{"Reason:", string(d.Reason)}, {"Updated:", timeText(d.Updated)},
	})
	if status.Record == nil {
		out.line("\nIt is cluster-scoped, and you may read only this summary.")
	}
	if d.Unfinished != nil {
		showUnfinished(out, status.Record, d.Unfinished)
	}
	section(out, "Steps that `kpkg reinstall "+d.Name+" -n "+d.Namespace+"` will run again", d.StepsDue, func(s installer.StepStatus) []string { return []string{s.Name, s.Detail} })
	section(out, "Values", status.Settings, func(s pkgformat.Setting) []string { return []string{s.Key, s.Value} })
	section(out, "Patches", status.Patches, func(p state.Patch) []string { return []string{p.File, patch.Describe(p)} })
	section(out, "Objects", d.Objects, func(o installer.ObjectStatus) []string {
		if o.Ready {
			return []string{objectText(o.ObjectID, d.Namespace), "ready"}
		}
		return []string{objectText(o.ObjectID, d.Namespace), "not ready: " + o.Detail}
	})
	section(out, "Kept until a purge", d.Kept, keptRow)
	section(out, "Actions", status.Actions, func(action pkgformat.Action) []string { return []string{action.Name, action.Summary} })
	if len(d.Notes) > 0 {
		out.line("\n", bold("Notes:"))
	}
	for _, note := range d.Notes {
		out.line(indented("  ", note))
	}
}

// section prints a titled table, unless it would be empty.
func section[T any](out *screen, title string, items []T, row func(T) []string) {
	if len(items) == 0 {
		return
	}
	rows := make([][]string, len(items))
	for i, item := range items {
		rows[i] = row(item)
	}
	out.line("\n", bold(title+":"))
	out.table("  ", nil, rows)
}

func showUnfinished(out *screen, record *state.Record, u *unfinished) {
	what := installer.DescribePending(record.Pending)
	switch {
	case u.Holder != "":
		out.line("\n", yellow("Running: "+what), "\n  The lock is held by ", u.Holder, ". If that run was killed, it was cut short here.")
	case u.Failure != "":
		out.line("\n", red("Failed: "+what), "\n  ", u.Failure)
	default:
		out.line("\n", yellow("Cut short: "+what))
	}
	for _, step := range u.Steps {
		if step.Finished {
			out.line("  step ", step.Name, ": finished")
		} else {
			out.line("  step ", step.Name, ": begun, not finished")
		}
	}
	if u.Holder == "" {
		out.line("  ", installer.PendingAdvice(record.Key, record.Pending), ".")
	}
}
