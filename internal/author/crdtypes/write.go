package crdtypes

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/internal/message"
)

const (
	// otherFields ends every struct. As a map, it also spares programs the code of an == for each type.
	otherFields     = "OtherFields"
	otherFieldsLine = otherFields + " k8s.OtherFields `json:\"-\" kpkg:\"other\"`\n"
	metadataLine    = "Metadata k8s.ObjectMeta `json:\"metadata,omitzero\"`\n"
	typeMetaLines   = "APIVersion string `json:\"apiVersion,omitzero\"`\nKind string `json:\"kind,omitzero\"`\n"

	kindMethods = `
// TypeMeta returns the object's API version and kind.
func (*%[1]s) TypeMeta() (apiVersion, kind string) { return %[2]q, %[3]q }

// Ref names the object.
func (o *%[1]s) Ref() k8s.Ref {
	return k8s.Ref{APIVersion: %[2]q, Kind: %[3]q, Namespace: o.Metadata.Namespace, Name: o.Metadata.Name}
}
`
)

// writer turns schemas into declarations.
type writer struct {
	declarations []string
	names        scope
	// shapes has the first type that was declared with each body. Later ones are aliases of it, which cost a program nothing.
	shapes       map[string]string
	aliases      map[string]string
	descriptions bool
}

// place is where a schema is in its kind.
type place struct {
	kind *kind
	path string
	// typeName is what a type there is called, unless that is taken.
	typeName string
}

func (p place) child(field string) place {
	parentName := p.typeName
	if p.path == "spec" {
		parentName = p.kind.typeName // nearly all is under spec, so names leave it out
	}
	return place{p.kind, strings.TrimPrefix(p.path+"."+field, "."), parentName + goName(field)}
}

func (p place) String() string { return p.kind.Names.Kind + "." + p.path }

// form is how a value tells zero from unset.
type form int

const (
	// selfEvident is for a type whose zero value is no JSON value, as with a nil slice.
	selfEvident form = iota
	scalar
	structure
)

type goType struct {
	// prefix is what stands before the name, such as []*.
	prefix, name string
	form         form
}

// body is the inside of a struct. Its shape is the same text, with aliases resolved.
type body struct{ text, shape string }

// reserve keeps a place in the file, so that a type comes before those of its fields.
func (w *writer) reserve() (index int) {
	w.declarations = append(w.declarations, "")
	return len(w.declarations) - 1
}

func (w *writer) kind(k *kind) error {
	index := w.reserve()
	taken := scope{"Metadata": true, "TypeMeta": true, "Ref": true}
	fields, err := w.fields(k.schema, place{kind: k, typeName: k.typeName}, taken)
	if err != nil {
		return err
	}
	doc := fmt.Sprintf("%s is the kind %s of %s.", k.typeName, k.Names.Kind, k.apiVersion())
	if k.Scope == "Cluster" {
		doc += " It has no namespace."
	}
	w.declarations[index] = comment(doc+w.describe(k.schema)) +
		"type " + k.typeName + " struct {\n" + metadataLine + fields.text + "}\n" +
		fmt.Sprintf(kindMethods, k.typeName, k.apiVersion(), k.Names.Kind)
	return nil
}

func (w *writer) describe(s *schema) string {
	if !w.descriptions {
		return ""
	}
	text := strings.TrimSpace(firstParagraph(s.Description))
	// A remark may follow.
	if text != "" && !strings.ContainsAny(text[len(text)-1:], ".!?:") {
		text += "."
	}
	return " " + text
}

// fields writes a struct's body, but for what every Kubernetes object has.
func (w *writer) fields(s *schema, at place, taken scope) (body, error) {
	var text, shape strings.Builder
	taken[otherFields] = true
	isObject := at.path == "" || s.Embedded
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		property, child := s.Properties[name], at.child(name)
		if isObject && slices.Contains([]string{"apiVersion", "kind", "metadata"}, name) {
			continue
		}
		if !fitsTag(name) || !at.kind.filter.admits(child.path, s.needs(name)) {
			continue
		}
		t, err := w.typeOf(property, child)
		if err != nil {
			return body{}, err
		}
		pointer, always := presence(t.form, s, name, at.path == "")
		if pointer {
			t.prefix = "*" + t.prefix
		}
		tag := name + ",omitzero"
		if always {
			tag = name
		}
		if tag == "-" {
			tag = "-,"
		}
		start := comment(w.describe(property)+remarks(s, name)) + taken.take(goName(name)) + " " + t.prefix
		end := " `json:\"" + tag + "\"`\n"
		text.WriteString(start + t.name + end)
		shape.WriteString(start + cmp.Or(w.aliases[t.name], t.name) + end)
	}
	return body{text.String() + otherFieldsLine, shape.String()}, nil
}

// presence says whether a field is a pointer, and whether it is written even at its zero value.
func presence(f form, parent *schema, name string, atRoot bool) (pointer, always bool) {
	s, needed := parent.Properties[name], parent.needs(name)
	switch {
	case f == selfEvident:
		return false, false
	case s.Nullable:
		return true, needed
	case f == scalar && !s.allowsZero():
		// Left out, a required one gets the server's clearest error.
		return false, false
	case needed:
		return false, true
	case f == structure && atRoot && name == "spec":
		// The server applies the defaults inside spec only if that is there.
		return false, !slices.ContainsFunc(s.Required, s.needs)
	case f == structure && atRoot && name == "status":
		return false, false
	case s.Type == "string":
		return s.emptyDiffersFromUnset(name), false
	default:
		return true, false
	}
}

func remarks(parent *schema, name string) string {
	if parent.needs(name) {
		return " Required."
	}
	value := parent.Properties[name].Default
	if value == nil {
		return ""
	}
	encoded, _ := json.Marshal(value) // it was read from JSON
	return " Default: " + message.Shorten(string(encoded), 200)
}

func (w *writer) typeOf(s *schema, at place) (goType, error) {
	switch {
	case s == nil:
		return goType{}, fmt.Errorf("%s has no schema, which Kubernetes requires", at)
	case s.isQuantity():
		return goType{name: "k8s.Quantity"}, nil
	case s.IntOrString:
		return goType{name: "k8s.IntOrString"}, nil
	case s.Type == "" && s.PreserveUnknown:
		return goType{name: "k8s.RawJSON"}, nil
	}
	switch s.Type {
	case "boolean":
		return goType{name: "bool", form: scalar}, nil
	case "integer":
		if s.Format == "int32" {
			return goType{name: "int32", form: scalar}, nil
		}
		return goType{name: "int64", form: scalar}, nil
	case "number":
		return goType{name: "float64", form: scalar}, nil
	case "string":
		return w.stringType(s, at), nil
	case "array":
		return w.collection("[]", s.Items, at)
	case "object":
		return w.objectType(s, at)
	case "":
		return goType{}, fmt.Errorf("%s has no type, which Kubernetes requires unless it has x-kubernetes-preserve-unknown-fields", at)
	default:
		return goType{}, fmt.Errorf("%s has the type %.60q: a schema has object, array, string, integer, number and boolean", at, s.Type)
	}
}

func (w *writer) collection(prefix string, items *schema, at place) (goType, error) {
	item, err := w.typeOf(items, at)
	if err != nil {
		return goType{}, err
	}
	// Nil slices, maps and RawJSON are null already.
	canBeNil := item.form == selfEvident && !items.IntOrString
	if items.Nullable && !canBeNil {
		prefix += "*"
	}
	return goType{prefix: prefix + item.prefix, name: item.name}, nil
}

func (w *writer) stringType(s *schema, at place) goType {
	switch {
	case len(s.Enum) > 0:
		return w.enum(s, at)
	case s.Format == "byte":
		return goType{name: "[]byte"}
	case s.Format == "date-time":
		return goType{name: "k8s.Time", form: scalar}
	default:
		return goType{name: "string", form: scalar}
	}
}

func (w *writer) enum(s *schema, at place) goType {
	index, name := w.reserve(), w.names.take(at.typeName)
	var values []string
	for _, value := range s.Enum {
		text, isText := value.(string)
		if isText && !slices.Contains(values, text) {
			values = append(values, text)
		}
	}
	w.declare(index, name, at, "string", fmt.Sprintf("%q", values))
	var constants strings.Builder
	for _, value := range values {
		suffix := camelCase(value)
		if value == "" {
			suffix = "Empty"
		}
		fmt.Fprintf(&constants, "%s %s = %q\n", w.names.take(name+suffix), name, value)
	}
	w.declarations[index] += "\n" + comment("The values of "+name+".") + "const (\n" + constants.String() + ")\n"
	return goType{name: name, form: scalar}
}

func (w *writer) objectType(s *schema, at place) (goType, error) {
	if values := s.mapValues(); values != nil {
		return w.collection("map[string]", values, at)
	}
	if len(s.Properties) == 0 && (s.PreserveUnknown || s.Embedded) {
		return goType{name: "k8s.RawJSON"}, nil
	}
	index, name := w.reserve(), w.names.take(at.typeName)
	head, taken := "", scope{}
	if s.Embedded {
		head, taken = typeMetaLines+metadataLine, scope{"APIVersion": true, "Kind": true, "Metadata": true}
	}
	fields, err := w.fields(s, at, taken)
	w.declare(index, name, at, "struct {\n"+head+fields.text+"}", head+fields.shape)
	return goType{name: name, form: structure}, err
}

// declare fills a reserved place with a type or, if one of that shape is there, with an alias of that.
func (w *writer) declare(index int, name string, at place, definition, shape string) {
	first, known := w.shapes[shape]
	if known {
		w.aliases[name], definition = first, "= "+first
	} else {
		w.shapes[shape] = name
	}
	w.declarations[index] = comment(name+" is for "+at.String()+".") + "type " + name + " " + definition + "\n"
}
