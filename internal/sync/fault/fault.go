// Package fault places errors at the lines of a packages.yaml and its overlays. It is not for import.
package fault

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

// Position is an entry's name, and a line in one of the files.
type Position struct {
	Name, File string
	Line       int
}

func (p Position) String() string { return fmt.Sprintf("%s:%d", p.File, p.Line) }

// Fault is what is wrong with one entry.
type Fault struct {
	Position
	// Message leaves the position out.
	Message string
}

func (f Fault) Error() string { return f.String() + ": " + f.Message }

// EntryErrors is the error for a file that is sound, but for some of its entries.
type EntryErrors []Fault

func (faults EntryErrors) Error() string {
	lines := make([]string, len(faults))
	for i, fault := range faults {
		lines[i] = fault.Error()
	}
	return strings.Join(lines, "\n")
}

// Log notes the entries of some files as they are read.
type Log struct {
	// Paths lists the files, the base first.
	Paths []string
	// Faults are those of the entries that couldn't be read.
	Faults EntryErrors

	// items holds the other entries, in order.
	items []yamldoc.Document
}

// Err returns the faults as an error, or nil if there are none.
func (l *Log) Err() error {
	if len(l.Faults) == 0 {
		return nil
	}
	return l.Faults
}

// PlaceValue is [Log.Place] for an error that may be about one of the values of an entry's package.
// That is placed at the last line that sets the value.
func (l *Log) PlaceValue(entry Position, home string, pkg pkgformat.Manifest, err error) Fault {
	at := entry
	problem := strings.TrimPrefix(err.Error(), pkg.Name+" "+pkg.Version+": ")
	subject, _, _ := strings.Cut(problem, " ")
	key, _, keyErr := yamldoc.ParseKey(strings.TrimSuffix(subject, ":"))
	for _, item := range l.items {
		namespace := textOf(item, "namespace")
		anotherEntry := item.File == entry.File && item.Line != entry.Line
		elsewhere := namespace != "" && namespace != home
		if keyErr != nil || nameOf(item) != entry.Name || anotherEntry || elsewhere {
			continue
		}
		value, set := item.Member("values")
		for i := 0; set && i < len(key) && !key[i].IsIndex; i++ {
			value, set = value.Member(key[i].Name)
		}
		if set {
			at.File, at.Line = value.File, value.Line
		}
	}
	return l.Place(at, err)
}

// Place puts an error at the line of the files that it names, or else at a position.
func (l *Log) Place(at Position, err error) Fault {
	fault := Fault{at, err.Error()}
	for _, file := range l.Paths {
		// An error may name its entry's line, and then that of the value.
		named := regexp.MustCompile(`(^|: )` + regexp.QuoteMeta(file) + `:(\d+): `)
		for match := named.FindStringSubmatch(fault.Message); match != nil; match = named.FindStringSubmatch(fault.Message) {
			fault.File, fault.Message = file, strings.Replace(fault.Message, match[0], match[1], 1)
			fault.Line, _ = strconv.Atoi(match[2]) // it is digits
		}
	}
	return fault
}

// Note keeps an item of `packages` or else its error, so that the items after it are read too.
func (l *Log) Note(item yamldoc.Document, err error) {
	if err == nil {
		l.items = append(l.items, item)
		return
	}
	l.Faults = append(l.Faults, l.Place(Position{nameOf(item), item.File, item.Line}, err))
}

func textOf(item yamldoc.Document, key string) string {
	if value, given := item.Member(key); given {
		return value.Node.Value
	}
	return ""
}

// nameOf returns the name that an item is meant to have, even if it is not valid. It is empty if there is none.
func nameOf(item yamldoc.Document) string {
	source, _, _ := strings.Cut(textOf(item, "package"), "@")
	return cmp.Or(textOf(item, "name"), strings.Trim(path.Base(source), "."))
}

// Compare orders positions by file, as those are laid, and then by line.
func (l *Log) Compare(a, b Position) int {
	return cmp.Or(slices.Index(l.Paths, a.File)-slices.Index(l.Paths, b.File), a.Line-b.Line)
}
