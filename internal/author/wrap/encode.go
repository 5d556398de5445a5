package wrap

import (
	"bytes"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// needsQuotes matches the text that the encoder would leave bare, or put in a block, and that wouldn't
// be read back the same: YAML 1.1's booleans, long numbers, the merge key, and blank space at the start.
var needsQuotes = regexp.MustCompile(`^((?i:y|n|yes|no|on|off)|-?[0-9]+|<<|` + regexp.QuoteMeta(placeholder) + `)$|^\s|[\x{85}\x{2028}\x{2029}]`)

var bareWord = regexp.MustCompile(`^[A-Za-z][-.A-Za-z0-9]*$`)

// Scalar writes a name as YAML.
func Scalar(name string) string {
	if !needsQuotes.MatchString(name) && bareWord.MatchString(name) && (&yaml.Node{Kind: yaml.ScalarNode, Value: name}).ShortTag() == "!!str" {
		return name
	}
	return strconv.Quote(name)
}

func encode(objects []*manifest) ([]byte, error) {
	var text bytes.Buffer
	for i, o := range objects {
		if i > 0 {
			text.WriteString("---\n")
		}
		encoder := yaml.NewEncoder(&text)
		encoder.SetIndent(2)
		err := encoder.Encode(toNode(o.Object.Object, o.source.Node))
		if err == nil {
			err = encoder.Close()
		}
		if err != nil {
			return nil, o.source.Errorf("%w", err)
		}
	}
	return text.Bytes(), nil
}

// toNode writes a JSON value with the order of keys, and the comments, of the node that it was read from.
func toNode(value any, original *yaml.Node) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, HeadComment: original.HeadComment}
	switch value := value.(type) {
	case map[string]any:
		node.Kind = yaml.MappingNode
		rest := maps.Clone(value)
		add := func(key string, originalKey, originalValue *yaml.Node) {
			if member, ok := rest[key]; ok {
				node.Content = append(node.Content, toNode(key, &yaml.Node{HeadComment: originalKey.HeadComment}), toNode(member, originalValue))
				delete(rest, key)
			}
		}
		for pair := range slices.Chunk(original.Content, 2) {
			add(pair[0].Value, pair[0], pair[len(pair)-1])
		}
		for _, key := range slices.Sorted(maps.Keys(rest)) {
			add(key, &yaml.Node{}, &yaml.Node{})
		}
	case []any:
		node.Kind = yaml.SequenceNode
		for i, item := range value {
			node.Content = append(node.Content, toNode(item, original.Content[i]))
		}
	case string:
		node.Tag, node.Value = "!!str", value
		if needsQuotes.MatchString(value) {
			node.Style = yaml.DoubleQuotedStyle
		}
	default:
		text, _ := json.Marshal(value) // a number, boolean or null that came from JSON
		node.Value = string(text)
	}
	if node.Kind == yaml.ScalarNode && !strings.Contains(node.Value, "\n") {
		node.LineComment = original.LineComment
	}
	return node
}
