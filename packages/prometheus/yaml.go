package main

import (
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

func toYAML(value any) (string, error) {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(value), encoder.Close())
	return text.String(), err
}

// editor changes a YAML map in place. It keeps the first error.
type editor struct {
	root *yaml.Node
	err  error
}

// at returns the node at a path of keys, which must be of that kind. It makes what is missing or null.
func (e *editor) at(kind yaml.Kind, path ...string) *yaml.Node {
	node := e.root
	for i, key := range path {
		node = e.as(node, yaml.MappingNode, path[:i])
		node = valueOf(node, key)
	}
	return e.as(node, kind, path)
}

func (e *editor) as(node *yaml.Node, kind yaml.Kind, path []string) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if node.Kind == 0 || node.Tag == "!!null" {
		*node = yaml.Node{Kind: kind}
	}
	if node.Kind == kind {
		return node
	}
	if e.err == nil {
		wanted := map[yaml.Kind]string{yaml.MappingNode: "a map", yaml.SequenceNode: "a list", yaml.ScalarNode: "a single value"}[kind]
		e.err = fmt.Errorf("line %d: .%s must be %s", node.Line, strings.Join(path, "."), wanted)
	}
	return &yaml.Node{Kind: kind}
}

func valueOf(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	value := &yaml.Node{}
	mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, value)
	return value
}

// set writes a plain scalar, unless it is empty.
func (e *editor) set(value string, path ...string) {
	if value != "" {
		node := e.at(yaml.ScalarNode, path...)
		node.Value, node.Tag, node.Style = value, "", 0
	}
}

func (e *editor) add(list *yaml.Node, item any) {
	node := &yaml.Node{}
	if err := node.Encode(item); err != nil && e.err == nil {
		e.err = err
	}
	list.Content = append(list.Content, node)
}
