package codec

import (
	"encoding/json"
	"reflect"
	"slices"
)

// keepingOthers reads a member of a struct that has a field with otherTag. What would not be written again goes there.
// Names must match exactly, as they do for Kubernetes.
func (d *decoder) keepingOthers(v reflect.Value, l *layout, name string) error {
	d.peek()
	start := d.pos
	f := exactField(l.fields, name)
	if f == nil {
		if _, err := d.skip(); err != nil || isTypeMeta(withMethods(v), name) {
			return err
		}
	} else if err := d.field(v, f); err != nil || !f.omitZero || !isZero(v.FieldByIndex(f.Index)) {
		return err
	}
	others := v.FieldByIndex(l.other)
	if others.IsNil() {
		others.Set(reflect.MakeMap(others.Type()))
	}
	others.SetMapIndex(reflect.ValueOf(name), reflect.ValueOf(json.RawMessage(d.data[start:d.pos:d.pos])))
	return nil
}

// otherMembers returns what a struct holds in its field with otherTag.
func (l *layout) otherMembers(v reflect.Value) (members map[string]json.RawMessage) {
	if l.other != nil {
		reflect.ValueOf(&members).Elem().Set(v.FieldByIndex(l.other))
	}
	return members
}

// others writes the members that no field has written. Programs may have put any text there.
func (e *encoder) others(members map[string]json.RawMessage, written []string, self any) {
	for _, name := range SortedKeys(members) {
		if !slices.Contains(written, name) && !isTypeMeta(self, name) {
			e.key(name)
			e.compact(members[name].MarshalJSON())
		}
	}
}

// isTypeMeta reports whether a member is one that an object's type gives.
func isTypeMeta(self any, name string) bool {
	_, isObject := self.(kinded)
	return isObject && (name == "apiVersion" || name == "kind")
}
