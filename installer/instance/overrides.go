package instance

import (
	"fmt"
	"slices"

	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
	"kpkg.dev/kpkg/state"
)

// Overrides are the user's changes to what an instance has stored.
type Overrides struct {
	Values []pkgvalues.Edit
	// Patches replace the stored ones that came from files of the same names.
	Patches []state.Patch
	// Unpatch names the files whose stored patches are dropped.
	Unpatch []string
	// Whole says that nothing stored is kept.
	Whole bool
}

// Settings holds overrides by the name of an instance or a package. Those
// under "" are for the one instance that the command names.
type Settings map[string]Overrides

// Empty reports whether the overrides change nothing.
func (o Overrides) Empty() bool { return len(o.Values)+len(o.Patches)+len(o.Unpatch) == 0 && !o.Whole }

// Then returns the overrides followed by more.
func (o Overrides) Then(more Overrides) Overrides {
	return Overrides{slices.Concat(o.Values, more.Values), slices.Concat(o.Patches, more.Patches), slices.Concat(o.Unpatch, more.Unpatch), o.Whole || more.Whole}
}

// patchesOver keeps a replaced file's place in the order, so that giving a file again changes nothing.
func (o Overrides) patchesOver(stored []state.Patch) ([]state.Patch, error) {
	from := func(patches []state.Patch, file string) []state.Patch {
		return slices.DeleteFunc(slices.Clone(patches), func(p state.Patch) bool { return p.File != file })
	}
	var files []string
	for _, p := range slices.Concat(stored, o.Patches) {
		if !slices.Contains(files, p.File) {
			files = append(files, p.File)
		}
	}
	for _, file := range o.Unpatch {
		if near := message.Suggest(file, files); near != "" && near != file {
			return nil, fmt.Errorf("no stored patch is from %s; did you mean %s?", file, near)
		}
	}
	var patches []state.Patch
	for _, file := range files {
		if given := from(o.Patches, file); len(given) > 0 {
			patches = append(patches, given...)
		} else if !slices.Contains(o.Unpatch, file) {
			patches = append(patches, from(stored, file)...)
		}
	}
	return patches, nil
}
