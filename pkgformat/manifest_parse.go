package pkgformat

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// ParseManifest reads kpkg.yaml and fills in its defaults. File is for messages.
func ParseManifest(file string, data []byte) (Manifest, error) {
	if len(data) > maxManifestFileBytes {
		return Manifest{}, fmt.Errorf("%s is larger than the limit of %s", file, formatSize(maxManifestFileBytes))
	}
	roots, err := readNodes(file, data)
	switch {
	case err != nil:
		return Manifest{}, err
	case len(roots) == 0:
		return Manifest{}, fmt.Errorf("%s is empty: it needs at least a name and a version", file)
	case len(roots) > 1:
		return Manifest{}, errorAt(file, roots[1].Line, "a second document starts here: a package has only one")
	}
	m := Manifest{Release: 1, Scope: ScopeNamespace, Runtime: RuntimeWASM}
	r := manifestReader{file: file, lines: map[string]int{}}
	if err := r.read("", roots[0], m.fields()); err != nil {
		return Manifest{}, err
	}
	for _, field := range []string{"name", "version"} {
		if r.lines[field] == 0 {
			return Manifest{}, errorAt(file, roots[0].Line, "%s is missing: a package needs a name and a version", field)
		}
	}
	if m.Program != "" && m.Runtime == RuntimeNative {
		return Manifest{}, errorAt(file, r.lines["program"], "program names a WASI module, so the runtime can't be native: remove one of the two")
	}
	m.Version = strings.TrimPrefix(m.Version, "v")
	if bad, ok := errors.AsType[*fieldError](m.Validate()); ok {
		return Manifest{}, errorAt(file, r.lines[bad.field], "%v", bad)
	}
	return m, nil
}

// fields maps each YAML key to a pointer to its value, or to nested fields.
type fields map[string]any

func (m *Manifest) fields() fields {
	p := &m.Permissions
	return fields{
		"name": &m.Name, "version": &m.Version, "release": &m.Release,
		"summary": &m.Summary, "description": &m.Description, "license": &m.License, "homepage": &m.Homepage,
		"scope": (*string)(&m.Scope), "runtime": (*string)(&m.Runtime), "program": &m.Program,
		"kubernetes": &m.Kubernetes, "upgradeFrom": &m.UpgradeFrom,
		"requires": &m.Requires, "recommends": &m.Recommends, "optional": &m.Optional, "provides": &m.Provides, "conflicts": &m.Conflicts,
		"permissions": fields{"read": &p.Read, "write": &p.Write, "exec": &p.Exec, "secrets": &p.Secrets},
	}
}

type manifestReader struct {
	file  string
	lines map[string]int // by dotted field name
}

func (r manifestReader) read(field string, n *yaml.Node, target any) error {
	if isNull(n) {
		return nil
	}
	r.lines[field] = n.Line
	want := ""
	switch target := target.(type) {
	case fields:
		return r.readFields(field, n, target)
	case *string:
		if *target = n.Value; n.Kind != yaml.ScalarNode {
			want = "text"
		}
	case *int:
		var err error
		if *target, err = strconv.Atoi(n.Value); err != nil {
			want = "a whole number"
		}
	case *bool:
		var ok bool
		if *target, ok = parseBool(n.Value); !ok {
			want = "true or false"
		}
	case *[]string:
		if n.Decode(target) != nil {
			want = "a list, such as [a, b]"
		}
	case *map[string]string:
		if n.Decode(target) != nil {
			return errorAt(r.file, n.Line, `%s must map names to versions, such as {postgresql: ">=15"}`, field)
		}
		for key := range pairs(n) {
			r.lines[field+"."+key.Value] = key.Line
		}
	}
	if want != "" {
		return errorAt(r.file, n.Line, "%s must be %s", field, want)
	}
	return nil
}

func (r manifestReader) readFields(parent string, n *yaml.Node, known fields) error {
	names := slices.Sorted(maps.Keys(known))
	if n.Kind != yaml.MappingNode {
		return errorAt(r.file, n.Line, "expected lines of key: value, with keys among %s", strings.Join(names, ", "))
	}
	for key, value := range pairs(n) {
		field := strings.TrimPrefix(parent+"."+key.Value, ".")
		target, ok := known[key.Value]
		if !ok {
			if near := Suggest(key.Value, names); near != "" {
				return errorAt(r.file, key.Line, "unknown key %q: did you mean %q?", field, near)
			}
			return errorAt(r.file, key.Line, "unknown key %.60q: the keys are %s", field, strings.Join(names, ", "))
		}
		if err := r.read(field, value, target); err != nil {
			return err
		}
	}
	return nil
}
