// Package ssa decides what to do with one object, and does it by server-side apply. Plans and real runs share it.
package ssa

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"kpkg.dev/kpkg/installer/object"
)

// makers are the field managers of the tools that write whole objects, as opposed to editing them.
var makers = []string{
	"helm", "kubectl", "kubectl-client-side-apply", "kubectl-last-applied", "kubectl-create", "kubectl-replace",
	"kubectl-expose", "kubectl-run", "kubectl-autoscale", "before-first-apply",
	"helm-controller", "kustomize-controller", "argocd-controller",
}

// FieldSelector selects fields, by their manager and their path.
type FieldSelector func(entry metav1.ManagedFieldsEntry, path fieldpath.Path) bool

// Made claims the fields of the tool that made an object. That may be an instance which kpkg has forgotten.
func Made(entry metav1.ManagedFieldsEntry, _ fieldpath.Path) bool {
	isMaker := slices.Contains(makers, entry.Manager) || strings.HasPrefix(entry.Manager, "kpkg/")
	return isMaker && entry.Subresource == ""
}

// madeOrShared also claims the fields that the manager applies and that someone had set
// to the same value, as with `kubectl set env`. They would outlast a version that drops them.
func madeOrShared(live *object.Object, manager string) FieldSelector {
	own := fieldpath.NewSet()
	for _, h := range managersOf(live) {
		if h.applies(manager) {
			own = h.fields
		}
	}
	return func(entry metav1.ManagedFieldsEntry, path fieldpath.Path) bool {
		shared := entry.Subresource == "" && entry.Operation == metav1.ManagedFieldsOperationUpdate && own.Has(path)
		return shared || Made(entry, path)
	}
}

// fieldManager is a manager and its fields.
type fieldManager struct {
	metav1.ManagedFieldsEntry
	fields *fieldpath.Set
}

func managersOf(obj *object.Object) []fieldManager {
	var holders []fieldManager
	for _, entry := range obj.GetManagedFields() {
		h := fieldManager{entry, fieldpath.NewSet()}
		if entry.FieldsV1 != nil {
			_ = h.fields.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) // the server has checked it
		}
		holders = append(holders, h)
	}
	return holders
}

func (h fieldManager) applies(manager string) bool {
	return h.Manager == manager && h.Operation == metav1.ManagedFieldsOperationApply && h.Subresource == ""
}

func (h fieldManager) below(path fieldpath.Path) *fieldpath.Set {
	fields := h.fields
	for _, element := range path {
		fields = fields.WithPrefix(element)
	}
	return fields
}

// holds reports whether it manages a path, or anything below it.
func (h fieldManager) holds(path fieldpath.Path) bool {
	return h.fields.Has(path) || !h.below(path).Empty()
}

func (h fieldManager) claimed(claim FieldSelector) *fieldpath.Set {
	claimed := fieldpath.NewSet()
	for path := range h.fields.All() {
		if claim(h.ManagedFieldsEntry, path) {
			claimed.Insert(path.Copy())
		}
	}
	return claimed
}

// inherit returns nil if the claim selects nothing.
func inherit(live *object.Object, manager string, claim FieldSelector) ([]metav1.ManagedFieldsEntry, error) {
	heir := fieldManager{metav1.ManagedFieldsEntry{
		Manager: manager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: live.GetAPIVersion(), FieldsType: "FieldsV1", Time: new(metav1.Now()),
	}, fieldpath.NewSet()}
	var holders []fieldManager
	inherits := false
	for _, h := range managersOf(live) {
		taken := h.fields
		if !h.applies(manager) {
			taken = h.claimed(claim)
			inherits = inherits || !taken.Empty()
		}
		heir.fields, h.fields = heir.fields.Union(taken), h.fields.Difference(taken)
		if !h.fields.Empty() {
			holders = append(holders, h)
		}
	}
	if !inherits {
		return nil, nil
	}
	return entriesOf(append(holders, heir))
}

func entriesOf(managers []fieldManager) ([]metav1.ManagedFieldsEntry, error) {
	var entries []metav1.ManagedFieldsEntry
	for _, h := range managers {
		encoded, err := h.fields.ToJSON()
		if err != nil {
			return nil, err
		}
		h.FieldsV1 = metav1.NewFieldsV1(string(encoded))
		entries = append(entries, h.ManagedFieldsEntry)
	}
	return entries, nil
}

// Remade predicts, but for the server's defaults, what taking over the claimed fields and applying would leave.
func Remade(live, desired *object.Object, claim FieldSelector) (*object.Object, error) {
	made, edited := fieldManager{fields: fieldpath.NewSet()}, fieldManager{fields: fieldpath.NewSet()}
	for _, h := range managersOf(live) {
		claimed := h.claimed(claim)
		made.fields, edited.fields = made.fields.Union(claimed), edited.fields.Union(h.fields.Difference(claimed))
	}
	var shed func(path fieldpath.Path, value any) (rest any, left bool)
	shed = func(path fieldpath.Path, value any) (any, bool) {
		isItem := len(path) > 0 && path[len(path)-1].FieldName == nil
		isLeaf := isItem || made.below(path).Empty()
		switch {
		case len(path) > 0 && !made.holds(path):
			return value, true
		case len(path) > 0 && !edited.holds(path) && isLeaf:
			return nil, false
		}
		switch value := value.(type) {
		case map[string]any:
			rest := map[string]any{}
			for name, field := range value {
				if field, left := shed(fieldOf(path, name), field); left {
					rest[name] = field
				}
			}
			if isItem && path[len(path)-1].Key != nil {
				for _, key := range *path[len(path)-1].Key {
					rest[key.Name] = key.Value.Unstructured()
				}
			}
			return rest, len(rest) > 0
		case []any:
			var rest []any
			elements := elementsOf(made.below(path))
			for _, item := range value {
				left := true
				if i := slices.IndexFunc(elements, func(e fieldpath.PathElement) bool { return names(e, item) }); i >= 0 {
					item, left = shed(append(slices.Clip(path), elements[i]), item)
				}
				if left {
					rest = append(rest, item)
				}
			}
			return rest, len(rest) > 0
		}
		return value, true
	}
	rest, _ := shed(nil, live.Object)
	base, baseErr := json.Marshal(rest)
	patch, err := json.Marshal(desired.Object)
	err = cmp.Or(baseErr, err)
	if err != nil {
		return nil, err
	}
	merged, err := object.StrategicMerge(desired.GroupVersionKind(), base, patch)
	if err != nil {
		return nil, err
	}
	return object.Decode(merged)
}
