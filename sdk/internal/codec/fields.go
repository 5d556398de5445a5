// Package codec reads and writes JSON as encoding/json does, at a cost that suits
// a WASM interpreter. encoding/json prepares every type that a struct can reach,
// hundreds for a pod, and makes several calls for each byte. This package looks
// only at the values that are there. It never calls json.Marshal or json.Unmarshal,
// which would add 400 KB to every program; its tests hold it to their results.
package codec

import (
	"cmp"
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
	// tagged is set if a tag gives the name, and quoted by the option ",string".
	tagged, quoted bool
}

// otherTag marks a map of strings to json.RawMessage, which keeps the members that a struct's fields would lose.
const otherTag = `json:"-" kpkg:"other"`

type layout struct {
	fields []Field
	// exotic is set for ",string", embedded pointers and names that clash.
	exotic bool
	// other is the index of the field with otherTag, or nil.
	other []int
}

var (
	layoutsMu sync.Mutex
	layouts   = map[reflect.Type]*layout{}
)

// Fields lists a struct's members, those of embedded structs among them.
// It reports false if the struct has embedded pointers, ",string" or names that clash.
func Fields(t reflect.Type) ([]Field, bool) {
	l := layoutOf(t)
	return l.fields, !l.exotic
}

func layoutOf(t reflect.Type) *layout {
	layoutsMu.Lock()
	defer layoutsMu.Unlock()
	l := layouts[t]
	if l == nil {
		l = &layout{}
		l.add(t, nil, nil)
		l.dropHidden()
		layouts[t] = l
	}
	return l
}

// add takes the fields of a struct, which is embedded at an index through the enclosing types.
func (l *layout) add(t reflect.Type, parent []int, enclosing []reflect.Type) {
	if slices.Contains(enclosing, t) {
		return
	}
	for i := range t.NumField() {
		f := t.Field(i)
		index := append(slices.Clip(parent), i)
		if f.Tag == otherTag && !l.exotic { // so it is not behind a pointer
			l.other = index
		}
		tag := f.Tag.Get("json")
		if tag == "-" {
			continue
		}
		name, options, _ := strings.Cut(tag, ",")
		target := f.Type
		if target.Kind() == reflect.Pointer {
			target = target.Elem()
			l.exotic = l.exotic || f.Anonymous
		}
		embedsStruct := f.Anonymous && target.Kind() == reflect.Struct
		switch {
		case embedsStruct && name == "":
			l.add(target, index, append(enclosing, t))
		case embedsStruct || f.IsExported():
			l.addField(Field{Name: cmp.Or(name, f.Name), Index: index, tagged: name != ""}, options, target.Kind())
		}
	}
}

func (l *layout) addField(f Field, options string, kind reflect.Kind) {
	for option := range strings.SplitSeq(options, ",") {
		switch option {
		case "omitempty":
			f.omitEmpty = true
		case "omitzero":
			f.omitZero = true
		case "string":
			l.exotic = true
			boolOrNumber := reflect.Bool <= kind && kind <= reflect.Float64
			f.quoted = boolOrNumber || kind == reflect.String
		}
	}
	for i := range l.fields {
		l.exotic = l.exotic || l.fields[i].Name == f.Name
	}
	l.fields = append(l.fields, f)
}

// dropHidden keeps, of the fields of one name, the one that outranks all others, if there is one.
func (l *layout) dropHidden() {
	if !l.exotic {
		return
	}
	var visible []Field
	for i := range l.fields {
		f, hidden := &l.fields[i], false
		for j := range l.fields {
			rival := &l.fields[j]
			hidden = hidden || i != j && rival.Name == f.Name && !f.outranks(rival)
		}
		if !hidden {
			visible = append(visible, *f)
		}
	}
	l.fields = visible
}

func (f *Field) outranks(rival *Field) bool {
	if len(f.Index) != len(rival.Index) {
		return len(f.Index) < len(rival.Index)
	}
	return f.tagged && !rival.tagged
}
