package instance

import (
	"fmt"
	"maps"
	"slices"
	"strings"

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
	// Serve and Unserve add to the other namespaces that it serves, and take from them.
	Serve, Unserve state.Consent
	// Use lies over the stored choices of providers. An empty provider drops one.
	Use state.Choices
	// Whole says that nothing stored is kept.
	Whole bool
}

// Settings holds overrides by the name of an instance or a package. Those
// under "" are for the one instance that the command names.
type Settings map[string]Overrides

// Empty reports whether the overrides change nothing.
func (o Overrides) Empty() bool {
	return len(o.Values)+len(o.Patches)+len(o.Unpatch)+len(o.Serve)+len(o.Unserve)+len(o.Use) == 0 && !o.Whole
}

// Then returns the overrides followed by more.
func (o Overrides) Then(more Overrides) Overrides {
	use := state.Choices{}
	maps.Copy(use, o.Use)
	maps.Copy(use, more.Use)
	return Overrides{
		Values: slices.Concat(o.Values, more.Values), Patches: slices.Concat(o.Patches, more.Patches), Unpatch: slices.Concat(o.Unpatch, more.Unpatch),
		Serve: slices.Concat(o.Serve, more.Serve), Unserve: slices.Concat(o.Unserve, more.Unserve), Use: use, Whole: o.Whole || more.Whole,
	}
}

// UseOver returns the choices of providers that hold once the overrides lie over the stored ones.
func (o Overrides) UseOver(stored state.Choices) state.Choices {
	use := state.Choices{}
	if !o.Whole {
		maps.Copy(use, stored)
	}
	maps.Copy(use, o.Use)
	maps.DeleteFunc(use, func(_, provider string) bool { return provider == "" })
	return use
}

// namedProviders lists the dependencies for which the overrides make a choice.
// Whole ones must repeat a stored choice just to keep it, so there that doesn't count.
func (o Overrides) namedProviders(stored state.Choices) []string {
	return slices.DeleteFunc(slices.Collect(maps.Keys(o.Use)), func(name string) bool {
		return o.Whole && o.Use[name] != "" && o.Use[name] == stored[name]
	})
}

// servesOver refuses to put out a namespace that a pattern would still let in.
func (o Overrides) servesOver(stored state.Consent) (state.Consent, error) {
	serves := slices.DeleteFunc(slices.Concat(stored, o.Serve), func(entry string) bool { return slices.Contains(o.Unserve, entry) })
	for _, entry := range o.Unserve {
		if serves.Admits(entry) {
			return nil, fmt.Errorf("--unserve %s would change nothing, as this would still be served: %s\nTake out the pattern that matches it, and name the namespaces that stay with --serve",
				entry, strings.Join(serves, ", "))
		}
		if near := message.Suggest(entry, serves); near != "" && !slices.Contains(stored, entry) {
			return nil, fmt.Errorf("%s is not served; did you mean %s?", entry, near)
		}
	}
	slices.Sort(serves)
	return slices.Compact(serves), nil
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
