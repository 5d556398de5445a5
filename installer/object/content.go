package object

import (
	"encoding/json"
	"maps"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kpkg.dev/kpkg/state"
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

// AsFound returns a manifest that keeps a live object as it is. It has none of the marks of whoever applied the object.
func AsFound(live *Object) *Object {
	obj := Content(live)
	annotations := obj.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, _ string) bool {
		return key == OwnerAnnotation || key == DigestAnnotation || key == corev1.LastAppliedConfigAnnotation || strings.HasPrefix(key, "meta.helm.sh/")
	})
	obj.SetAnnotations(annotations)
	obj.SetOwnerReferences(nil)
	obj.SetFinalizers(nil)
	unstructured.RemoveNestedField(obj.Object, "metadata", "labels", state.InstanceLabel)
	for _, field := range []string{"labels", "annotations"} {
		if len(Field[map[string]string](obj, "metadata", field)) == 0 {
			unstructured.RemoveNestedField(obj.Object, "metadata", field)
		}
	}
	return obj
}

// EncodeForPackage leaves out managedFields: large, slow to decode, and of no use to a program or a chart.
func EncodeForPackage(obj *Object) (json.RawMessage, error) {
	obj = obj.DeepCopy()
	obj.SetManagedFields(nil)
	return json.Marshal(obj.Object)
}

// ChangesPods reports whether a workload's pod template differs between two states.
func ChangesPods(before, after *Object) bool {
	path, ok := PodTemplatePath(before)
	if !ok || len(path) == 0 || Is(before, KindCronJob) {
		return false
	}
	old, _, _ := unstructured.NestedFieldNoCopy(before.Object, path...)
	current, _, _ := unstructured.NestedFieldNoCopy(after.Object, path...)
	return !reflect.DeepEqual(old, current)
}
