package sdk

import (
	"encoding/json"
	"fmt"
	"reflect"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk/internal/codec"
)

// YAML is text with any number of objects, which kpkg parses.
type YAML string

// Group stands for several objects, as the helpers of sdk/kube do.
type Group interface {
	// Objects returns anything that [Context.Apply] takes.
	Objects() ([]any, error)
}

// Apply makes objects part of the instance, and doesn't wait until they are ready.
// It takes anything that marshals to a Kubernetes object, a [Group], [YAML] (also
// as a string or []byte), and slices of these. A nil pointer is skipped, and one
// that comes twice is applied once.
func (c *Context) Apply(objects ...any) error {
	encoded, err := c.encodeObjects(objects)
	if err != nil {
		return err
	}
	return c.apply(encoded)
}

func (c *Context) apply(objects []json.RawMessage) error {
	if len(objects) == 0 {
		return nil
	}
	return c.send(protocol.Request{Apply: &protocol.Apply{Objects: objects}})
}

func (c *Context) encodeObjects(objects any) ([]json.RawMessage, error) {
	b := batch{c: c, seen: map[any]bool{}}
	err := b.add(objects)
	return b.objects, err
}

type batch struct {
	c       *Context
	objects []json.RawMessage
	seen    map[any]bool // by pointer
}

func (b *batch) add(object any) error {
	v := reflect.ValueOf(object)
	if !v.IsValid() {
		return nil
	}
	if v.Kind() == reflect.Pointer {
		if v.IsNil() || b.seen[object] {
			return nil
		}
		b.seen[object] = true
	}
	if adapter, ok := object.(Adapter); ok {
		if err := adapter.Adapt(b.c); err != nil {
			return err
		}
	}
	switch object := object.(type) {
	case Group:
		members, err := object.Objects()
		if err != nil {
			return err
		}
		return b.add(members)
	case []byte:
		return b.encode(string(object))
	case json.Marshaler:
		return b.encode(object)
	}
	if v.Kind() != reflect.Slice {
		return b.encode(object)
	}
	for i := range v.Len() {
		if err := b.add(v.Index(i).Interface()); err != nil {
			return err
		}
	}
	return nil
}

func (b *batch) encode(object any) error {
	data, err := codec.Marshal(object)
	if err != nil {
		return fmt.Errorf("encode a %T: %w", object, err)
	}
	if data[0] != '{' && data[0] != '"' {
		return fmt.Errorf("a %T is not a Kubernetes object or YAML", object)
	}
	b.objects = append(b.objects, data)
	return nil
}
