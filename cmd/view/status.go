package view

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer/inspect"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/patch"
	"kpkg.dev/kpkg/installer/schedule"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/internal/pull"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
	"kpkg.dev/kpkg/state"
)

// Described is an instance as `status -o` prints it.
type Described struct {
	Listed
	Ready bool `json:"ready"`
	// Values holds those that the user gave, with secrets masked.
	Values     json.RawMessage        `json:"values,omitempty"`
	Unfinished *unfinished            `json:"unfinished,omitempty"`
	Objects    []inspect.ObjectStatus `json:"objects,omitempty"`
	Notes      []string               `json:"notes,omitempty"`
	StepsDue   []inspect.StepStatus   `json:"stepsDue,omitempty"`
	Backups    schedule.Standing      `json:"backups,omitzero"`
	// Serves lists the other namespaces that may depend on it, and Dependents those of their instances that are bound to it.
	Serves     state.Consent `json:"serves,omitempty"`
	Dependents []string      `json:"dependents,omitempty"`
	// Uses maps its dependencies to the instances that meet them.
	Uses map[string]string `json:"uses,omitempty"`
	// Sources are those in Git or a registry that it is synced from.
	Sources []pull.Status `json:"sources,omitempty"`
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

// Describe converts an instance's status.
func Describe(status *inspect.Status) Described {
	d := Described{Listed: Observed(status.Overview), Values: status.Values, Objects: status.Objects, Notes: status.Notes, StepsDue: status.StepsDue, Backups: status.Backups}
	d.Serves = status.Summary.Relations.Serves
	for name, provider := range status.Summary.Relations.Met() {
		d.Uses = collect.With(d.Uses, name, provider.From(d.Namespace))
	}
	record := status.Record
	if record == nil {
		return d
	}
	for _, binding := range record.Bindings {
		if binding.Remote != nil && !binding.Released {
			d.Dependents = append(d.Dependents, binding.String())
		}
	}
	slices.Sort(d.Dependents)
	d.Kept, d.Ready = record.KeptData(), d.Status == state.StatusInstalled
	for _, object := range d.Objects {
		d.Ready = d.Ready && object.Ready
	}
	if pending := record.Pending; pending != nil {
		d.Unfinished = &unfinished{Transaction: pending.Transaction, Holder: status.Holder, Failure: pending.Failure}
		for _, step := range record.StepsAfter(record.LastRevision) {
			d.Unfinished.Steps = append(d.Unfinished.Steps, stepProgress{step.Name, step.Finished && !step.Undoing})
		}
	}
	return d
}

// Status prints an instance for `status`. d is the result of [Describe].
func Status(out *terminal.Screen, status *inspect.Status, d Described) {
	keptRow := func(id state.ObjectID) []string { return []string{objectText(id, d.Namespace)} }
	if record := status.Record; record != nil && record.Pending == nil && record.Latest() == nil && len(record.History) > 0 {
		last := record.History[len(record.History)-1]
		out.Line(out.Fit(0, fmt.Sprintf("%s is not installed. Its last change was: %s, %s, in transaction %s.", d.Name, last.Operation, last.Outcome, last.Transaction)))
		if last.Failure != "" {
			out.Line(out.Fit(0, "Failure: "+last.Failure))
		}
		terminal.Section(out, "Kept until a purge", d.Kept, keptRow)
		return
	}
	condition := d.StatusText()
	if d.Ready {
		condition += ", ready"
	} else if d.Status == state.StatusInstalled && status.Record != nil {
		condition += ", not ready"
	}
	health := d.healthText()
	if len(d.Causes) > 0 && d.failureTells(out, d.Causes[0].Object) {
		health = string(d.Health)
	}
	out.Table("", nil, append([][]string{
		{"Name:", d.Name}, {"Namespace:", d.Namespace}, {"Package:", d.Package + " " + pkgformat.Manifest{Version: d.Version, Release: d.Release}.FullVersion()},
		{"Source:", d.Source}, {"Status:", condition}, {"Health:", health}, {"Revision:", strconv.Itoa(d.Revision)},
		{"Reason:", string(d.Reason)}, {"Updated:", TimeText(d.Updated)}, {"Backup:", backupText(d.Backups, time.Now())},
	}, relationRows(d)...))
	if status.Record == nil {
		out.Line("\nIt is cluster-scoped, and you may read only this summary.")
	}
	if d.Unfinished != nil {
		showUnfinished(out, status.Record, d.Unfinished)
	}
	terminal.Section(out, "Steps that `kpkg reinstall "+d.Name+" -n "+d.Namespace+"` will run again", d.StepsDue, func(s inspect.StepStatus) []string { return []string{s.Name, s.Detail} })
	terminal.Section(out, "Values", status.Settings, func(s pkgvalues.Setting) []string { return []string{s.Key, s.Value} })
	terminal.Section(out, "Patches", status.Patches, func(p state.Patch) []string { return []string{p.File, patch.Describe(p)} })
	terminal.Section(out, "Objects", d.Objects, func(o inspect.ObjectStatus) []string {
		if o.Ready {
			return []string{objectText(o.ObjectID, d.Namespace), "ready"}
		}
		if d.failureTells(out, o.ObjectID) {
			return []string{objectText(o.ObjectID, d.Namespace), "not ready, for the reason above"}
		}
		return []string{objectText(o.ObjectID, d.Namespace), "not ready: " + o.Detail}
	})
	if d.Unfinished == nil && slices.ContainsFunc(d.Objects, func(o inspect.ObjectStatus) bool { return o.Detail == inspect.DetailMissing }) {
		out.Line(terminal.Indented("  ", out.Fit(2, "Bring back what is missing with `kpkg repair "+d.Name+status.Summary.Key().NamespaceFlag()+"`.")))
	}
	terminal.Section(out, "Images", d.Images, func(image string) []string { return []string{image} })
	isPutOff := func(id state.ObjectID) bool {
		kept := status.Record.KeptObject(id)
		return kept != nil && kept.InUse
	}
	terminal.Section(out, "Kept until a purge", slices.DeleteFunc(slices.Clone(d.Kept), isPutOff), keptRow)
	terminal.Section(out, "Kept until a later change", slices.DeleteFunc(slices.Clone(d.Kept), func(id state.ObjectID) bool { return !isPutOff(id) }), keptRow)
	terminal.Section(out, "Actions", status.Actions, actionRow)
	if len(d.Notes) > 0 {
		out.Line("\n", terminal.Bold("Notes:"))
	}
	for _, note := range d.Notes {
		out.Line(terminal.Indented("  ", note))
	}
}

// failureTells reports whether a terminal shows an object's trouble under "Failed", and so need not repeat it.
func (d Described) failureTells(out *terminal.Screen, id state.ObjectID) bool {
	if !out.Terminal || d.Unfinished == nil || d.Unfinished.Holder != "" {
		return false
	}
	return slices.ContainsFunc(d.Objects, func(o inspect.ObjectStatus) bool {
		return o.ObjectID == id && !o.Ready && strings.HasSuffix(d.Unfinished.Failure, " "+id.String()+": "+o.Detail)
	})
}

// relationRows shows only what crosses namespaces.
func relationRows(d Described) (rows [][]string) {
	if len(d.Serves) > 0 {
		rows = append(rows, []string{"Serves:", strings.Join(d.Serves, ", ")})
	}
	if len(d.Dependents) > 0 {
		rows = append(rows, []string{"Used by:", strings.Join(d.Dependents, ", ")})
	}
	for _, name := range slices.Sorted(maps.Keys(d.Uses)) {
		if strings.Contains(d.Uses[name], "/") {
			rows = append(rows, []string{"Uses:", d.Uses[name] + ", as " + name})
		}
	}
	return rows
}

func showUnfinished(out *terminal.Screen, record *state.Record, u *unfinished) {
	what := instance.DescribePending(record.Pending)
	detail := func(text string) { out.Line(terminal.Indented("  ", out.Fit(2, text))) }
	switch {
	case u.Holder != "":
		out.Line("\n", terminal.Yellow(out.Fit(0, "Running: "+what)))
		detail("The lock is held by " + u.Holder + ". If that run was killed, it was cut short here.")
	case u.Failure != "":
		out.Line("\n", terminal.Red(out.Fit(0, "Failed: "+what)))
		detail(u.Failure)
	default:
		out.Line("\n", terminal.Yellow(out.Fit(0, "Cut short: "+what)))
	}
	for _, step := range u.Steps {
		name := step.Name
		// A hook's name says what it is.
		if !strings.HasPrefix(name, "the ") {
			name = "step " + name
		}
		if step.Finished {
			detail(name + ": finished")
		} else {
			detail(name + ": begun, not finished")
		}
	}
	if u.Holder == "" {
		detail(instance.PendingAdvice(record.Key, record.Pending) + ".")
	}
}
