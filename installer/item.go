package installer

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

const (
	// ownerAnnotation holds the key of the instance that an object belongs to.
	ownerAnnotation = "kpkg.dev/owner"
	// digestAnnotation holds the digest of the manifest that was last applied.
	digestAnnotation = "kpkg.dev/manifest"
	// runAnnotation holds, on a Job that a program ran, the transaction that ran it.
	runAnnotation = "kpkg.dev/transaction"

	maxObjects = 20_000
)

// item is an object that an instance wants, and its place on the server.
type item struct {
	kube.Target
	// manifest is the object as the program gave it, with its namespace settled,
	// without kpkg's marks, and with references in place of generated secrets.
	manifest *kube.Object
	encoded  json.RawMessage
}

// decodeObjects reads the objects of an apply effect: JSON, Lists and YAML text.
func decodeObjects(encoded []json.RawMessage) ([]*kube.Object, error) {
	var objects []*kube.Object
	for _, data := range encoded {
		object, err := kube.Decode(data)
		if err == nil {
			objects = append(objects, object)
			continue
		}
		text := string(data)
		if json.Unmarshal(data, &text) != nil && !strings.Contains(text, `"items"`) {
			return nil, err
		}
		documents, err := pkgformat.ReadObjects("the program's YAML", []byte(text))
		if err != nil {
			return nil, err
		}
		for _, document := range documents {
			if object, err = kube.Decode(document.JSON); err != nil {
				return nil, fmt.Errorf("%s:%d: %w", document.File, document.Line, err)
			}
			objects = append(objects, object)
		}
	}
	return objects, nil
}

// decodeGiven is decodeObjects for a program that has already given so many.
func decodeGiven(encoded []json.RawMessage, earlier int) ([]*kube.Object, error) {
	objects, err := decodeObjects(encoded)
	if err != nil {
		return nil, fmt.Errorf("the program gave a bad object: %w", err)
	}
	if earlier+len(objects) > maxObjects {
		return nil, fmt.Errorf("the program gave more than %d objects, the limit for one instance", maxObjects)
	}
	return objects, nil
}

// decodeStored is decodeObjects for objects from a record.
func decodeStored(encoded []json.RawMessage) ([]*kube.Object, error) {
	objects, err := decodeObjects(encoded)
	if err != nil {
		return nil, badRecordError(err)
	}
	return objects, nil
}

func badRecordError(cause error) error { return fmt.Errorf("its record holds a bad object: %w", cause) }

// place finds where each object is served, and normalises it. An object from a
// record may be of an API version that is gone; it then takes the served one.
func (r *run) place(ctx context.Context, objects []*kube.Object, stored bool) ([]item, error) {
	for _, object := range objects {
		if kube.Is(object, kube.KindCRD) && r.key.ClusterScoped() {
			r.in.Cluster.Teach(object)
		}
	}
	items := make([]item, len(objects))
	for i, object := range objects {
		resource, err := r.in.Cluster.Resource(ctx, object.GetAPIVersion(), object.GetKind())
		if errors.Is(err, kube.ErrNotServed) {
			if served, otherErr := r.in.Cluster.ResourceOf(ctx, kube.IDOf(object)); otherErr != nil {
				err = fmt.Errorf("%w\nInstall what provides that kind first", err)
			} else if !stored {
				err = fmt.Errorf("%w, only at %s\nUse a version of the package that is made for this cluster", err, served.APIVersion())
			} else {
				resource, err = served, nil
				object.SetAPIVersion(served.APIVersion())
			}
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", kube.IDOf(object), err)
		}
		target := r.targetOf(resource, object.GetNamespace(), object.GetName())
		if err := cmp.Or(r.confine(target), normalise(object, target.Namespace)); err != nil {
			return nil, err
		}
		encoded, err := json.Marshal(object.Object)
		if err != nil {
			return nil, err
		}
		items[i] = item{target, object, encoded}
	}
	return items, nil
}

func (m *member) targetOf(resource kube.Resource, namespace, name string) kube.Target {
	return kube.Target{Resource: resource, Namespace: resource.ID(cmp.Or(namespace, m.namespace), name).Namespace, Name: name}
}

// placeStored is place for objects from a record.
func (r *run) placeStored(ctx context.Context, encoded []json.RawMessage) ([]item, error) {
	objects, err := decodeStored(encoded)
	if err != nil {
		return nil, err
	}
	return r.place(ctx, objects, true)
}

// normalise drops what only the server may set, and turns stringData into
// data: server-side apply never removes a key that was sent as stringData.
func normalise(object *kube.Object, namespace string) error {
	object.SetNamespace(namespace)
	delete(object.Object, "status")
	for _, field := range []string{"resourceVersion", "uid", "generation", "creationTimestamp", "managedFields", "selfLink"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	for _, field := range []string{"labels", "annotations"} {
		if _, _, err := unstructured.NestedNullCoercingStringMap(object.Object, "metadata", field); err != nil {
			return fmt.Errorf("%s: metadata.%s must map strings to strings; quote numbers and booleans", kube.IDOf(object), field)
		}
	}
	if !kube.Is(object, kube.KindSecret) {
		return nil
	}
	data, _, dataErr := unstructured.NestedNullCoercingStringMap(object.Object, "data")
	text, _, textErr := unstructured.NestedNullCoercingStringMap(object.Object, "stringData")
	if dataErr != nil || textErr != nil {
		return fmt.Errorf("%s: data and stringData must map keys to strings", kube.IDOf(object))
	}
	merged := map[string]any{}
	for key, value := range data {
		if _, err := base64.StdEncoding.DecodeString(value); err != nil {
			return fmt.Errorf("%s: data.%s is not base64; use stringData for plain text", kube.IDOf(object), key)
		}
		merged[key] = value
	}
	for key, value := range text {
		merged[key] = base64.StdEncoding.EncodeToString([]byte(value))
	}
	delete(object.Object, "stringData")
	object.Object["data"] = merged
	return nil
}

// desired returns the object to send: with kpkg's marks and real secrets. It
// shares all but its top level and its metadata with the manifest.
func (r *run) desired(it item) *kube.Object {
	object := &kube.Object{Object: maps.Clone(it.manifest.Object)}
	metadata, _ := object.Object["metadata"].(map[string]any)
	object.Object["metadata"] = maps.Clone(metadata)
	sum := sha256.Sum256(it.encoded)
	object.SetLabels(with(object.GetLabels(), state.InstanceLabel, r.key.Name))
	object.SetAnnotations(with(with(object.GetAnnotations(), ownerAnnotation, r.owner()), digestAnnotation, hex.EncodeToString(sum[:12])))
	if kube.Is(object, kube.KindSecret) {
		object.Object["data"] = r.vault.fillSecret(object)
		r.in.secrets.addSecret(object, false)
	}
	return object
}

func with(values map[string]string, key, value string) map[string]string {
	if values == nil {
		values = map[string]string{}
	}
	values[key] = value
	return values
}

func annotation(object *kube.Object, key string) string {
	value, _, _ := unstructured.NestedString(object.Object, "metadata", "annotations", key)
	return value
}

// inventory is a set of items, in the order in which each was first added.
type inventory struct {
	order []kube.ID
	byID  map[kube.ID]item
}

func (inv *inventory) add(items ...item) {
	if inv.byID == nil {
		inv.byID = map[kube.ID]item{}
	}
	for _, it := range items {
		if !inv.has(it.ID()) {
			inv.order = append(inv.order, it.ID())
		}
		inv.byID[it.ID()] = it
	}
}

func (inv *inventory) has(id kube.ID) bool {
	_, ok := inv.byID[id]
	return ok
}

func (inv *inventory) remove(id kube.ID) {
	delete(inv.byID, id)
	inv.order = slices.DeleteFunc(inv.order, func(other kube.ID) bool { return other == id })
}

func (inv *inventory) items() []item {
	items := make([]item, len(inv.order))
	for i, id := range inv.order {
		items[i] = inv.byID[id]
	}
	return items
}

func (inv *inventory) encoded() []json.RawMessage {
	encoded := make([]json.RawMessage, len(inv.order))
	for i, id := range inv.order {
		encoded[i] = inv.byID[id].encoded
	}
	return encoded
}

func targetsOf(items []item) []kube.Target {
	targets := make([]kube.Target, len(items))
	for i, it := range items {
		targets[i] = it.Target
	}
	return targets
}
