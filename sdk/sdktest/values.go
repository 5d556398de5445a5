package sdktest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"kpkg.dev/kpkg/sdk/internal/codec"
)

// setting is the part of a schema that decides defaults, and what is secret.
type setting struct {
	Default    json.RawMessage    `json:"default"`
	Properties map[string]setting `json:"properties"`
	Required   []string           `json:"required"`
	Items      *setting           `json:"items"`
	// Additional is false, or the setting of a map's values.
	Additional json.RawMessage `json:"additionalProperties"`
	Files      bool            `json:"x-kpkg-files"`
	Secret     bool            `json:"x-kpkg-secret"`
	SecretName bool            `json:"x-kpkg-secret-name"`
}

// resolve lays values over the schema's defaults. A test holds it to what kpkg does.
func resolve(schema json.RawMessage, values Values) (json.RawMessage, error) {
	var root setting
	data, err := codec.Marshal(values)
	if err := cmp.Or(err, json.Unmarshal(schema, &root)); err != nil {
		return nil, err
	}
	config, _ := decode(data).(map[string]any)
	if config == nil {
		config = map[string]any{}
	}
	if err := root.fill(config, ""); err != nil {
		return nil, err
	}
	return json.Marshal(config)
}

// decode keeps numbers exact. It is nil for no data.
func decode(data json.RawMessage) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // the SDK has encoded the data
	return value
}

func (s setting) member(name string) (member setting, known bool) {
	if member, known = s.Properties[name]; known {
		return member, true
	}
	known = s.Additional == nil || json.Unmarshal(s.Additional, &member) == nil
	return member, known
}

// fill adds defaults to a value in place, and finds unknown and missing settings.
func (s setting) fill(value any, path string) (err error) {
	if list, ok := value.([]any); ok && s.Items != nil {
		for i, item := range list {
			err = errors.Join(err, s.Items.fill(item, fmt.Sprint(path, i, ".")))
		}
	}
	object, ok := value.(map[string]any)
	if !ok || s.Files {
		return err
	}
	s.underlay(object, decode(s.Default))
	for name, member := range s.Properties {
		if _, set := object[name]; set {
			continue
		}
		nested := map[string]any{}
		if member.Default != nil {
			object[name] = decode(member.Default)
		} else if len(member.Properties) > 0 && (member.fill(nested, "") == nil && len(nested) > 0 || slices.Contains(s.Required, name)) {
			object[name] = nested
		}
	}
	for _, name := range slices.Sorted(maps.Keys(object)) {
		member, known := s.member(name)
		if !known {
			err = errors.Join(err, fmt.Errorf("there is no setting %s%s", path, name))
		}
		err = errors.Join(err, member.fill(object[name], path+name+"."))
	}
	for _, name := range s.Required {
		if object[name] == nil {
			err = errors.Join(err, fmt.Errorf("%s%s is required", path, name))
		}
	}
	return err
}

func (s setting) underlay(object map[string]any, defaults any) {
	members, _ := defaults.(map[string]any)
	for name, fallback := range members {
		member, _ := s.member(name)
		if _, set := object[name]; !set {
			object[name] = fallback
		} else if inner, ok := object[name].(map[string]any); ok && !member.Files {
			member.underlay(inner, fallback)
		}
	}
}

// walk visits each string in a value with its setting, which has the secret marks of those around it too.
func (s setting) walk(value any, visit func(setting, string)) {
	descend := func(inner setting, value any) {
		inner.Secret, inner.SecretName = inner.Secret || s.Secret, inner.SecretName || s.SecretName
		inner.walk(value, visit)
	}
	switch value := value.(type) {
	case string:
		visit(s, value)
	case []any:
		for _, item := range value {
			descend(*cmp.Or(s.Items, &setting{}), item)
		}
	case map[string]any:
		for name, inner := range value {
			member, _ := s.member(name)
			descend(member, inner)
		}
	}
}
