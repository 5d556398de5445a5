package pkgvalues

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

// fromText reads a value from the command line, as the type that the schema wants.
func (s shape) fromText(at yamldoc.KeyPath, text string) (any, error) {
	untyped := len(s.types()) == 0
	flow := isFlow(text)
	switch {
	case s.scalar(), !flow && s.is("string"):
		return s.fromScalar(at, text)
	case untyped && !flow:
		if yamldoc.IsInteger(text) {
			return json.Number(text), nil
		}
		if isTrueOrFalse(text) {
			return text == "true", nil
		}
		return text, nil
	}
	return s.fromYAML(at, "--set "+at.String(), []byte(text))
}

// isFlow reports whether text begins as a YAML list or map on one line does.
func isFlow(text string) bool { return strings.HasPrefix(text, "[") || strings.HasPrefix(text, "{") }

func isTrueOrFalse(text string) bool { return text == "true" || text == "false" }

func (s shape) fromYAML(at yamldoc.KeyPath, file string, data []byte) (any, error) {
	roots, source, err := yamldoc.ReadNodes(file, data)
	if err != nil {
		return nil, err
	}
	if len(roots) != 1 || roots[0].Kind == yaml.ScalarNode {
		return nil, s.wrongType(at)
	}
	return nodeReader{source}.read(s, at, roots[0])
}

// maxNumberLength bounds the work of reading a big integer.
const maxNumberLength = 100

var (
	decimal    = regexp.MustCompile(`^[-+]?[0-9]+$`)
	maybeOctal = regexp.MustCompile(`^[-+]?0+[1-7][0-7]+$`)
	prefixed   = regexp.MustCompile(`^[-+]?0[xob][0-9a-fA-F]+$`)
)

// fromScalar reads text as one of the scalar types that the schema allows.
// Where text is one of several, only the plainest spelling of the others counts.
func (s shape) fromScalar(at yamldoc.KeyPath, text string) (any, error) {
	trimmed := strings.TrimSpace(text)
	takesNumber := s.is("integer") || s.is("number")
	numeric := takesNumber && len(trimmed) <= maxNumberLength
	plainNumber, plainBoolean := numeric && yamldoc.IsInteger(text), s.is("boolean") && isTrueOrFalse(text)
	if s.is("string") && !plainNumber && !plainBoolean {
		return text, nil
	}
	if value, ok := yamldoc.ParseBool(trimmed); ok && s.is("boolean") {
		return value, nil
	}
	if numeric && maybeOctal.MatchString(trimmed) {
		return nil, fmt.Errorf("%s starts with a zero, so it could be octal or decimal: drop the zero, or start it with 0o for octal", at)
	}
	integer := decimal.MatchString(trimmed) || prefixed.MatchString(trimmed)
	if numeric && integer {
		base := 0
		if decimal.MatchString(trimmed) {
			base = 10
		}
		if n, ok := new(big.Int).SetString(trimmed, base); ok {
			return json.Number(n.String()), nil
		}
	}
	if f, err := strconv.ParseFloat(trimmed, 64); err == nil && numeric && !math.IsInf(f, 0) && !math.IsNaN(f) {
		whole := f == math.Trunc(f) && math.Abs(f) < 1<<53
		if s.is("number") || whole {
			return f, nil
		}
	}
	if s.secret || !s.scalar() {
		return nil, s.wrongType(at)
	}
	return nil, fmt.Errorf("%w, not %.60q", s.wrongType(at), text)
}

func (s shape) wrongType(at yamldoc.KeyPath) error {
	if s.marked(keywordFiles) {
		return fmt.Errorf("%s takes files: give them with --set-file %[1]s=PATH", at)
	}
	return fmt.Errorf("%s must be %s", at, s.wanted())
}

// wanted words the types that the schema allows.
func (s shape) wanted() string {
	words := map[string]string{
		"string": "text", "integer": "a whole number", "number": "a number", "boolean": "true or false",
		"array": "a list, such as [a, b]", "object": "a map, such as {key: value}",
	}
	var wanted []string
	for _, name := range s.types() {
		wanted = append(wanted, words[name])
	}
	if len(wanted) == 0 {
		return "a single value"
	}
	return strings.Join(wanted, " or ")
}

// nodeReader turns YAML nodes into values of the types that the schema wants.
type nodeReader struct{ yamldoc.Source }

func (r nodeReader) read(s shape, at yamldoc.KeyPath, n *yaml.Node) (any, error) {
	if err := r.checkIfSecret(s, at, n); err != nil {
		return nil, err
	}
	untyped := len(s.types()) == 0
	switch {
	case n.Kind == yaml.MappingNode && s.allows("object"):
		object := map[string]any{}
		return object, r.merge(s, at, object, n)
	case n.Kind == yaml.SequenceNode && s.allows("array"):
		list, item := make([]any, len(n.Content)), s.item()
		for i, element := range n.Content {
			var err error
			list[i], err = r.read(item, at.Index(strconv.Itoa(i)), element)
			if err != nil {
				return nil, err
			}
		}
		return list, nil
	case n.Kind != yaml.ScalarNode && n.Style&yaml.FlowStyle != 0 && s.is("string"):
		return nil, r.Errorf(n.Line, "%w: if the brackets are part of it, quote it", s.wrongType(at))
	case n.Kind != yaml.ScalarNode:
		return nil, r.Errorf(n.Line, "%w", s.wrongType(at))
	case n.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(n.ShortTag(), "!!"), n.Style&yaml.TaggedStyle != 0 && n.Value == "":
		return nil, r.Errorf(n.Line, `%s starts with "!", which YAML reads as a tag: quote it`, at)
	case untyped || yamldoc.IsNull(n):
		return r.Scalar(n)
	case n.Style != 0 && s.is("string"):
		return n.Value, nil
	}
	value, err := s.fromScalar(at, n.Value)
	if err != nil {
		return nil, r.Errorf(n.Line, "%w", err)
	}
	return value, nil
}

// merge lays a mapping over an object.
func (r nodeReader) merge(s shape, at yamldoc.KeyPath, object map[string]any, n *yaml.Node) error {
	for key, value := range yamldoc.Pairs(n) {
		name := key.Value
		child, known := s.child(name)
		if !known || child.secret {
			if err := r.CheckEntry(at.String(), key, value); err != nil {
				return err
			}
		}
		current, isObject := object[name].(map[string]any)
		unsetsStored := yamldoc.IsNull(value) && object[name] != nil
		var err error
		switch {
		case !known && !unsetsStored:
			err = r.Errorf(key.Line, "%w", s.unknownKey(at, name))
		case yamldoc.IsNull(value) && s.forChart:
			object[name] = nil
		case yamldoc.IsNull(value):
			err = r.checkIfSecret(child, at.Member(name), value)
			delete(object, name)
		case value.Kind == yaml.MappingNode && !child.marked(keywordFiles) && child.allows("object"):
			if !isObject {
				current = map[string]any{}
			}
			err = r.merge(child, at.Member(name), current, value)
			// Unsetting the last member unsets the map, but a written {} stays.
			object[name] = current
			if len(current) == 0 && len(value.Content) > 0 {
				delete(object, name)
			}
		default:
			object[name], err = r.read(child, at.Member(name), value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkIfSecret refuses a value that YAML may have misread, if the schema marks that as secret.
func (r nodeReader) checkIfSecret(s shape, at yamldoc.KeyPath, n *yaml.Node) error {
	if !s.secret || !r.Misread(n) {
		return nil
	}
	untyped, plainText := len(s.types()) == 0, s.is("string") && !s.base64()
	return r.CheckSecret(yamldoc.SecretPlace{
		Name:         at.String(),
		TakesScalar:  untyped || s.scalar() || s.is("string"),
		TakesAnyText: untyped || plainText,
	}, n)
}
