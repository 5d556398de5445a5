package codec

import (
	"encoding"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
)

// Unmarshal reads data into the value that into points to, and ignores members
// that it has no field for. A json.RawMessage shares memory with data.
func Unmarshal(data []byte, into any) error {
	v := reflect.ValueOf(into)
	if v.Kind() != reflect.Pointer || v.IsNil() {
		return fmt.Errorf("can't decode into %T: pass a pointer", into)
	}
	d := decoder{scanner{data: data}}
	if err := d.value(v.Elem()); err != nil {
		return err
	}
	if d.peek() != 0 {
		return d.malformed()
	}
	return nil
}

type decoder struct{ scanner }

func (d *decoder) value(v reflect.Value) (err error) {
	self := v.Addr().Interface()
	switch self := self.(type) {
	case *json.RawMessage:
		*self, err = d.skip()
		return err
	case json.Unmarshaler, encoding.TextUnmarshaler:
		return d.delegate(self)
	}
	next, kind := d.peek(), v.Kind()
	switch {
	case kind == reflect.Pointer && next != 'n':
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		return d.value(v.Elem())
	case kind == reflect.String && next == '"':
		text, err := d.text()
		v.SetString(string(text))
		return err
	case kind == reflect.Slice && next == '"' && v.Type().Elem().Kind() == reflect.Uint8:
		return d.bytes(v)
	case kind == reflect.Slice && next == '[':
		return d.array(v)
	case kind == reflect.Map && next == '{' && v.Type().Key().Kind() == reflect.String:
		return d.dictionary(v)
	case kind == reflect.Struct && next == '{':
		return d.object(v)
	default:
		return d.delegate(self)
	}
}

func (d *decoder) delegate(into any) error {
	data, err := d.skip()
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

func (d *decoder) bytes(v reflect.Value) error {
	text, err := d.text()
	if err != nil {
		return err
	}
	data := make([]byte, base64.StdEncoding.DecodedLen(len(text)))
	n, err := base64.StdEncoding.Decode(data, text)
	v.SetBytes(data[:n])
	return err
}

func (d *decoder) array(v reflect.Value) error {
	v.Set(reflect.MakeSlice(v.Type(), 0, 0))
	return d.sequence(']', func() error {
		n := v.Len()
		v.Grow(1)
		v.SetLen(n + 1)
		return d.value(v.Index(n))
	})
}

func (d *decoder) dictionary(v reflect.Value) error {
	if v.IsNil() {
		v.Set(reflect.MakeMap(v.Type()))
	}
	key := reflect.New(v.Type().Key()).Elem()
	return d.members(func(name string) error {
		member := reflect.New(v.Type().Elem()).Elem()
		if err := d.value(member); err != nil {
			return err
		}
		key.SetString(name)
		v.SetMapIndex(key, member)
		return nil
	})
}

func (d *decoder) object(v reflect.Value) error {
	fields, ok := Fields(v.Type())
	if !ok {
		return d.delegate(v.Addr().Interface())
	}
	return d.members(func(name string) error {
		if f := findField(fields, name); f != nil {
			return d.value(v.FieldByIndex(f.Index))
		}
		_, err := d.skip()
		return err
	})
}

func findField(fields []Field, name string) *Field {
	for i := range fields {
		if fields[i].Name == name {
			return &fields[i]
		}
	}
	for i := range fields {
		if strings.EqualFold(fields[i].Name, name) {
			return &fields[i]
		}
	}
	return nil
}
