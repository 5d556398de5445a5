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

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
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
	object.Target
	// manifest is the object as the program gave it, with its namespace settled,
	// without kpkg's marks, and with references in place of generated secrets.
	manifest *object.Object
	encoded  json.RawMessage
}

// decodeObjects reads the objects of an apply effect: JSON, Lists and YAML text.
func decodeObjects(encoded []json.RawMessage) ([]*object.Object, error) {
	var objects []*object.Object
	for _, data := range encoded {
		obj, err := object.Decode(data)
		if err == nil {
			objects = append(objects, obj)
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
			if obj, err = object.Decode(document.JSON); err != nil {
				return nil, fmt.Errorf("%s:%d: %w", document.File, document.Line, err)
			}
			objects = append(objects, obj)
		}
	}
	return objects, nil
}

// decodeGiven is decodeObjects for a program that has already given so many.
func decodeGiven(encoded []json.RawMessage, earlier int) ([]*object.Object, error) {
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
func decodeStored(encoded []json.RawMessage) ([]*object.Object, error) {
	objects, err := decodeObjects(encoded)
	if err != nil {
		return nil, badRecordError(err)
	}
	return objects, nil
}

func badRecordError(cause error) error { return fmt.Errorf("its record holds a bad object: %w", cause) }

// place finds where each object is served, and normalises it. An object from a
// record may be of an API version that is gone; it then takes the served one.
func (r *run) place(ctx context.Context, objects []*object.Object, stored bool) ([]item, error) {
	for _, obj := range objects {
		if object.Is(obj, object.KindCRD) && r.key.ClusterScoped() {
			r.in.Cluster.Teach(obj)
		}
	}
	items := make([]item, len(objects))
	for i, obj := range objects {
		resource, err := r.in.Cluster.Resource(ctx, obj.GetAPIVersion(), obj.GetKind())
		if errors.Is(err, cluster.ErrNotServed) {
			if served, otherErr := r.in.Cluster.ResourceOf(ctx, object.IDOf(obj)); otherErr != nil {
				err = fmt.Errorf("%w\nInstall what provides that kind first", err)
			} else if !stored {
				err = fmt.Errorf("%w, only at %s\nUse a version of the package that is made for this cluster", err, served.APIVersion())
			} else {
				resource, err = served, nil
				obj.SetAPIVersion(served.APIVersion())
			}
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", object.IDOf(obj), err)
		}
		target := r.targetOf(resource, obj.GetNamespace(), obj.GetName())
		if err := cmp.Or(r.confine(target), normalise(obj, target.Namespace)); err != nil {
			return nil, err
		}
		encoded, err := json.Marshal(obj.Object)
		if err != nil {
			return nil, err
		}
		items[i] = item{target, obj, encoded}
	}
	return items, nil
}

func (m *member) targetOf(resource object.Resource, namespace, name string) object.Target {
	return object.Target{Resource: resource, Namespace: resource.ID(cmp.Or(namespace, m.namespace), name).Namespace, Name: name}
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
func normalise(obj *object.Object, namespace string) error {
	obj.SetNamespace(namespace)
	delete(obj.Object, "status")
	for _, field := range []string{"resourceVersion", "uid", "generation", "creationTimestamp", "managedFields", "selfLink"} {
		unstructured.RemoveNestedField(obj.Object, "metadata", field)
	}
	for _, field := range []string{"labels", "annotations"} {
		if _, _, err := unstructured.NestedNullCoercingStringMap(obj.Object, "metadata", field); err != nil {
			return fmt.Errorf("%s: metadata.%s must map strings to strings; quote numbers and booleans", object.IDOf(obj), field)
		}
	}
	if !object.Is(obj, object.KindSecret) {
		return nil
	}
	data, _, dataErr := unstructured.NestedNullCoercingStringMap(obj.Object, "data")
	text, _, textErr := unstructured.NestedNullCoercingStringMap(obj.Object, "stringData")
	if dataErr != nil || textErr != nil {
		return fmt.Errorf("%s: data and stringData must map keys to strings", object.IDOf(obj))
	}
	merged := map[string]any{}
	for key, value := range data {
		if _, err := base64.StdEncoding.DecodeString(value); err != nil {
			return fmt.Errorf("%s: data.%s is not base64; use stringData for plain text", object.IDOf(obj), key)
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

// desired returns the object to send: with kpkg's marks and real secrets. It
// shares all but its top level and its metadata with the manifest.
func (r *run) desired(it item) *object.Object {
	obj := &object.Object{Object: maps.Clone(it.manifest.Object)}
	metadata, _ := obj.Object["metadata"].(map[string]any)
	obj.Object["metadata"] = maps.Clone(metadata)
	sum := sha256.Sum256(it.encoded)
	obj.SetLabels(with(obj.GetLabels(), state.InstanceLabel, r.key.Name))
	obj.SetAnnotations(with(with(obj.GetAnnotations(), ownerAnnotation, r.owner()), digestAnnotation, hex.EncodeToString(sum[:12])))
	if object.Is(obj, object.KindSecret) {
		obj.Object["data"] = r.vault.fillSecret(obj)
		r.in.secrets.addSecret(obj, false)
	}
	return obj
}

func with(values map[string]string, key, value string) map[string]string {
	if values == nil {
		values = map[string]string{}
	}
	values[key] = value
	return values
}

func annotation(obj *object.Object, key string) string {
	value, _, _ := unstructured.NestedString(obj.Object, "metadata", "annotations", key)
	return value
}

// inventory is a set of items, in the order in which each was first added.
type inventory struct {
	order []object.ID
	byID  map[object.ID]item
}

func (inv *inventory) add(items ...item) {
	if inv.byID == nil {
		inv.byID = map[object.ID]item{}
	}
	for _, it := range items {
		if !inv.has(it.ID()) {
			inv.order = append(inv.order, it.ID())
		}
		inv.byID[it.ID()] = it
	}
}

func (inv *inventory) has(id object.ID) bool {
	_, ok := inv.byID[id]
	return ok
}

func (inv *inventory) remove(id object.ID) {
	delete(inv.byID, id)
	inv.order = slices.DeleteFunc(inv.order, func(other object.ID) bool { return other == id })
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

func targetsOf(items []item) []object.Target {
	targets := make([]object.Target, len(items))
	for i, it := range items {
		targets[i] = it.Target
	}
	return targets
}
