// Package yamldoc reads YAML and JSON files as people write them, within limits, and with errors that name the file and line.
package yamldoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"kpkg.dev/kpkg/internal/message"
)

// Limits on one file. docs/limits.md states them.
const (
	MaxBytes = 48 << 20
	// MaxDepth bounds nesting, and MaxNodes the keys and values, with aliases expanded.
	MaxDepth = 100
	MaxNodes = 2 << 20
)

// Document is one document of a YAML or JSON file.
type Document struct {
	JSON json.RawMessage
	File string
	Line int
	// Node is the document's root value, with aliases and merge keys expanded.
	Node *yaml.Node

	misread misreadings
}

// Source is the file that nodes were read from.
type Source struct {
	file    string
	misread misreadings
}

// Source returns the file that the document was read from.
func (d Document) Source() Source { return Source{d.File, d.misread} }

// Errorf returns an error that names the file and a line.
func (s Source) Errorf(line int, format string, args ...any) error {
	return errorAt(s.file, line, format, args...)
}

// Member returns the value of a key, if the document is a mapping that has it.
func (d Document) Member(key string) (Document, bool) {
	var members map[string]json.RawMessage
	if json.Unmarshal(d.JSON, &members) != nil || member(d.Node, key) == nil {
		return Document{}, false
	}
	return d.part(member(d.Node, key), members[key]), true
}

// Keys lists the keys of a mapping, in the order of the file.
func (d Document) Keys() []string {
	var keys []string
	for key := range Pairs(d.Node) {
		keys = append(keys, key.Value)
	}
	return keys
}

// Items returns the items of a list, and none for anything else.
func (d Document) Items() []Document {
	var encoded []json.RawMessage
	_ = json.Unmarshal(d.JSON, &encoded) // anything else has none
	items := make([]Document, len(encoded))
	for i := range encoded {
		items[i] = d.part(d.Node.Content[i], encoded[i])
	}
	return items
}

func (d Document) part(n *yaml.Node, data json.RawMessage) Document {
	return Document{JSON: data, File: d.File, Line: n.Line, Node: n, misread: d.misread}
}

// Errorf returns an error that names the document's file and line.
func (d Document) Errorf(format string, args ...any) error {
	return errorAt(d.File, d.Line, format, args...)
}

// Beside resolves a path that the document holds, from the folder of its file.
func (d Document) Beside(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(d.File), filepath.FromSlash(path))
}

// ReadFile reads a user's file, up to one byte past the limit: enough for the parser to refuse it.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("can't read the file: %w", err)
	}
	defer func() { _ = file.Close() }() // only read
	return io.ReadAll(io.LimitReader(file, MaxBytes+1))
}

// ReadDocuments reads a user's YAML or JSON, and skips empty documents. File is for messages.
func ReadDocuments(file string, data []byte) ([]Document, error) {
	roots, source, err := ReadNodes(file, data)
	if err != nil {
		return nil, err
	}
	return converter{Source: source}.documents(roots)
}

// ReadManifests is [ReadDocuments], but reads scalars as kubectl does, to which an unquoted yes or off is a boolean.
// Where an object can only hold text, such as in a label, a scalar is the text that was typed.
func ReadManifests(file string, data []byte) ([]Document, error) {
	return ReadRewritten(file, data, nil)
}

// Rewriter changes documents in place, as the parser has made them: with their aliases and merge keys, and with no limit checked.
type Rewriter func(roots []*yaml.Node) error

// ReadRewritten is [ReadManifests] for what rewrite, which may be nil, makes of the file.
func ReadRewritten(file string, data []byte, rewrite Rewriter) ([]Document, error) {
	roots, source, err := readNodes(file, data, rewrite)
	if err != nil {
		return nil, err
	}
	return converter{Source: source, kubectl: true, typed: true}.documents(roots)
}

// ReadObjects is [ReadManifests] for whole objects. It flattens Lists.
func ReadObjects(file string, data []byte) ([]Document, error) {
	return converter{kubectl: true, typed: true}.objects(file, data)
}

// ReadKubectlObjects is [ReadObjects] for a file that kubectl will apply: a scalar of the wrong type stays wrong.
func ReadKubectlObjects(file string, data []byte) ([]Document, error) {
	return converter{kubectl: true}.objects(file, data)
}

// Objects returns the objects that a document is: itself or, for a List, its items.
func (d Document) Objects() ([]Document, error) {
	objects, err := flattenLists(d.File, []*yaml.Node{d.Node})
	if err != nil {
		return nil, err
	}
	return converter{Source: d.Source(), kubectl: true, typed: true}.documents(objects)
}

func (c converter) objects(file string, data []byte) ([]Document, error) {
	roots, source, err := ReadNodes(file, data)
	if err != nil {
		return nil, err
	}
	c.Source = source
	objects, err := flattenLists(c.file, roots)
	if err != nil {
		return nil, err
	}
	return c.documents(objects)
}

func flattenLists(file string, nodes []*yaml.Node) ([]*yaml.Node, error) {
	var objects []*yaml.Node
	for _, n := range nodes {
		if n.Kind != yaml.MappingNode {
			return nil, errorAt(file, n.Line, "expected a Kubernetes object, with an apiVersion and a kind")
		}
		kind, items := member(n, "kind"), member(n, "items")
		switch {
		case !isList(kind, items):
			objects = append(objects, n)
		case items == nil || IsNull(items):
		case items.Kind != yaml.SequenceNode:
			return nil, errorAt(file, items.Line, "the items of a %s must be a list", kind.Value)
		default:
			inner, err := flattenLists(file, items.Content)
			if err != nil {
				return nil, err
			}
			objects = append(objects, inner...)
		}
	}
	return objects, nil
}

// isList tells a List from a kind such as AllowList, by the members kind and items. Either may be nil.
func isList(kind, items *yaml.Node) bool {
	if kind == nil || !strings.HasSuffix(kind.Value, "List") {
		return false
	}
	return kind.Value == "List" || items != nil
}

// DecodeText returns a file's text as UTF-8, following its byte-order mark if it has one.
func DecodeText(file string, data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || !utf8.Valid(text) {
		return nil, fmt.Errorf("%s is not UTF-8 text: save it as UTF-8", file)
	}
	return text, nil
}

// ReadNodes returns the expanded root of each document that isn't empty.
func ReadNodes(file string, data []byte) ([]*yaml.Node, Source, error) {
	return readNodes(file, data, nil)
}

func readNodes(file string, data []byte, rewrite Rewriter) ([]*yaml.Node, Source, error) {
	if len(data) > MaxBytes {
		return nil, Source{}, fmt.Errorf("%s is larger than the limit of %s", file, message.Size(MaxBytes))
	}
	text, err := DecodeText(file, data)
	if err != nil {
		return nil, Source{}, err
	}
	if CountMarks(text) > MaxNodes {
		return nil, Source{}, fmt.Errorf("%s has more than the limit of %d lines and items: split it", file, MaxNodes)
	}
	parsed, isJSON := parseJSON(text)
	if !isJSON {
		parsed, err = decodeYAML(text)
		if err != nil {
			return nil, Source{}, syntaxError(file, text, err)
		}
	}
	if rewrite != nil {
		if err := rewrite(parsed); err != nil {
			return nil, Source{}, err
		}
	}
	var roots []*yaml.Node
	e := expander{file: file}
	for _, n := range parsed {
		root, err := e.expand(n, 0)
		if err != nil {
			return nil, Source{}, err
		}
		if !IsNull(root) {
			roots = append(roots, root)
		}
	}
	source := Source{file: file}
	if !isJSON {
		source.misread = findMisreadings(text, parsed)
	}
	return roots, source, nil
}

// CountMarks counts what can start a node. The parser has no limit of its own, and a node takes far more memory than its text.
func CountMarks(text []byte) int {
	marks := -bytes.Count(text, []byte("\r\n"))
	for _, mark := range []string{"\n", "\r", "\u0085", "\u2028", "\u2029", ",", "[", "{", "- ", "? ", ": ", ":\t", `":`} {
		marks += bytes.Count(text, []byte(mark))
	}
	return marks
}

// decodeYAML returns the root of each document, or the parser's own error.
func decodeYAML(text []byte) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return roots, nil
		}
		if err != nil {
			return nil, err
		}
		roots = append(roots, document.Content...)
	}
}

func errorAt(file string, line int, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", file, line, fmt.Errorf(format, args...))
}
