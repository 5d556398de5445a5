package object

import (
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// respell rewrites, to the same effect, what kubectl takes and server-side apply gets wrong.
func respell(obj *Object) {
	if IsCustom(IDOf(obj).Group) {
		return
	}
	// An apply takes this null for a value, and so keeps the field that it is meant to drop.
	for _, strategy := range []string{"strategy", "updateStrategy"} {
		if value, found, _ := unstructured.NestedFieldNoCopy(obj.Object, "spec", strategy, "rollingUpdate"); found && value == nil {
			unstructured.RemoveNestedField(obj.Object, "spec", strategy, "rollingUpdate")
		}
	}
	// Kubernetes doesn't serve a CRD with a placeholder for its CA, and refuses to give one to a CRD that it serves.
	caBundle := []string{"spec", "conversion", "webhook", "clientConfig", "caBundle"}
	if text, err := base64.StdEncoding.DecodeString(Field[string](obj, caBundle...)); Is(obj, KindCRD) && err == nil && strings.TrimSpace(string(text)) == "" {
		unstructured.RemoveNestedField(obj.Object, caBundle...)
	}
	// The default for a volume with no source would be nobody's, and so clash with a later source.
	template, _ := PodTemplatePath(obj)
	value, _, _ := unstructured.NestedFieldNoCopy(obj.Object, slices.Concat(template, []string{"spec", "volumes"})...)
	volumes, _ := value.([]any)
	for _, item := range volumes {
		if volume, _ := item.(map[string]any); len(volume) == 1 && volume["name"] != nil {
			volume["emptyDir"] = map[string]any{}
		}
	}
}

// DropNulls takes the fields that are null out of a JSON value, as `kubectl apply` does. The server would make "" or 0 of those in a map.
func DropNulls(value any) {
	switch value := value.(type) {
	case map[string]any:
		maps.DeleteFunc(value, func(_ string, field any) bool { return field == nil })
		for _, field := range value {
			DropNulls(field)
		}
	case []any:
		for _, item := range value {
			DropNulls(item)
		}
	}
}
