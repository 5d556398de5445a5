// Package pkgvalues edits, validates and displays the settings of an instance, by its package's JSON Schema.
package pkgvalues

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"kpkg.dev/kpkg/internal/bulkjson"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

// The keywords that kpkg adds to JSON Schema.
const (
	keywordSecret     = "x-kpkg-secret"
	keywordSecretName = "x-kpkg-secret-name"
	keywordFiles      = "x-kpkg-files"
	keywordMaxBytes   = "x-kpkg-max-bytes"
	// keywordChart marks the root of a chart's schema.
	keywordChart = "x-kpkg-chart"
	// keywordChartValues marks the setting of a program that holds its chart's values, with the chart's name.
	keywordChartValues = "x-kpkg-chart-values"
)

// Schema describes a package's settings. It is safe for concurrent use.
type Schema struct {
	root     shape
	compiled func() (*jsonschema.Schema, error)
}

// ParseSchema reads a JSON Schema; nil means no settings. It is compiled on first use.
func ParseSchema(raw json.RawMessage) (*Schema, error) {
	if len(raw) == 0 || string(raw) == "null" {
		raw = json.RawMessage(`{"type":"object","additionalProperties":false}`)
	}
	document, err := decodeObject(raw)
	if err != nil {
		return nil, fmt.Errorf("the package's schema is not a JSON object: %w", err)
	}
	s := &Schema{root: shape{document: document}}
	s.root.add(document, false, map[string]bool{})
	s.compiled = sync.OnceValues(func() (*jsonschema.Schema, error) { return compile(document) })
	return s, nil
}

// Check compiles the schema now, to find its faults before any user does.
func (s *Schema) Check() error {
	_, err := s.compiled()
	return err
}

type noLoader struct{}

func (noLoader) Load(string) (any, error) {
	return nil, errors.New("a $ref must point within the schema")
}

func compile(document map[string]any) (*jsonschema.Schema, error) {
	const location = "kpkg:///schema.json"
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseLoader(noLoader{})
	if err := compiler.AddResource(location, document); err != nil {
		return nil, err
	}
	compiled, err := compiler.Compile(location)
	if err != nil {
		return nil, fmt.Errorf("the package's schema is not valid: %w", err)
	}
	return compiled, nil
}

// shape is all that the schema says of one place in the values, with $ref,
// allOf, anyOf and oneOf followed. With no parts it allows anything.
type shape struct {
	document map[string]any
	parts    []part
	secret   bool // here or above
	forChart bool // within a chart's values, where null is a value
}

type part struct {
	keywords    map[string]any
	alternative bool // from anyOf or oneOf: its defaults and requirements may not apply
}

func (s *shape) add(schema any, alternative bool, followed map[string]bool) {
	keywords, ok := schema.(map[string]any)
	if !ok {
		return
	}
	s.parts = append(s.parts, part{keywords, alternative})
	s.secret = s.secret || keywords[keywordSecret] == true
	s.forChart = s.forChart || keywords[keywordChartValues] != nil
	if ref, ok := keywords["$ref"].(string); ok && !followed[ref] {
		followed[ref] = true
		s.add(pointer(s.document, ref), alternative, followed)
	}
	for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
		branches, _ := keywords[keyword].([]any)
		for _, branch := range branches {
			s.add(branch, alternative || keyword != "allOf", followed)
		}
	}
}

// pointer follows a reference of the form "#/a/b", and gives nil for any other.
func pointer(document any, ref string) any {
	ref, err := url.PathUnescape(ref)
	tokens := strings.Split(ref, "/")
	if err != nil || tokens[0] != "#" {
		return nil
	}
	for _, token := range tokens[1:] {
		object, _ := document.(map[string]any)
		document = object[strings.ReplaceAll(strings.ReplaceAll(token, "~1", "/"), "~0", "~")]
	}
	return document
}

func (p part) object(keyword string) map[string]any {
	object, _ := p.keywords[keyword].(map[string]any)
	return object
}

// child returns the shape of an object's member, and whether it may have that
// member. One that lists properties takes no others unless it says so.
func (s shape) child(name string) (shape, bool) {
	child := shape{document: s.document, secret: s.secret, forChart: s.forChart}
	followed := map[string]bool{}
	found, closed := false, false
	for _, p := range s.parts {
		schema := p.object("properties")[name]
		for pattern, candidate := range p.object("patternProperties") {
			if matched, _ := regexp.MatchString(pattern, name); matched {
				child.add(candidate, p.alternative, followed)
				found = true
			}
		}
		if schema == nil {
			schema = p.keywords["additionalProperties"]
		}
		if schema == nil || schema == false {
			closed = closed || schema == false || p.object("properties") != nil
			continue
		}
		found = true
		child.add(schema, p.alternative, followed)
	}
	return child, found || !closed
}

func (s shape) item() shape {
	item := shape{document: s.document, secret: s.secret, forChart: s.forChart}
	followed := map[string]bool{}
	for _, p := range s.parts {
		item.add(p.keywords["items"], p.alternative, followed)
	}
	return item
}

// at returns the shape of a member of container, which is an object or a list.
func (s shape) at(container any, name string) shape {
	if _, ok := container.([]any); ok {
		return s.item()
	}
	child, _ := s.child(name)
	return child
}

func (s shape) properties() []string {
	var names []string
	for _, p := range s.parts {
		names = slices.AppendSeq(names, maps.Keys(p.object("properties")))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// keyword returns the first value of a keyword that is certain to apply, or nil.
func (s shape) keyword(name string) any {
	for _, p := range s.parts {
		if value := p.keywords[name]; value != nil && !p.alternative {
			return value
		}
	}
	return nil
}

func (s shape) marked(keyword string) bool {
	return slices.ContainsFunc(s.parts, func(p part) bool { return p.keywords[keyword] == true })
}

func (s shape) base64() bool { return s.keyword("contentEncoding") == "base64" }

func (s shape) requires(name string) bool {
	return slices.ContainsFunc(s.parts, func(p part) bool {
		required, _ := p.keywords["required"].([]any)
		return !p.alternative && slices.Contains(required, any(name))
	})
}

// types lists the JSON types that the schema names here, but for null.
func (s shape) types() []string {
	var types []string
	add := func(value any) {
		if name, ok := value.(string); ok && name != "null" && !slices.Contains(types, name) {
			types = append(types, name)
		}
	}
	for _, p := range s.parts {
		add(p.keywords["type"])
		list, _ := p.keywords["type"].([]any)
		for _, name := range list {
			add(name)
		}
		if p.object("properties") != nil || p.keywords[keywordFiles] == true {
			add("object")
		}
		if choices, _ := p.keywords["enum"].([]any); len(choices) > 0 && p.keywords["type"] == nil {
			if _, ok := choices[0].(string); ok {
				add("string")
			}
		}
	}
	return types
}

func (s shape) is(name string) bool { return slices.Contains(s.types(), name) }

// allows reports whether the schema names a type here, or names none.
func (s shape) allows(name string) bool { return s.is(name) || len(s.types()) == 0 }

// scalar reports whether the schema rules out objects and lists here.
func (s shape) scalar() bool { return len(s.types()) > 0 && !s.is("object") && !s.is("array") }

// walk calls visit for a value and, while it returns true, for what the value holds, in order.
func (s shape) walk(at yamldoc.KeyPath, value any, visit func(shape, yamldoc.KeyPath, any) bool) {
	if !visit(s, at, value) {
		return
	}
	switch value := value.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			s.at(value, name).walk(at.Member(name), value[name], visit)
		}
	case []any:
		item := s.item()
		for i, element := range value {
			item.walk(at.Index(strconv.Itoa(i)), element, visit)
		}
	}
}

// decodeObject reads a JSON object, keeping its numbers exact. No data is an empty object.
func decodeObject(data json.RawMessage) (map[string]any, error) {
	if len(data) == 0 {
		return map[string]any{}, nil
	}
	object, err := bulkjson.Object(data)
	if err != nil {
		return nil, err
	}
	if object == nil {
		object = map[string]any{}
	}
	return object, nil
}
