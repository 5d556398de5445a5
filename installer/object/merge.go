package object

import (
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	jsonpatch "github.com/evanphx/json-patch/v5"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"kpkg.dev/kpkg/hooks/protocol"
)

// mergeKeyed holds the kinds that have lists which merge by key.
var mergeKeyed = sync.OnceValue(func() *runtime.Scheme {
	scheme, builder := runtime.NewScheme(), runtime.NewSchemeBuilder(corev1.AddToScheme, appsv1.AddToScheme, batchv1.AddToScheme, admissionv1.AddToScheme)
	utilruntime.Must(builder.AddToScheme(scheme))
	return scheme
})

// StrategicMerge applies a strategic merge patch locally. For a kind whose merge
// keys it doesn't know, lists are replaced whole, as Kustomize does.
func StrategicMerge(gvk schema.GroupVersionKind, obj, patch []byte) (merged []byte, err error) {
	typed, err := mergeKeyed().New(gvk)
	if err != nil {
		return jsonpatch.MergePatch(obj, patch)
	}
	// The library compares keys with ==, which panics for a map or a list.
	defer func() {
		if reason := recover(); reason != nil {
			merged, err = nil, fmt.Errorf("it can't be merged; check that each item's name or other key is a single value (%v)", reason)
		}
	}()
	return strategicpatch.StrategicMergePatch(obj, patch, typed)
}

// MaxCopiedBytes bounds what a JSON patch copies, as the API server does: each copy can double the object.
const MaxCopiedBytes = 3 << 20

// JSONPatch applies a JSON patch locally.
func JSONPatch(obj, patch []byte) ([]byte, error) {
	operations, err := jsonpatch.DecodePatch(patch)
	if err != nil {
		return nil, err
	}
	options := jsonpatch.NewApplyOptions()
	options.AccumulatedCopySizeLimit = MaxCopiedBytes
	return operations.ApplyWithOptions(obj, options)
}

// PatchTypes maps the protocol's patch types to the API's.
var PatchTypes = map[protocol.PatchType]types.PatchType{
	protocol.PatchMerge: types.MergePatchType, protocol.PatchStrategic: types.StrategicMergePatchType, protocol.PatchJSON: types.JSONPatchType,
}

// PatchLocally patches an object that the server doesn't have yet.
func PatchLocally(obj *Object, call protocol.Patch) (*Object, error) {
	encoded, err := json.Marshal(obj.Object)
	if err != nil {
		return nil, err
	}
	switch call.Type {
	case protocol.PatchJSON:
		encoded, err = JSONPatch(encoded, call.Patch)
	case protocol.PatchStrategic:
		encoded, err = StrategicMerge(obj.GroupVersionKind(), encoded, call.Patch)
	default:
		encoded, err = jsonpatch.MergePatch(encoded, call.Patch)
	}
	if err != nil {
		return nil, err
	}
	return Decode(encoded)
}

// MergePatchBetween returns the JSON merge patch that turns one state of an object into another.
func MergePatchBetween(before, after *Object) ([]byte, error) {
	from, fromErr := json.Marshal(before.Object)
	to, toErr := json.Marshal(after.Object)
	if err := errors.Join(fromErr, toErr); err != nil {
		return nil, err
	}
	return jsonpatch.CreateMergePatch(from, to)
}
