package location

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"
)

const (
	timeLayout = "20060102T150405.000Z"
	// maxListedNames keeps a file's name within what file systems take.
	maxListedNames = 100
	undoMark       = "before-restore"
)

// Series names the backups of the same instances, as NAMESPACE or NAMESPACE.NAME+NAME. Each is in a file SERIES_TIME.backup.
type Series string

// SeriesOf returns the series of some instances or, with no names, of a whole namespace.
func SeriesOf(namespace string, names []string) Series {
	listed := strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), "+")
	if len(listed) > maxListedNames {
		listed = fmt.Sprintf("%.*s+%.6x", maxListedNames, listed, sha256.Sum256([]byte(listed)))
	}
	return Series(strings.TrimSuffix(namespace+"."+listed, "."))
}

// UndoSeries is that of the copies which restores make of the data that they replace.
func UndoSeries(namespace string) Series { return Series(undoMark + "_" + namespace) }

func (s Series) isUndo() bool { return strings.HasPrefix(string(s), undoMark+"_") }

// FileName names the backup that is made at a time.
func (s Series) FileName(at time.Time) string {
	return string(s) + "_" + at.UTC().Format(timeLayout) + Suffix
}

// Has reports whether a file is one of the series.
func (s Series) Has(name string) bool {
	series, _ := parseName(name)
	return series == s
}

// parseName returns no series for a name that kpkg didn't give.
func parseName(name string) (Series, time.Time) {
	rest, hasSuffix := strings.CutSuffix(name, Suffix)
	cut := strings.LastIndex(rest, "_")
	made, err := time.Parse(timeLayout, rest[cut+1:])
	if !hasSuffix || cut <= 0 || err != nil {
		return "", time.Time{}
	}
	return Series(rest[:cut]), made
}

// Backup describes a file without opening it.
type Backup struct {
	Address string `json:"address"`
	// Series is empty if the user has named the file.
	Series Series    `json:"series,omitempty"`
	Time   time.Time `json:"time"`
	Size   int64     `json:"size"`

	name string
}

// List returns a store's backups, newest first.
func List(ctx context.Context, store Store) ([]Backup, error) {
	entries, err := store.List(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no folder %s", store.Address(""))
	}
	backups := []Backup{}
	for _, entry := range entries {
		if series, made := parseName(entry.Name); strings.HasSuffix(entry.Name, Suffix) {
			backups = append(backups, Backup{store.Address(entry.Name), series, cmp.Or(made, entry.Modified), entry.Size, entry.Name})
		}
	}
	slices.SortFunc(backups, func(a, b Backup) int { return b.Time.Compare(a.Time) })
	return backups, err
}

// Newest returns the place of a store's newest backup, unless it has those of different instances. Copies for undoing a restore don't count.
func Newest(ctx context.Context, store Store) (Place, error) {
	backups, err := List(ctx, store)
	if err != nil {
		return Place{}, err
	}
	var newest []Backup
	for _, backup := range backups {
		seen := slices.ContainsFunc(newest, func(other Backup) bool { return other.Series == backup.Series && backup.Series != "" })
		if !seen && !backup.Series.isUndo() {
			newest = append(newest, backup)
		}
	}
	switch len(newest) {
	case 0:
		return Place{}, fmt.Errorf("%s has no backup", store.Address(""))
	case 1:
		return Place{store, newest[0].name}, nil
	}
	var lines strings.Builder
	for _, backup := range newest[:min(len(newest), 20)] {
		lines.WriteString("\n  " + backup.Address)
	}
	return Place{}, fmt.Errorf("%s has backups of different things: name one. The newest of each are%s", store.Address(""), lines.String())
}

// Retain deletes a series' oldest backups, and returns their addresses. It leaves the one just made, whatever others' clocks said, and keep in all.
func Retain(ctx context.Context, made Place, keep int) (deleted []string, err error) {
	series, _ := parseName(made.Name)
	backups, err := List(ctx, made.Store)
	if err != nil || series == "" {
		return nil, err
	}
	backups = slices.DeleteFunc(backups, func(b Backup) bool { return b.Series != series || b.name == made.Name })
	for _, old := range backups[min(keep-1, len(backups)):] {
		if err := made.Delete(ctx, old.name); err != nil {
			return deleted, err
		}
		deleted = append(deleted, old.Address)
	}
	return deleted, nil
}
