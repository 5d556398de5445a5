package patch

import (
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// Field is a string or a number that a patch gives to an object. What only says where the
// patch goes is no field: the object's kind and name, an operation's path, an item's name.
type Field struct {
	// Pointer is its place in the patch's body, and Path its place in the object. Both are JSON pointers.
	Pointer, Path string
	Value         json.RawMessage
	// SecretData says that it may end up in a Secret's data, and Base64 that it is surely encoded for that.
	SecretData, Base64 bool

	// address is Path with list items known by their names, so that it survives edits around the field.
	address string
}

// IsNumber reports whether the value is a number, and not a string.
func (f Field) IsNumber() bool { return f.Value[0] != '"' }

// Name is a short name for the field: its key or, for the value of an item such as a variable, the item's name.
func (f Field) Name() string {
	return strings.TrimPrefix(path.Base(strings.TrimSuffix(f.address, "/value")), "name=")
}

// Placeholder stands in a patch where a text is given as a secret. For a number it is 0.
const Placeholder = "(secret)"

// Blank returns the placeholder for the field's value.
func (f Field) Blank() json.RawMessage {
	if f.IsNumber() {
		return json.RawMessage("0")
	}
	return json.RawMessage(`"` + Placeholder + `"`)
}

// Text returns the string, or the digits of the number.
func (f Field) Text() string {
	text := string(f.Value)
	if !f.IsNumber() {
		_ = json.Unmarshal(f.Value, &text) // it is a string of a document that was decoded
	}
	return text
}

var (
	escapePointer = strings.NewReplacer("~", "~0", "/", "~1").Replace
	identityPaths = []string{"/apiVersion", "/kind", "/metadata/name", "/metadata/namespace"}
)

// operation is one step of a JSON patch.
type operation struct {
	Path  string          `json:"path"`
	From  *string         `json:"from"`
	Value json.RawMessage `json:"value"`
}

// Fields lists the fields of a patch, in a fixed order.
func Fields(p state.Patch) []Field {
	var fields []Field
	var operations []operation
	if json.Unmarshal(p.Body, &operations) != nil {
		fields = fieldsWithin(Field{Value: p.Body})
	}
	secretPaths := []string{"/data", "/stringData"}
	for i, op := range slices.Backward(operations) {
		// What is copied or moved into the data is secret where it was first put, too.
		if op.From != nil && overlapsAny(op.Path, secretPaths) {
			secretPaths = append(secretPaths, *op.From)
		}
		value := Field{Pointer: "/" + strconv.Itoa(i) + "/value", Path: op.Path, Value: op.Value, address: op.Path}
		fields = append(fieldsWithin(value), fields...)
	}
	secrets, configMaps := selectsKind(p.Target, "Secret"), selectsKind(p.Target, "ConfigMap")
	for i, field := range fields {
		fields[i].SecretData = secrets && overlapsAny(field.Path, secretPaths)
		fields[i].Base64 = secrets && !configMaps && path.Dir(field.Path) == "/data"
	}
	return fields
}

// overlapsAny reports whether a pointer is at, within or around one of the others.
func overlapsAny(pointer string, others []string) bool {
	return slices.ContainsFunc(others, func(other string) bool {
		return strings.HasPrefix(pointer+"/", other+"/") || strings.HasPrefix(other+"/", pointer+"/")
	})
}

// selectsKind reports whether a target could select some object of a kind of the core group.
func selectsKind(target state.PatchTarget, kind string) bool {
	match, err := compile(state.PatchTarget{Group: target.Group, Kind: target.Kind})
	var obj object.Object
	obj.SetAPIVersion("v1")
	obj.SetKind(kind)
	return err != nil || match(&obj, "")
}

func fieldsWithin(at Field) []Field {
	if len(at.Value) == 0 {
		return nil
	}
	var fields []Field
	descend := func(token string, value json.RawMessage) {
		child := Field{Pointer: at.Pointer + "/" + token, Path: at.Path + "/" + token, Value: value, address: at.address + "/" + token}
		fields = append(fields, fieldsWithin(child)...)
	}
	switch at.Value[0] {
	case '{':
		var members map[string]json.RawMessage
		_ = json.Unmarshal(at.Value, &members) // a patch's body is valid JSON
		var name string
		if isListItem(at.Path) && json.Unmarshal(members["name"], &name) == nil {
			at.address = path.Dir(at.address) + "/name=" + name
			delete(members, "name")
		}
		for _, key := range slices.Sorted(maps.Keys(members)) {
			if isDirective := strings.HasPrefix(key, "$"); !isDirective {
				descend(escapePointer(key), members[key])
			}
		}
	case '[':
		var items []json.RawMessage
		_ = json.Unmarshal(at.Value, &items) // as above
		for i, item := range items {
			descend(strconv.Itoa(i), item)
		}
	case 't', 'f', 'n':
	default:
		if !slices.Contains(identityPaths, at.Path) {
			return []Field{at}
		}
	}
	return fields
}

func isListItem(pointer string) bool {
	_, err := strconv.Atoi(path.Base(pointer))
	return err == nil || path.Base(pointer) == "-"
}

// WithValues returns a patch in which the fields at some pointers have other values.
func WithValues(p state.Patch, values map[string]json.RawMessage) (state.Patch, error) {
	for pointer, value := range values {
		replace, err := json.Marshal([]struct {
			Op    string          `json:"op"`
			Path  string          `json:"path"`
			Value json.RawMessage `json:"value"`
		}{{"replace", pointer, value}})
		if err != nil {
			return p, err
		}
		p.Body, err = object.JSONPatch(p.Body, replace)
		if err != nil {
			return p, err
		}
	}
	return p, nil
}

// StoredValue finds, among stored patches, the value of the field that a pointer names in patches[i].
// It goes by the target and the place in the object, so that other patches, operations
// and items may come and go. Fields that share both are paired in their order.
func StoredValue(stored, patches []state.Patch, i int, pointer string) (json.RawMessage, bool) {
	fields := Fields(patches[i])
	at := slices.IndexFunc(fields, func(f Field) bool { return f.Pointer == pointer })
	if at < 0 {
		return nil, false
	}
	elsewhere := func(f Field) bool { return f.address != fields[at].address }
	namesakes := func(among []state.Patch) []Field {
		var found []Field
		for _, p := range among {
			if p.Target == patches[i].Target && p.Adds == patches[i].Adds {
				found = append(found, slices.DeleteFunc(Fields(p), elsewhere)...)
			}
		}
		return found
	}
	rank := len(namesakes(patches[:i])) + len(slices.DeleteFunc(slices.Clone(fields[:at]), elsewhere))
	candidates := namesakes(stored)
	if rank >= len(candidates) {
		return nil, false
	}
	return candidates[rank].Value, true
}
