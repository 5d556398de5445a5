package yamldoc

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"kpkg.dev/kpkg/internal/message"
)

// Fields maps each key of a mapping to nested Fields, or to where its value goes:
// a pointer to a string, an int, a bool, a list or map of strings, or a [Document].
type Fields map[string]any

// Fill reads a mapping into fields. Text is taken as it was typed, and a null is passed over.
func (d Document) Fill(fields Fields) error {
	_, err := d.Source().Fill(d.Node, fields)
	return err
}

// Fill is [Document.Fill] for a node. It returns the line of each field that was there, by its dotted name.
func (s Source) Fill(n *yaml.Node, fields Fields) (lines map[string]int, err error) {
	r := fieldReader{Source: s, lines: map[string]int{}}
	return r.lines, r.read("", n, fields)
}

type fieldReader struct {
	Source
	lines map[string]int // by dotted field name
}

func (r fieldReader) read(field string, n *yaml.Node, target any) error {
	if IsNull(n) {
		return nil
	}
	r.lines[field] = n.Line
	want := ""
	switch target := target.(type) {
	case Fields:
		return r.readFields(field, n, target)
	case *Document:
		documents, err := converter{Source: r.Source, kubectl: true, typed: true}.documents([]*yaml.Node{n})
		if err != nil {
			return err
		}
		*target = documents[0]
	case *string:
		*target = n.Value
		if n.Kind != yaml.ScalarNode {
			want = "text"
		}
	case *int:
		var err error
		*target, err = strconv.Atoi(n.Value)
		if err != nil {
			want = "a whole number"
		}
	case *bool:
		var ok bool
		*target, ok = ParseBool(n.Value)
		if !ok {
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
		for key := range Pairs(n) {
			r.lines[field+"."+key.Value] = key.Line
		}
	}
	if want != "" {
		return errorAt(r.file, n.Line, "%s must be %s", field, want)
	}
	return nil
}

func (r fieldReader) readFields(parent string, n *yaml.Node, known Fields) error {
	names := slices.Sorted(maps.Keys(known))
	if n.Kind != yaml.MappingNode {
		return errorAt(r.file, n.Line, "expected lines of key: value, with keys among %s", strings.Join(names, ", "))
	}
	for key, value := range Pairs(n) {
		field := strings.TrimPrefix(parent+"."+key.Value, ".")
		target, ok := known[key.Value]
		if !ok {
			if near := message.Suggest(key.Value, names); near != "" {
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
