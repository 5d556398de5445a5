package yamldoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"strconv"

	"go.yaml.in/yaml/v3"

	"kpkg.dev/kpkg/internal/message"
)

// IsNull reports whether a node is null, or left empty.
func IsNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// Pairs yields the keys and values of a mapping.
func Pairs(n *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; i+1 < len(n.Content); i += 2 {
			if !yield(n.Content[i], n.Content[i+1]) {
				return
			}
		}
	}
}

// Scalars yields each value at any depth that is no mapping and no list, with its place.
func Scalars(n *yaml.Node) iter.Seq2[KeyPath, *yaml.Node] {
	return func(yield func(KeyPath, *yaml.Node) bool) { yieldScalars(nil, n, yield) }
}

func yieldScalars(at KeyPath, n *yaml.Node, yield func(KeyPath, *yaml.Node) bool) bool {
	switch n.Kind {
	case yaml.MappingNode:
		for key, value := range Pairs(n) {
			if !yieldScalars(at.Member(key.Value), value, yield) {
				return false
			}
		}
	case yaml.SequenceNode:
		for i, item := range n.Content {
			if !yieldScalars(at.Index(strconv.Itoa(i)), item, yield) {
				return false
			}
		}
	default:
		return yield(at, n)
	}
	return true
}

func member(n *yaml.Node, name string) *yaml.Node {
	for key, value := range Pairs(n) {
		if key.Value == name {
			return value
		}
	}
	return nil
}

// expander replaces aliases and merge keys with what they stand for, within the limits for one file.
type expander struct {
	file         string
	nodes, bytes int
}

func (e *expander) expand(n *yaml.Node, depth int) (*yaml.Node, error) {
	e.nodes++
	e.bytes += len(n.Value)
	switch {
	case depth > MaxDepth:
		return nil, errorAt(e.file, n.Line, "nested deeper than the limit of %d levels", MaxDepth)
	case e.nodes > MaxNodes || e.bytes > MaxBytes:
		return nil, errorAt(e.file, n.Line, "with its aliases expanded, the file is past the limit of %d values or %s", MaxNodes, message.Size(MaxBytes))
	case n.Kind == yaml.AliasNode:
		return e.expand(n.Alias, depth)
	case n.Kind == yaml.ScalarNode:
		return n, nil
	}
	expanded := *n
	expanded.Content = make([]*yaml.Node, len(n.Content))
	for i, child := range n.Content {
		var err error
		expanded.Content[i], err = e.expand(child, depth+1)
		if err != nil {
			return nil, err
		}
	}
	if n.Kind == yaml.MappingNode {
		return &expanded, e.merge(&expanded)
	}
	return &expanded, nil
}

// merge checks a mapping's keys, and adds those of its "<<" sources that it lacks.
func (e *expander) merge(n *yaml.Node) error {
	var content, sources []*yaml.Node
	lines := make(map[string]int, len(n.Content)/2)
	for key, value := range Pairs(n) {
		first, seen := lines[key.Value]
		switch {
		case key.Kind != yaml.ScalarNode:
			return errorAt(e.file, key.Line, `a key must be text (quote a value that starts with "{{")`)
		case seen:
			return errorAt(e.file, key.Line, "the key %.60q is already set on line %d: keep one of the two", key.Value, first)
		case key.ShortTag() != "!!merge":
			lines[key.Value] = key.Line
			content = append(content, key, value)
		case value.Kind == yaml.SequenceNode:
			sources = append(sources, value.Content...)
		default:
			sources = append(sources, value)
		}
	}
	for _, source := range sources {
		if source.Kind != yaml.MappingNode {
			return errorAt(e.file, source.Line, `"<<" can merge only mappings`)
		}
		for key, value := range Pairs(source) {
			if _, seen := lines[key.Value]; !seen {
				lines[key.Value] = key.Line
				content = append(content, key, value)
			}
		}
	}
	n.Content = content
	return nil
}

// parseJSON reads a stream of JSON objects or arrays, and reports false for
// other text. The YAML parser refuses some valid JSON, such as surrogate pairs.
func parseJSON(text []byte) ([]*yaml.Node, bool) {
	start := bytes.TrimSpace(text)
	if !bytes.HasPrefix(start, []byte("{")) && !bytes.HasPrefix(start, []byte("[")) {
		return nil, false
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	stream := &yaml.Node{}
	open := []*yaml.Node{stream}
	line, counted := 1, int64(0)
	for len(open) <= MaxDepth+2 {
		token, err := decoder.Token()
		if err != nil {
			return stream.Content, errors.Is(err, io.EOF) && len(open) == 1
		}
		if _, isDelim := token.(json.Delim); !isDelim && len(open) == 1 {
			return nil, false
		}
		line += bytes.Count(text[counted:decoder.InputOffset()], []byte("\n"))
		counted = decoder.InputOffset()
		parent := open[len(open)-1]
		n := &yaml.Node{Kind: yaml.ScalarNode, Line: line}
		switch token := token.(type) {
		case json.Delim:
			if token == '}' || token == ']' {
				open = open[:len(open)-1]
				continue
			}
			n.Kind = yaml.SequenceNode
			if token == '{' {
				n.Kind = yaml.MappingNode
			}
			open = append(open, n)
		case string:
			n.Value, n.Tag, n.Style = token, "!!str", yaml.DoubleQuotedStyle
		case json.Number:
			n.Value = token.String()
		case bool:
			n.Value = strconv.FormatBool(token)
		case nil:
			n.Value = "null"
		}
		parent.Content = append(parent.Content, n)
	}
	return stream.Content, true // too deep: the expander says so
}
