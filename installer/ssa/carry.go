package ssa

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"kpkg.dev/kpkg/installer/object"
)

// editorsOf returns the managers that have edited an instance's object, and the fields that the instance holds itself.
func editorsOf(obj *object.Object, scope object.Scope) (editors []fieldManager, own *fieldpath.Set) {
	own = fieldpath.NewSet()
	for _, h := range managersOf(obj) {
		switch {
		case h.Manager == scope.Manager(), h.Manager == scope.PatchManager():
			own = own.Union(h.fields)
		case h.Subresource != "status":
			editors = append(editors, h)
		}
	}
	return editors, own
}

// IsEdited reports whether anyone but the instance has set a field of an object, its status aside.
func IsEdited(obj *object.Object, scope object.Scope) bool {
	editors, _ := editorsOf(obj, scope)
	return len(editors) > 0
}

// HasEditedData reports whether anyone but the instance has set a key of an object's data to a value of their own.
func HasEditedData(obj *object.Object, scope object.Scope) bool {
	editors, own := editorsOf(obj, scope)
	return slices.ContainsFunc(editors, func(editor fieldManager) bool {
		return !editor.fields.Difference(own).WithPrefix(fieldpath.PathElement{FieldName: new("data")}).Empty()
	})
}

// WithEdits returns one state of an instance's object with the fields that others have set in another, and with those others as their managers.
func WithEdits(base, edited *object.Object, scope object.Scope) (*object.Object, error) {
	editors, own := editorsOf(edited, scope)
	theirs := fieldpath.NewSet()
	for _, editor := range editors {
		theirs = theirs.Union(editor.fields)
	}
	// What the instance has set to the same value is no edit.
	theirs = theirs.Difference(own)
	if theirs.Empty() {
		return base, nil
	}
	fields, _ := carry(base.DeepCopy().Object, edited.Object, theirs, own).(map[string]any)
	result := &object.Object{Object: fields}
	entries, err := entriesOf(handOver(managersOf(base), editors, theirs))
	result.SetManagedFields(entries)
	return result, err
}

// carry returns a JSON value with the parts of edited that theirs names. An edit goes if base lacks what it was made in, such as a container.
func carry(base, edited any, theirs, own *fieldpath.Set) any {
	if theirs.Empty() && own.Empty() {
		return edited
	}
	switch edited := edited.(type) {
	case map[string]any:
		return carryFields(base, edited, theirs, own)
	case []any:
		return carryItems(base, edited, theirs, own)
	}
	return base
}

func carryFields(base any, edited map[string]any, theirs, own *fieldpath.Set) any {
	baseFields, _ := base.(map[string]any)
	merged := map[string]any{}
	maps.Copy(merged, baseFields)
	for name, field := range edited {
		element := fieldpath.FieldNameElement(name)
		theirPart, ownPart := theirs.WithPrefix(element), own.WithPrefix(element)
		isEdited := theirs.Members.Has(element) || !theirPart.Empty()
		standsAlone := ownPart.Empty() || name == "labels" || name == "annotations"
		if !isEdited || (merged[name] == nil && !standsAlone) {
			continue
		}
		if value := carry(merged[name], field, theirPart, ownPart); value != nil {
			merged[name] = value
		}
	}
	if len(merged) == 0 {
		return base
	}
	return merged
}

func carryItems(base any, edited []any, theirs, own *fieldpath.Set) any {
	baseItems, _ := base.([]any)
	merged, elements := slices.Clone(baseItems), elementsOf(theirs)
	for _, item := range edited {
		i := slices.IndexFunc(elements, func(element fieldpath.PathElement) bool { return names(element, item) })
		if i < 0 {
			continue
		}
		element := elements[i]
		at := slices.IndexFunc(merged, func(item any) bool { return names(element, item) })
		if at >= 0 {
			merged[at] = carry(merged[at], item, theirs.WithPrefix(element), own.WithPrefix(element))
		} else if theirs.Members.Has(element) {
			merged = append(merged, item)
		}
	}
	if len(merged) == 0 {
		return base
	}
	return merged
}

// handOver takes fields from the managers that had them, and gives them to their editors.
func handOver(managers, editors []fieldManager, fields *fieldpath.Set) []fieldManager {
	for i := range managers {
		managers[i].fields = managers[i].fields.Difference(fields)
	}
	for _, editor := range editors {
		editor.fields = editor.fields.Intersection(fields)
		i := slices.IndexFunc(managers, func(h fieldManager) bool { return sameEntry(h.ManagedFieldsEntry, editor.ManagedFieldsEntry) })
		if i < 0 {
			managers = append(managers, editor)
		} else {
			managers[i].fields = managers[i].fields.Union(editor.fields)
		}
	}
	return slices.DeleteFunc(managers, func(h fieldManager) bool { return h.fields.Empty() })
}

func sameEntry(a, b metav1.ManagedFieldsEntry) bool {
	return a.Manager == b.Manager && a.Operation == b.Operation && a.Subresource == b.Subresource
}
