package yamldoc

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// converter turns expanded YAML nodes into JSON values, with no package's schema to guide it.
type converter struct {
	Source
	kubectl bool
	// typed lets an object's kind decide what its scalars are.
	typed bool
}

func (c converter) documents(roots []*yaml.Node) ([]Document, error) {
	documents := make([]Document, len(roots))
	for i, root := range roots {
		value, err := c.value(root, kubeType{})
		if err != nil {
			return nil, err
		}
		data, err := EncodeJSON(value)
		if err != nil {
			return nil, errorAt(c.file, root.Line, "%w", err)
		}
		documents[i] = Document{JSON: data, File: c.file, Line: root.Line, Node: root, misread: c.misread}
	}
	return documents, nil
}

func (c converter) value(n *yaml.Node, place kubeType) (any, error) {
	var err error
	switch n.Kind {
	case yaml.SequenceNode:
		list := make([]any, len(n.Content))
		for i, item := range n.Content {
			list[i], err = c.value(item, place.element())
			if err != nil {
				return nil, err
			}
		}
		return list, nil
	case yaml.MappingNode:
		if c.typed && place.t == nil {
			place = objectType(n)
		}
		object := make(map[string]any, len(n.Content)/2)
		for key, value := range Pairs(n) {
			name := c.key(key, place)
			if _, seen := object[name]; seen {
				return nil, errorAt(c.file, key.Line, "two keys are both read as %q: quote them", name)
			}
			object[name], err = c.value(value, place.member(name))
			if err != nil {
				return nil, err
			}
		}
		return object, nil
	}
	wantsInteger := place.is(reflect.Int32) || place.is(reflect.Int64)
	switch {
	case place.is(reflect.String) && n.Style == 0 && !IsNull(n):
		return n.Value, nil
	case wantsInteger && jsonInteger.MatchString(n.Value):
		return json.Number(n.Value), nil
	}
	return c.scalar(n)
}

func (c converter) key(n *yaml.Node, of kubeType) string {
	if c.kubectl && !of.is(reflect.Map) {
		if value, err := c.scalar(n); err == nil && value != nil {
			return fmt.Sprint(value)
		}
	}
	return n.Value
}

var (
	jsonInteger = regexp.MustCompile(`^-?(0|[1-9][0-9]*)$`)
	yaml11Bool  = regexp.MustCompile(`^(y|Y|yes|Yes|YES|n|N|no|No|NO|on|On|ON|off|Off|OFF)$`)
)

// Scalar returns a scalar as a JSON value, of the type that YAML gives it.
func (s Source) Scalar(n *yaml.Node) (any, error) { return converter{Source: s}.scalar(n) }

// IsInteger reports whether text is an integer as JSON writes one.
func IsInteger(text string) bool { return jsonInteger.MatchString(text) }

func (c converter) scalar(n *yaml.Node) (any, error) {
	plain := n.Style == 0
	if plain && jsonInteger.MatchString(n.Value) {
		return json.Number(n.Value), nil // exact, whatever its size
	}
	if plain && c.kubectl && yaml11Bool.MatchString(n.Value) {
		value, _ := ParseBool(n.Value)
		return value, nil
	}
	switch tag := n.ShortTag(); tag {
	case "!!null", "!!bool", "!!int", "!!float", "!!binary":
		var value any
		if n.Decode(&value) != nil {
			return nil, errorAt(c.file, n.Line, "the value is not a valid %s", tag)
		}
		if f, _ := value.(float64); math.IsInf(f, 0) || math.IsNaN(f) {
			return nil, errorAt(c.file, n.Line, "%s is not a number that JSON can hold: quote it if it is text", n.Value)
		}
		return value, nil
	}
	return n.Value, nil
}

// ParseBool reads the words that YAML 1.1 takes for a boolean, in any case.
func ParseBool(text string) (value, ok bool) {
	switch strings.ToLower(text) {
	case "true", "yes", "y", "on":
		return true, true
	case "false", "no", "n", "off":
		return false, true
	}
	return false, false
}

// EncodeJSON gives canonical JSON: compact, with sorted keys and no HTML escapes.
func EncodeJSON(value any) (json.RawMessage, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), nil
}
