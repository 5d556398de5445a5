package sync

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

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

// Fault places an instance's error at the line that it names, at the last line that sets the value which it is about, or else at the entry.
func (j *Job) Fault(inst *Instance, err error) Fault {
	at := inst.At
	problem := strings.TrimPrefix(err.Error(), inst.Package.Name+" "+inst.Package.Version+": ")
	subject, _, _ := strings.Cut(problem, " ")
	key, _, keyErr := yamldoc.ParseKey(strings.TrimSuffix(subject, ":"))
	for _, item := range j.File.items {
		namespace := textOf(item, "namespace")
		anotherEntry := item.File == inst.At.File && item.Line != inst.At.Line
		elsewhere := namespace != "" && namespace != inst.Namespace
		if keyErr != nil || nameOf(item) != inst.Name || anotherEntry || elsewhere {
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
	return j.File.fault(at, err)
}

// fault places an error at the line of the files that it names, or else at a position.
func (f *File) fault(at Position, err error) Fault {
	fault := Fault{at, err.Error()}
	for _, file := range f.paths {
		// An error may name its entry's line, and then that of the value.
		named := regexp.MustCompile(`(^|: )` + regexp.QuoteMeta(file) + `:(\d+): `)
		for match := named.FindStringSubmatch(fault.Message); match != nil; match = named.FindStringSubmatch(fault.Message) {
			fault.File, fault.Message = file, strings.Replace(fault.Message, match[0], match[1], 1)
			fault.Line, _ = strconv.Atoi(match[2]) // it is digits
		}
	}
	return fault
}

// noteItem keeps an item of `packages` or else its error, so that the items after it are read too.
func (f *File) noteItem(item yamldoc.Document, err error) {
	if err == nil {
		f.items = append(f.items, item)
		return
	}
	f.faults = append(f.faults, f.fault(Position{nameOf(item), item.File, item.Line}, err))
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

func (f *File) entryErrors() error {
	if len(f.faults) == 0 {
		return nil
	}
	return EntryErrors(f.faults)
}

// Compare orders positions by file, as those are laid, and then by line.
func (j *Job) Compare(a, b Position) int {
	return cmp.Or(slices.Index(j.File.paths, a.File)-slices.Index(j.File.paths, b.File), a.Line-b.Line)
}
