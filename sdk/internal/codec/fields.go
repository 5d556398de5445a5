// Package codec reads and writes JSON as encoding/json does, at a cost that suits
// a WASM interpreter. encoding/json prepares every type that a struct can reach,
// hundreds for a pod, and makes several calls for each byte. This package looks
// only at the values that are there, and hands rare cases to encoding/json.
package codec

import (
	"reflect"
	"slices"
	"strings"
	"sync"
)

// Field is a member of a struct's JSON form.
type Field struct {
	Name  string
	Index []int

	omitEmpty, omitZero bool
}

type layout struct {
	fields []Field
	// exotic is set for ",string", embedded pointers and names that clash.
	exotic bool
}

var (
	layoutsMu sync.Mutex
	layouts   = map[reflect.Type]*layout{}
)

// Fields lists a struct's members, those of embedded structs among them.
// It reports false if the struct needs rules that only encoding/json has.
func Fields(t reflect.Type) ([]Field, bool) {
	layoutsMu.Lock()
	defer layoutsMu.Unlock()
	l := layouts[t]
	if l == nil {
		l = &layout{}
		l.add(t, nil)
		layouts[t] = l
	}
	return l.fields, !l.exotic
}

func (l *layout) add(t reflect.Type, parent []int) {
	for i := range t.NumField() {
		f := t.Field(i)
		tag := f.Tag.Get("json")
		name, options, _ := strings.Cut(tag, ",")
		index := append(slices.Clip(parent), i)
		switch {
		case tag == "-":
		case f.Anonymous && name == "" && f.Type.Kind() == reflect.Struct:
			l.add(f.Type, index)
		case f.Anonymous && (f.Type.Kind() == reflect.Pointer || !f.IsExported()):
			l.exotic = true
		case f.IsExported():
			if name == "" {
				name = f.Name
			}
			l.addField(Field{Name: name, Index: index}, options)
		}
	}
}

func (l *layout) addField(f Field, options string) {
	for option := range strings.SplitSeq(options, ",") {
		switch option {
		case "omitempty":
			f.omitEmpty = true
		case "omitzero":
			f.omitZero = true
		case "string":
			l.exotic = true
		}
	}
	for i := range l.fields {
		l.exotic = l.exotic || l.fields[i].Name == f.Name
	}
	l.fields = append(l.fields, f)
}
