package links

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// embeddedStruct matches a step of the decoder's path that only the Go types have.
var embeddedStruct = regexp.MustCompile(`\b[A-Z]\w*\.`)

// wellFormed reads the part of an object that holds its links. A value of the wrong type would hide them, so it is an error.
func wellFormed[T any](c *checker, n *node, what string, path ...string) (T, bool) {
	var holder struct {
		Part T `json:"part"`
	}
	part, _, _ := unstructured.NestedFieldNoCopy(n.Object.Object, path...)
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(map[string]any{"part": part}, &holder)
	if err == nil {
		return holder.Part, true
	}
	// The JSON decoder, though slower, names the field.
	encoded, _ := json.Marshal(part) // it was decoded from JSON
	field, why := "", err.Error()
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](json.Unmarshal(encoded, new(T))); ok {
		field = embeddedStruct.ReplaceAllString(wrong.Field, "")
		why = strings.TrimSpace(field + " " + mismatch(wrong))
	}
	c.report(Error, n.end(strings.Join(append(slices.Clone(path), field), ".")), End{}, "", "has a malformed %s: %s", what, why)
	return holder.Part, false
}

func mismatch(wrong *json.UnmarshalTypeError) string {
	kind := wrong.Type.Kind()
	wantsNumber, unquoted := kind == reflect.Int32 || kind == reflect.Int64, wrong.Value == "number" || wrong.Value == "bool"
	switch {
	case kind == reflect.String && unquoted:
		return "must be text, so put it in quotes"
	case kind == reflect.String && wrong.Value == "object" && wrong.Field == "selector":
		return "must hold the labels themselves, with no matchLabels"
	case wantsNumber && wrong.Value == "string":
		return "must be a number, with no quotes"
	}
	return fmt.Sprintf("can't be a JSON %s", wrong.Value)
}
