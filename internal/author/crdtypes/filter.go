package crdtypes

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// filter says which of a resource's fields get a Go field. A path is names joined by dots, which passes through lists and maps.
type filter struct{ keep, omit []string }

func within(path, ancestor string) bool {
	return path == ancestor || strings.HasPrefix(path, ancestor+".")
}

// admits also takes what leads to a kept field, and what an object that it takes can't be without.
func (f filter) admits(path string, needed bool) bool {
	if slices.ContainsFunc(f.omit, func(omitted string) bool { return within(path, omitted) }) {
		return false
	}
	return len(f.keep) == 0 || needed ||
		slices.ContainsFunc(f.keep, func(kept string) bool { return within(path, kept) || within(kept, path) })
}

// assignPaths gives each of the paths, written [KIND:]PATH, to the kinds that it is for. One of those must have the field.
func assignPaths(flag string, paths []string, kinds []*kind, assign func(*kind, string)) error {
	for _, written := range paths {
		name, path, qualified := strings.Cut(written, ":")
		if !qualified {
			path = written
		}
		path = strings.TrimPrefix(strings.ReplaceAll(path, "[]", ""), ".")
		problem := fmt.Errorf("%q is not among the kinds that get a type", name)
		for _, k := range kinds {
			if qualified && !k.isCalled(name) {
				continue
			}
			assign(k, path)
			if problem != nil {
				problem = checkPath(k.schema, k.Names.Kind, path)
			}
		}
		if problem != nil {
			return fmt.Errorf("%s %s: %w", flag, written, problem)
		}
	}
	return nil
}

// checkPath allows for names that have dots.
func checkPath(s *schema, parent, path string) error {
	members := s.members()
	names := slices.Sorted(maps.Keys(members))
	for _, name := range slices.Backward(names) {
		if name == path {
			return nil
		}
		if within(path, name) {
			return checkPath(members[name], parent+"."+name, path[len(name)+1:])
		}
	}
	first, _, _ := strings.Cut(path, ".")
	return fmt.Errorf("%s has no field %q%s", parent, first, alternatives(first, names))
}
