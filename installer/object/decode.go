package object

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"kpkg.dev/kpkg/internal/bulkjson"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

// DecodeAll reads the objects of an apply effect: JSON, Lists and YAML text.
func DecodeAll(encoded []json.RawMessage) ([]*Object, error) {
	var objects []*Object
	for _, data := range encoded {
		obj, err := Decode(data)
		if err == nil {
			objects = append(objects, obj)
			continue
		}
		text := string(data)
		if json.Unmarshal(data, &text) != nil && !strings.Contains(text, `"items"`) {
			return nil, err
		}
		documents, err := yamldoc.ReadObjects("the program's YAML", []byte(text))
		if err != nil {
			return nil, err
		}
		for _, document := range documents {
			obj, err := Decode(document.JSON)
			if err != nil {
				return nil, fmt.Errorf("%s:%d: %w", document.File, document.Line, err)
			}
			objects = append(objects, obj)
		}
	}
	return objects, nil
}

// DecodeStored is [DecodeAll] for objects from a record.
func DecodeStored(encoded []json.RawMessage) ([]*Object, error) {
	objects, err := DecodeAll(encoded)
	if err != nil {
		return nil, badRecordError(err)
	}
	return objects, nil
}

func badRecordError(cause error) error { return fmt.Errorf("its record holds a bad object: %w", cause) }

// Normalise drops what only the server may set, resolves repeated variables, and turns stringData into
// data: server-side apply never removes a key that was sent as stringData.
func Normalise(obj *Object, namespace string) error {
	obj.SetNamespace(namespace)
	delete(obj.Object, "status")
	for _, field := range []string{"resourceVersion", "uid", "generation", "creationTimestamp", "managedFields", "selfLink"} {
		unstructured.RemoveNestedField(obj.Object, "metadata", field)
	}
	for _, field := range []string{"labels", "annotations"} {
		if _, _, err := unstructured.NestedNullCoercingStringMap(obj.Object, "metadata", field); err != nil {
			return fmt.Errorf("%s: metadata.%s must map strings to strings; quote numbers and booleans", IDOf(obj), field)
		}
	}
	resolveRepeats(obj)
	respell(obj)
	if !Is(obj, KindSecret) {
		return nil
	}
	data, _, dataErr := unstructured.NestedNullCoercingStringMap(obj.Object, "data")
	text, _, textErr := unstructured.NestedNullCoercingStringMap(obj.Object, "stringData")
	if dataErr != nil || textErr != nil {
		return fmt.Errorf("%s: data and stringData must map keys to strings", IDOf(obj))
	}
	merged := map[string]any{}
	for key, value := range data {
		if _, err := base64.StdEncoding.DecodeString(value); err != nil {
			return fmt.Errorf("%s: data.%s is not base64; use stringData for plain text", IDOf(obj), key)
		}
		merged[key] = value
	}
	for key, value := range text {
		merged[key] = base64.StdEncoding.EncodeToString([]byte(value))
	}
	delete(obj.Object, "stringData")
	obj.Object["data"] = merged
	return nil
}

// SameJSON compares canonical JSON, which being stored may have escaped differently.
func SameJSON(a, b json.RawMessage) bool {
	if bytes.Equal(a, b) {
		return true
	}
	// Encoding changes only spaces and what it escapes, so any other first difference stays.
	const respelled = " \t\r\n<>&\xe2"
	at := 0
	for at < min(len(a), len(b)) && a[at] == b[at] {
		at++
	}
	if at < min(len(a), len(b)) && strings.IndexByte(respelled, a[at]) < 0 && strings.IndexByte(respelled, b[at]) < 0 {
		return false
	}
	first, errA := json.Marshal(a)
	second, errB := json.Marshal(b)
	return errA == nil && errB == nil && bytes.Equal(first, second)
}

// DecodeIDs returns the identities of objects from a record.
func DecodeIDs(objects []json.RawMessage) ([]ID, error) {
	ids := make([]ID, len(objects))
	for i, encoded := range objects {
		var head struct {
			APIVersion string `json:"apiVersion"`
			Kind       string `json:"kind"`
			Metadata   struct {
				Namespace string `json:"namespace"`
				Name      string `json:"name"`
			} `json:"metadata"`
		}
		if err := bulkjson.Unmarshal(encoded, &head); err != nil {
			return nil, badRecordError(err)
		}
		group := schema.FromAPIVersionAndKind(head.APIVersion, head.Kind).Group
		ids[i] = ID{Group: group, Kind: head.Kind, Namespace: head.Metadata.Namespace, Name: head.Metadata.Name}
	}
	return ids, nil
}

// Snapshot appends objects as they are now, less their status, to a record's list. One that is listed already keeps its earlier state.
func Snapshot(list []json.RawMessage, objects ...*Object) ([]json.RawMessage, error) {
	known, err := DecodeIDs(list)
	if err != nil {
		return list, err
	}
	for _, obj := range objects {
		if slices.Contains(known, IDOf(obj)) {
			continue
		}
		fields := maps.Clone(obj.Object)
		delete(fields, "status")
		encoded, err := json.Marshal(fields)
		if err != nil {
			return list, err
		}
		list = append(list, encoded)
	}
	return list, nil
}
