// Package schema turns a config struct into a JSON Schema.
package schema

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"kpkg.dev/kpkg/sdk/internal/codec"
)

// node is the part of JSON Schema that tags can express. Numbers stay text, so none is rounded.
type node struct {
	Dialect         string            `json:"$schema,omitempty"`
	Type            string            `json:"type,omitempty"`
	Description     string            `json:"description,omitempty"`
	Default         json.RawMessage   `json:"default,omitempty"`
	Enum            []json.RawMessage `json:"enum,omitempty"`
	Pattern         string            `json:"pattern,omitempty"`
	ContentEncoding string            `json:"contentEncoding,omitempty"`
	Minimum         json.RawMessage   `json:"minimum,omitempty"`
	Maximum         json.RawMessage   `json:"maximum,omitempty"`
	MinLength       json.RawMessage   `json:"minLength,omitempty"`
	MaxLength       json.RawMessage   `json:"maxLength,omitempty"`
	MinItems        json.RawMessage   `json:"minItems,omitempty"`
	MaxItems        json.RawMessage   `json:"maxItems,omitempty"`
	MinProperties   json.RawMessage   `json:"minProperties,omitempty"`
	MaxProperties   json.RawMessage   `json:"maxProperties,omitempty"`
	Items           *node             `json:"items,omitempty"`
	Properties      map[string]*node  `json:"properties,omitempty"`
	Required        []string          `json:"required,omitempty"`
	Additional      any               `json:"additionalProperties,omitempty"` // false or *node
	Secret          bool              `json:"x-kpkg-secret,omitempty"`
	SecretName      bool              `json:"x-kpkg-secret-name,omitempty"`
	Files           bool              `json:"x-kpkg-files,omitempty"`
	MaxBytes        json.RawMessage   `json:"x-kpkg-max-bytes,omitempty"`
	ChartValues     string            `json:"x-kpkg-chart-values,omitempty"`
}

// Of returns the schema of config, a struct. Fields of the type files are marked as folders.
func Of(config, files reflect.Type) (json.RawMessage, error) {
	if config.Kind() != reflect.Struct {
		return nil, fmt.Errorf("the config is a %s: make it a struct, or struct{} for no settings", config)
	}
	root, err := (&builder{files: files}).node(config)
	if err != nil {
		return nil, fmt.Errorf("config: %w", err)
	}
	root.Dialect = "https://json-schema.org/draft/2020-12/schema"
	return codec.Marshal(root)
}

type builder struct {
	files reflect.Type
	open  []reflect.Type // the types that enclose the one in hand
}

func (b *builder) node(t reflect.Type) (*node, error) {
	if slices.Contains(b.open, t) {
		return nil, fmt.Errorf("%s contains itself", t)
	}
	b.open = append(b.open, t)
	defer func() { b.open = b.open[:len(b.open)-1] }()

	zero := reflect.New(t)
	_, readsJSON := zero.Interface().(json.Unmarshaler)
	_, readsText := zero.Interface().(encoding.TextUnmarshaler)
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return b.node(t.Elem())
	case kind == reflect.String || readsText:
		return &node{Type: "string"}, nil
	case kind == reflect.Interface || readsJSON:
		return &node{}, nil
	case kind == reflect.Bool:
		return &node{Type: "boolean"}, nil
	case zero.Elem().CanInt():
		least := int64(-1) << (t.Bits() - 1)
		return &node{Type: "integer", Minimum: strconv.AppendInt(nil, least, 10), Maximum: strconv.AppendInt(nil, ^least, 10)}, nil
	case zero.Elem().CanUint():
		return &node{Type: "integer", Minimum: []byte("0"), Maximum: strconv.AppendUint(nil, ^uint64(0)>>(64-t.Bits()), 10)}, nil
	case zero.Elem().CanFloat():
		return &node{Type: "number"}, nil
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return &node{Type: "string", ContentEncoding: "base64"}, nil
	case kind == reflect.Slice:
		items, err := b.node(t.Elem())
		return &node{Type: "array", Items: items}, err
	case kind == reflect.Map && t.Key().Kind() == reflect.String:
		values, err := b.node(t.Elem())
		return &node{Type: "object", Additional: values, Files: t == b.files}, err
	case kind == reflect.Struct:
		return b.object(t)
	default:
		return nil, fmt.Errorf("a setting can't be a %s", t)
	}
}

func (b *builder) object(t reflect.Type) (*node, error) {
	fields, ok := codec.Fields(t)
	if !ok {
		return nil, errors.New(`a config struct can't have embedded pointers, ",string" or two fields of one name`)
	}
	object := &node{Type: "object", Properties: map[string]*node{}, Additional: false}
	for _, f := range fields {
		field := t.FieldByIndex(f.Index)
		property, err := b.node(field.Type)
		if err == nil {
			err = property.annotate(field)
		}
		required, flagErr := flag(field.Tag, "required")
		if err = errors.Join(err, flagErr); err != nil {
			return nil, fmt.Errorf("%s: %w", f.Name, err)
		}
		object.Properties[f.Name] = property
		if required {
			object.Required = append(object.Required, f.Name)
		}
	}
	return object, nil
}
