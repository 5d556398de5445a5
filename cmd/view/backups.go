package view

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"kpkg.dev/kpkg/backups/location"
	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer/backup"
	"kpkg.dev/kpkg/installer/event"
	"kpkg.dev/kpkg/installer/schedule"
	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/state"
)

func ageText(then, now time.Time) string { return duration.HumanDuration(now.Sub(then)) }

func backupText(standing schedule.Standing, now time.Time) string {
	text := "none"
	if last := standing.Last; !last.Time.IsZero() {
		text = strings.TrimSuffix(ageText(last.Time, now)+" ago, to "+last.To, ", to ")
	}
	if skipped := standing.Last.Skipped; len(skipped) > 0 {
		text += ", without its data in " + KeysText(skipped)
	}
	switch {
	case standing.Overdue:
		return fmt.Sprintf("overdue since %s; the last was %s", TimeText(standing.Due), text)
	case standing.CronJob != "":
		return fmt.Sprintf("%s; the next is due by %s", text, TimeText(standing.Due))
	}
	return text
}

// KeysText lists instances, with their namespaces.
func KeysText(keys []state.Key) string { return strings.Join(keyNames(keys), ", ") }

func keyNames(keys []state.Key) (names []string) {
	for _, key := range keys {
		names = append(names, key.String())
	}
	return names
}

// Saved is a backup as `backup -o` prints it.
type Saved struct {
	Address   string          `json:"address"`
	Time      time.Time       `json:"time"`
	Instances []savedInstance `json:"instances"`
	// Deleted lists the older backups that made way for it.
	Deleted []string `json:"deleted,omitempty"`
}

type savedInstance struct {
	Name    string `json:"name"`
	Package string `json:"package"`
	Version string `json:"version"`
	// Whole is false for a provider of which only the data of Dependents is saved.
	Whole      bool     `json:"whole"`
	Dependents []string `json:"dependents,omitempty"`
	Claims     []string `json:"claims,omitempty"`
	// Skipped names the providers whose part of its data is not saved.
	Skipped []string `json:"skipped,omitempty"`
	// Bytes is the size of the data before compression.
	Bytes int64 `json:"bytes"`
}

// SavedOf describes a backup, with none of its secrets.
func SavedOf(address string, contents *backup.Contents) Saved {
	saved := Saved{Address: address, Time: contents.Time}
	for _, inst := range contents.Instances {
		shown := savedInstance{
			Name: inst.Key.Name, Package: inst.Release.Package, Version: inst.Release.Version, Whole: inst.Whole != nil,
			Bytes: backup.Size(inst.Streams()),
		}
		if inst.Shared {
			shown.Name = inst.Key.String()
		}
		for _, dependent := range slices.Sorted(maps.Keys(inst.Bindings)) {
			shown.Dependents = append(shown.Dependents, inst.BindingOf(dependent).String())
		}
		if inst.Whole != nil {
			shown.Skipped = keyNames(inst.Whole.Skipped)
			for _, claim := range inst.Whole.Claims {
				shown.Claims = append(shown.Claims, claim.Name)
			}
		}
		saved.Instances = append(saved.Instances, shown)
	}
	return saved
}

func (s savedInstance) dataText() string {
	switch {
	case !s.Whole:
		return "that of " + strings.Join(s.Dependents, ", ")
	case len(s.Claims) > 0:
		return "the files of " + strings.Join(s.Claims, ", ")
	case s.Bytes == 0:
		return "none of its own"
	}
	return "all"
}

// Backup prints a backup that has just been made.
func Backup(out *terminal.Screen, saved Saved) {
	var rows [][]string
	for _, s := range saved.Instances {
		rows = append(rows, []string{s.Name, s.Package + " " + s.Version, message.Size(s.Bytes), s.dataText()})
	}
	out.Table("", []string{"NAME", "PACKAGE", "SIZE", "DATA"}, rows)
	for _, s := range saved.Instances {
		for _, provider := range s.Skipped {
			out.Line(terminal.Yellow(fmt.Sprintf("Not saved: what %s keeps in %s. That namespace needs backups of its own.", s.Name, provider)))
		}
	}
	for _, address := range saved.Deleted {
		out.Line("Deleted ", address)
	}
	out.Line(terminal.Green("Saved to " + saved.Address))
}

// Backups prints the backups in a folder or under a prefix.
func Backups(out *terminal.Screen, backups []location.Backup) {
	var rows [][]string
	for _, b := range backups {
		rows = append(rows, []string{TimeText(b.Time), ageText(b.Time, time.Now()), message.Size(b.Size), b.Address})
	}
	out.Table("", []string{"DATE", "AGE", "SIZE", "ADDRESS"}, rows)
}

// TransferText says what a finished copy has done.
func TransferText(e event.Event) string { return e.Text + ": " + message.Size(e.Transfer.Done) }
