package yamldoc

import (
	"reflect"
	"sync"

	"go.yaml.in/yaml/v3"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	forkedjson "k8s.io/apimachinery/third_party/forked/golang/json"
)

// kubeType is the Go type of a place in a Kubernetes object. Its zero value is an unknown place.
// It tells where an unquoted 1.10 can only be text, and a quoted "80" only a number. The server would refuse either.
type kubeType struct{ t reflect.Type }

type typeName struct{ apiVersion, kind string }

// knownKinds also has each kind with no apiVersion, which a patch may leave out.
var knownKinds = sync.OnceValue(func() map[typeName]reflect.Type {
	scheme, builder := runtime.NewScheme(), runtime.NewSchemeBuilder(corev1.AddToScheme, appsv1.AddToScheme, batchv1.AddToScheme)
	utilruntime.Must(builder.AddToScheme(scheme))
	kinds := map[typeName]reflect.Type{}
	for gvk, t := range scheme.AllKnownTypes() {
		kinds[typeName{gvk.GroupVersion().String(), gvk.Kind}], kinds[typeName{kind: gvk.Kind}] = t, t
	}
	return kinds
})

// objectType returns the type of a mapping that is an object. Of other kinds, only the metadata is known.
func objectType(n *yaml.Node) kubeType {
	kind := member(n, "kind")
	if kind == nil || member(n, "metadata") == nil {
		return kubeType{}
	}
	name := typeName{kind: kind.Value}
	if apiVersion := member(n, "apiVersion"); apiVersion != nil {
		name.apiVersion = apiVersion.Value
	}
	if t, ok := knownKinds()[name]; ok {
		return kubeType{t}
	}
	return kubeType{reflect.TypeFor[metav1.PartialObjectMetadata]()}
}

func (k kubeType) is(kind reflect.Kind) bool { return k.t != nil && k.t.Kind() == kind }

func (k kubeType) element() kubeType {
	if k.is(reflect.Slice) || k.is(reflect.Map) {
		return pointee(k.t.Elem())
	}
	return kubeType{}
}

func (k kubeType) member(name string) kubeType {
	if !k.is(reflect.Struct) {
		return k.element()
	}
	t, _, _, err := forkedjson.LookupPatchMetadataForStruct(k.t, name)
	if err != nil {
		return kubeType{}
	}
	return pointee(t)
}

func pointee(t reflect.Type) kubeType {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return kubeType{t}
}
