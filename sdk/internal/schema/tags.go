package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/sdk/internal/codec"
)

// annotate adds what a field's tags say.
func (n *node) annotate(f reflect.StructField) error {
	n.Description = f.Tag.Get("doc")
	n.ChartValues = f.Tag.Get("chart")
	var defaultErr, secretErr error
	if text, ok := f.Tag.Lookup("default"); ok {
		n.Default, defaultErr = n.literal("default", text, f.Type)
	}
	n.Secret, secretErr = flag(f.Tag, "secret")
	return errors.Join(defaultErr, secretErr, n.bound(f), n.constrain(f.Tag, f.Type))
}

// constrain reads the tags that are about a single value. On a list they hold for each item.
func (n *node) constrain(tag reflect.StructTag, t reflect.Type) (err error) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if n.Items != nil {
		return n.Items.constrain(tag, t.Elem())
	}
	n.Pattern = tag.Get("pattern")
	if n.SecretName, err = flag(tag, "secretName"); err != nil {
		return err
	}
	if (n.Pattern != "" || n.SecretName) && n.Type != "string" {
		return errors.New("the tags pattern and secretName are for strings")
	}
	if choices, ok := tag.Lookup("enum"); ok {
		for choice := range strings.SplitSeq(choices, ",") {
			value, err := n.literal("enum", strings.TrimSpace(choice), t)
			if err != nil {
				return err
			}
			n.Enum = append(n.Enum, value)
		}
	}
	return nil
}

// bound reads min and max: the value of a number, and the length of anything else. It reads maxBytes too.
func (n *node) bound(f reflect.StructField) (err error) {
	var targets [2]*json.RawMessage
	limitType := reflect.TypeFor[uint]()
	switch n.Type {
	case "integer", "number":
		targets, limitType = [2]*json.RawMessage{&n.Minimum, &n.Maximum}, f.Type
	case "string":
		targets = [2]*json.RawMessage{&n.MinLength, &n.MaxLength}
	case "array":
		targets = [2]*json.RawMessage{&n.MinItems, &n.MaxItems}
	case "object":
		targets = [2]*json.RawMessage{&n.MinProperties, &n.MaxProperties}
	}
	if text, ok := f.Tag.Lookup("maxBytes"); ok {
		if !n.Files {
			return errors.New("the tag maxBytes is for sdk.Files")
		}
		if n.MaxBytes, err = checked("maxBytes", []byte(text), limitType); err != nil {
			return err
		}
	}
	for i, key := range [2]string{"min", "max"} {
		text, ok := f.Tag.Lookup(key)
		if !ok {
			continue
		}
		if targets[i] == nil {
			return fmt.Errorf("a %s has no %s", f.Type, key)
		}
		if *targets[i], err = checked(key, []byte(text), limitType); err != nil {
			return err
		}
	}
	return nil
}

// literal reads a value in a tag: as it stands for a string, and as JSON for the rest.
func (n *node) literal(key, text string, t reflect.Type) (json.RawMessage, error) {
	switch {
	case n.ContentEncoding != "":
		return codec.Marshal([]byte(text))
	case n.Type == "string":
		return codec.Marshal(text)
	default:
		return checked(key, []byte(text), t)
	}
}

func checked(key string, value []byte, t reflect.Type) (json.RawMessage, error) {
	err := errors.New("it is malformed")
	if json.Valid(value) {
		err = codec.Unmarshal(value, reflect.New(t).Interface())
	}
	if err != nil {
		return nil, fmt.Errorf("the tag %s:%q is not JSON for a %s: %w", key, value, t, err)
	}
	return value, nil
}

func flag(tag reflect.StructTag, key string) (bool, error) {
	text, ok := tag.Lookup(key)
	if !ok {
		return false, nil
	}
	on, err := strconv.ParseBool(text)
	if err != nil {
		return false, fmt.Errorf(`the tag %s:%q must be "true" or "false"`, key, text)
	}
	return on, nil
}
