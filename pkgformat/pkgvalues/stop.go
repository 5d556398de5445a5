package pkgvalues

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

// ForStop returns the values for a release that an upgrade only passes through. Start holds the values
// from before the upgrade, and wanted those for its last release, whose schema is last.
//
// The stop takes each wanted value that it knows and accepts, and postponed names the others. It keeps
// the earlier value of a setting whose new one it refuses, and of a setting that the last release no longer has.
func (s *Schema) ForStop(start, wanted json.RawMessage, last *Schema) (_ json.RawMessage, postponed []string, _ error) {
	earlier, earlierErr := decodeObject(start)
	values, wantedErr := decodeObject(wanted)
	if err := cmp.Or(earlierErr, wantedErr); err != nil {
		return nil, nil, err
	}
	postponed = s.root.dropUnknown(values)
	s.root.dropUnknown(earlier)
	last.root.copyUnknown(values, earlier)
	for _, name := range s.refusedSettings(values) {
		delete(values, name)
		if value, had := earlier[name]; had {
			values[name] = value
		}
		postponed = append(postponed, name)
	}
	slices.Sort(postponed)
	encoded, err := encodeValues(values)
	return encoded, slices.Compact(postponed), err
}

// dropUnknown deletes the members that the schema has no place for, and returns their keys.
func (s shape) dropUnknown(values map[string]any) (dropped []string) {
	s.walk(nil, values, func(here shape, at yamldoc.KeyPath, value any) bool {
		object, _ := value.(map[string]any)
		maps.DeleteFunc(object, func(name string, _ any) bool {
			_, known := here.child(name)
			if !known {
				dropped = append(dropped, at.Member(name).String())
			}
			return !known
		})
		return true
	})
	return dropped
}

// copyUnknown copies the members that the schema has no place for.
func (s shape) copyUnknown(to, from map[string]any) {
	for name, value := range from {
		child, known := s.child(name)
		members, isObject := value.(map[string]any)
		target, hasObject := to[name].(map[string]any)
		switch {
		case !known:
			to[name] = value
		case isObject && hasObject:
			child.copyUnknown(target, members)
		case isObject && to[name] == nil:
			target = map[string]any{}
			child.copyUnknown(target, members)
			if len(target) > 0 {
				to[name] = target
			}
		}
	}
}

// refusedSettings names the top-level settings that are not valid, or are required and missing.
func (s *Schema) refusedSettings(values map[string]any) (names []string) {
	compiled, err := s.compiled()
	if err != nil || s.IsChart() {
		return nil // whoever resolves the values reports the former, and only rendering validates a chart's
	}
	config := clone(values)
	s.root.fill(config, nil)
	var visit func(*jsonschema.ValidationError)
	visit = func(invalid *jsonschema.ValidationError) {
		if len(invalid.InstanceLocation) > 0 {
			names = append(names, invalid.InstanceLocation[0])
		} else if required, ok := invalid.ErrorKind.(*kind.Required); ok {
			names = append(names, required.Missing...)
		}
		for _, cause := range invalid.Causes {
			visit(cause)
		}
	}
	if invalid, ok := errors.AsType[*jsonschema.ValidationError](compiled.Validate(config)); ok {
		visit(invalid)
	}
	return names
}
