package rendering

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// Place names a field of an object, alike in any rendering and in the cluster.
type Place string

// inSecret reports whether the place is a key of a Secret's data.
func (p Place) inSecret() bool { return strings.HasPrefix(string(p), "Secret/") && p.inData() }

func (p Place) inData() bool { return strings.HasPrefix(string(p), p.object()+"/data/") }

// object returns the kind and the name.
func (p Place) object() string {
	kind, rest, _ := strings.Cut(string(p), "/")
	name, _, _ := strings.Cut(rest, "/")
	return kind + "/" + name
}

// fields holds the text fields of objects. A Secret's data is decoded.
type fields map[Place]string

func (r Result) all() []json.RawMessage { return slices.Concat(r.Objects, r.Hooks) }

// mayBeSecrets leaves out, without decoding them, most of the objects that are no Secrets.
func mayBeSecrets(objects []json.RawMessage) []json.RawMessage {
	return slices.DeleteFunc(objects, func(encoded json.RawMessage) bool { return !bytes.Contains(encoded, []byte(`"kind":"Secret"`)) })
}

// fieldsOf takes the namespace of the objects that name none.
func fieldsOf(objects []json.RawMessage, namespace string) fields {
	found := fields{}
	for _, encoded := range objects {
		editFields(encoded, namespace, func(place Place, text string) string {
			found[place] = text
			return text
		})
	}
	return found
}

// editFields returns an object with each text field replaced by the result of edit.
func editFields(encoded json.RawMessage, namespace string, edit func(Place, string) string) json.RawMessage {
	// A CRD can be megabytes of schema, in which only a conversion webhook's CA is ever drawn.
	if bytes.Contains(encoded, []byte(`"openAPIV3Schema":`)) && !bytes.Contains(encoded, []byte(`"caBundle":"`)) {
		return encoded
	}
	var obj map[string]any
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	if decoder.Decode(&obj) != nil {
		return encoded
	}
	metadata, _ := obj["metadata"].(map[string]any)
	kind, _ := obj["kind"].(string)
	name, _ := metadata["name"].(string)
	home, _ := metadata["namespace"].(string)
	prefix := Place(kind + "/" + name)
	if home != "" && home != namespace {
		prefix += Place(" in " + home)
	}

	changed := false
	noting := func(place Place, text string) string {
		edited := edit(place, text)
		changed = changed || edited != text
		return edited
	}
	for key, value := range obj {
		switch {
		case kind == "Secret" && key == "data":
			editValue(prefix+"/data", value, inBase64(noting))
		case kind == "Secret" && key == "stringData":
			editValue(prefix+"/data", value, noting)
		default:
			editValue(prefix+"/"+Place(key), value, noting)
		}
	}
	if changed {
		encoded, _ = json.Marshal(obj) // it was just decoded
	}
	return encoded
}

func inBase64(edit func(Place, string) string) func(Place, string) string {
	return func(place Place, text string) string {
		plain, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			return text
		}
		if edited := edit(place, string(plain)); edited != string(plain) {
			return base64.StdEncoding.EncodeToString([]byte(edited))
		}
		return text
	}
}

func editValue(place Place, value any, edit func(Place, string) string) any {
	switch value := value.(type) {
	case string:
		return edit(place, value)
	case map[string]any:
		for key, member := range value {
			value[key] = editValue(place+"/"+Place(key), member, edit)
		}
	case []any:
		for i, item := range value {
			// An item with a name keeps its place when another is put before it.
			entry, _ := item.(map[string]any)
			name, named := entry["name"].(string)
			if !named {
				name = strconv.Itoa(i)
			}
			value[i] = editValue(place+"/"+Place(name), item, edit)
		}
	}
	return value
}

// areAllIn reports whether other has each of the fields, with the same text.
func (f fields) areAllIn(other fields) bool {
	for place, text := range f {
		if other[place] != text {
			return false
		}
	}
	return true
}

func (f fields) mention(text string) bool {
	encoded := base64.StdEncoding.EncodeToString([]byte(text))
	for _, field := range f {
		if strings.Contains(field, text) || field == encoded {
			return true
		}
	}
	return false
}

// Texts joins the texts that objects have in Secrets' data, and those that they have anywhere else.
func Texts(objects []json.RawMessage) (inSecrets, elsewhere string) {
	var secret, other []string
	for place, text := range fieldsOf(objects, "") {
		if place.inSecret() {
			secret = append(secret, text)
		} else {
			other = append(other, text)
		}
	}
	return strings.Join(secret, "\x00"), strings.Join(other, "\x00")
}

func (f fields) haveObject(object string) bool { return f[Place(object+"/metadata/name")] != "" }
