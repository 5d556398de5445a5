package object

import (
	"maps"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Restored returns the content of an earlier state. Data gets back only its labels and annotations, as a claim can't shrink nor a CRD be downgraded.
func Restored(live, earlier *Object) *Object {
	if !IsDataKind(IDOf(live)) {
		return Content(earlier)
	}
	restored := Content(live)
	restored.SetLabels(earlier.GetLabels())
	restored.SetAnnotations(earlier.GetAnnotations())
	return restored
}

// SameContent compares two states of an object, but for what the server keeps about it.
func SameContent(a, b *Object) bool {
	return reflect.DeepEqual(Content(a).Object, Content(b).Object)
}

// Content returns a copy without the status and the metadata that the server keeps.
func Content(obj *Object) *Object {
	obj = obj.DeepCopy()
	delete(obj.Object, "status")
	for _, field := range []string{"managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"} {
		unstructured.RemoveNestedField(obj.Object, "metadata", field)
	}
	return obj
}

// WithReplicas returns a copy with spec.replicas set, or removed if replicas is nil.
func WithReplicas(obj *Object, replicas *int64) *Object {
	spec, _ := obj.Object["spec"].(map[string]any)
	changed := map[string]any{}
	maps.Copy(changed, spec)
	delete(changed, "replicas")
	if replicas != nil {
		changed["replicas"] = *replicas
	}
	obj = &Object{Object: maps.Clone(obj.Object)}
	obj.Object["spec"] = changed
	return obj
}
