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
	next, kind := d.peek(), v.Kind()
	if kind != reflect.Pointer {
		switch self := withMethods(v).(type) {
		case *json.RawMessage:
			*self, err = d.skip()
			return err
		case json.Unmarshaler:
			data, err := d.valid()
			if err != nil {
				return err
			}
			return self.UnmarshalJSON(data)
		case encoding.TextUnmarshaler:
			if next != 'n' {
				return d.textInto(self, v)
			}
		case *json.Number:
			if next != 'n' {
				return d.numberInto(self)
			}
		}
	}
	switch {
	case next == 'n':
		return d.null(v)
	case kind == reflect.Pointer:
		if err := allocate(v); err != nil {
			return err
		}
		return d.value(v.Elem())
	case kind == reflect.Interface:
		return d.dynamic(v)
	case kind == reflect.String && next == '"':
		text, err := d.text()
		v.SetString(string(text))
		return err
	case kind == reflect.Slice && next == '"' && v.Type().Elem().Kind() == reflect.Uint8:
		return d.bytes(v)
	case kind == reflect.Slice && next == '[':
		return d.slice(v)
	case kind == reflect.Array && next == '[':
		return d.array(v)
	case kind == reflect.Map && next == '{':
		return d.dictionary(v)
	case kind == reflect.Struct && next == '{':
		return d.object(v)
	default:
		return d.scalar(v)
	}
}

// allocate gives a nil pointer something to point to.
func allocate(pointer reflect.Value) error {
	switch {
	case !pointer.IsNil():
	case pointer.CanSet():
		pointer.Set(reflect.New(pointer.Type().Elem()))
	default:
		return fmt.Errorf("can't set the embedded %s, which is not exported", pointer.Type())
	}
	return nil
}

// dynamic reads into an interface: into what it points to, or else as the Go type that suits the value.
func (d *decoder) dynamic(v reflect.Value) error {
	held := v.Elem()
	if held.Kind() == reflect.Pointer && !held.IsNil() && held.Elem().Kind() != reflect.Interface {
		return d.value(held.Elem())
	}
	if v.NumMethod() > 0 {
		return d.scalar(v)
	}
	var into any
	switch d.peek() {
	case '{':
		into = new(map[string]any)
	case '[':
		into = new([]any)
	case '"':
		into = new(string)
	case 't', 'f':
		into = new(bool)
	default:
		into = new(float64)
	}
	value := reflect.ValueOf(into).Elem()
	err := d.value(value)
	v.Set(value)
	return err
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

func (d *decoder) slice(v reflect.Value) error {
	v.Set(reflect.MakeSlice(v.Type(), 0, 0))
	return d.sequence(']', func() error {
		n := v.Len()
		v.Grow(1)
		v.SetLen(n + 1)
		return d.value(v.Index(n))
	})
}

// array drops the items that don't fit.
func (d *decoder) array(v reflect.Value) error {
	v.SetZero()
	n := 0
	return d.sequence(']', func() error {
		n++
		if n <= v.Len() {
			return d.value(v.Index(n - 1))
		}
		_, err := d.skip()
		return err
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
		if err := setKey(key, name); err != nil {
			return err
		}
		v.SetMapIndex(key, member)
		return nil
	})
}

func setKey(key reflect.Value, name string) error {
	key.SetZero()
	self, readsText := withMethods(key).(encoding.TextUnmarshaler)
	switch {
	case readsText && key.Kind() != reflect.Pointer:
		return self.UnmarshalText([]byte(name))
	case key.Kind() == reflect.String:
		key.SetString(name)
	case key.CanFloat() || !setNumber(key, name):
		return &json.UnmarshalTypeError{Value: "key", Type: key.Type()}
	}
	return nil
}

func (d *decoder) object(v reflect.Value) error {
	l := layoutOf(v.Type())
	return d.members(func(name string) error {
		if l.other != nil {
			return d.keepingOthers(v, l, name)
		}
		f := exactField(l.fields, name)
		if f == nil {
			f = foldedField(l.fields, name)
		}
		if f == nil {
			_, err := d.skip()
			return err
		}
		return d.field(v, f)
	})
}

func (d *decoder) field(v reflect.Value, f *Field) error {
	for _, i := range f.Index {
		if v.Kind() == reflect.Pointer {
			if err := allocate(v); err != nil {
				return err
			}
			v = v.Elem()
		}
		v = v.Field(i)
	}
	if f.quoted && d.peek() != 'n' {
		return d.quotedValue(v)
	}
	return d.value(v)
}

// quotedValue reads the JSON inside a string, for a field with the option ",string".
func (d *decoder) quotedValue(v reflect.Value) error {
	text, err := d.text()
	if err != nil {
		return err
	}
	return Unmarshal(text, v.Addr().Interface())
}

func exactField(fields []Field, name string) *Field {
	for i := range fields {
		if fields[i].Name == name {
			return &fields[i]
		}
	}
	return nil
}

func foldedField(fields []Field, name string) *Field {
	for i := range fields {
		if strings.EqualFold(fields[i].Name, name) {
			return &fields[i]
		}
	}
	return nil
}
