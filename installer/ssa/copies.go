package ssa

import (
	"context"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

// unknownEditor is the API server's name for whoever set the fields of an object that had no managers.
const unknownEditor = "before-first-apply"

// backupEditor stands for whoever had set a field before its object was backed up. That may have been a controller, so it counts as one.
const backupEditor = "before-backup"

func (a *Applier) isRestored(live *object.Object) bool {
	return a.FromBackup != nil && a.FromBackup(live) && a.isCopy(live)
}

// isCopy reports whether one of the instance's objects was written whole by other means than its apply, as from a backup.
// Its managers then don't say which fields are the instance's, so an apply would conflict, and would remove nothing.
func (a *Applier) isCopy(live *object.Object) bool {
	if live == nil || !a.Scope.Owns(live) {
		return false
	}
	applied, updated := false, false
	for _, entry := range live.GetManagedFields() {
		if entry.Manager == a.Scope.Manager() {
			applied = applied || entry.Operation == metav1.ManagedFieldsOperationApply
			updated = updated || entry.Operation == metav1.ManagedFieldsOperationUpdate
		}
	}
	return !applied || updated
}

// reclaim gives a copy the managers that its original had, as far as they can be told.
func (a *Applier) reclaim(ctx context.Context, patcher cluster.Patcher, w Write) (_ Write, err error) {
	if !a.isCopy(w.Live) {
		return w, nil
	}
	live, _, err := editManagers(ctx, a.Reader, patcher, w.Target, w.Live, func(live *object.Object) ([]metav1.ManagedFieldsEntry, error) {
		latest := w
		latest.Live = live
		return a.originalManagers(ctx, cluster.DryRun(patcher), latest)
	})
	w.Live = live
	return w, a.Explain(w.Desired, err)
}

// originalManagers has the server name the fields of the manifest that was last applied. Those are the instance's, unless
// they have other values. What else the copier wrote is nobody's: defaults, and what others had added.
func (a *Applier) originalManagers(ctx context.Context, server cluster.DryRunner, w Write) ([]metav1.ManagedFieldsEntry, error) {
	manager, earlier := a.Scope.Manager(), a.earlier(w)
	if earlier == nil {
		earlier = w.Desired
	}
	distinct, _ := withoutRepeats(earlier)
	applied, err := server.Apply(ctx, w.Resource, distinct, cluster.WriteOptions{Manager: manager, Force: true})
	if apierrors.IsInvalid(err) {
		return nil, nil // the apply will be refused as well, and says why
	}
	if err != nil {
		return nil, err
	}
	own := newComparison(managersOf(applied), manager).own
	if own.fields.Empty() {
		return nil, nil
	}
	others := slices.DeleteFunc(managersOf(w.Live), func(h fieldManager) bool {
		return h.wroteMarks() || h.Manager == manager || h.Manager == unknownEditor
	})
	editor := fieldManager{own.ManagedFieldsEntry, fieldpath.NewSet()}
	editor.Manager, editor.Operation = unknownEditor, metav1.ManagedFieldsOperationUpdate
	if a.isRestored(w.Live) {
		editor.Manager = backupEditor
	}
	known := comparison{others: others}
	for path := range own.fields.Leaves().All() {
		have := follow(w.Live.Object, path)
		if have == nil || lastName(path) == "" || isIdentity(path.String()) || reflect.DeepEqual(have, follow(applied.Object, path)) {
			continue
		}
		edited := fieldpath.NewSet(path.Copy())
		own.fields = own.fields.Difference(edited)
		if len(known.managersOf(path)) == 0 {
			editor.fields = editor.fields.Union(edited)
		}
	}
	return entriesOf(slices.DeleteFunc(append(others, editor, own), func(h fieldManager) bool { return h.fields.Empty() }))
}

// follow returns the part of a JSON value at a path, or nil.
func follow(value any, path fieldpath.Path) any {
	for _, element := range path {
		if element.FieldName != nil {
			fields, _ := value.(map[string]any)
			value = fields[*element.FieldName]
		} else {
			items, _ := value.([]any)
			value = itemAt(items, element)
		}
	}
	return value
}

// previewCopy predicts an apply that follows [Applier.reclaim].
func (a *Applier) previewCopy(ctx context.Context, server cluster.DryRunner, w Write) (*object.Object, error) {
	entries, err := a.originalManagers(ctx, server, w)
	if err != nil {
		return nil, a.Explain(w.Desired, err)
	}
	if entries == nil {
		return a.send(ctx, server, w)
	}
	w.Live = w.Live.DeepCopy()
	w.Live.SetManagedFields(entries)
	var conflicts []Conflict
	for _, edit := range a.Edits(ctx, w) {
		for _, manager := range edit.By {
			if edit.Have != nil && manager != a.Scope.PatchManager() {
				conflicts = append(conflicts, Conflict{edit.Path, manager})
			}
		}
	}
	if err := a.allowForce(w, conflicts); err != nil {
		return nil, err
	}
	if err := a.refuseIgnoredChange(w); err != nil {
		return nil, a.Explain(w.Desired, err)
	}
	return a.previewTakeOver(ctx, server, w, func(entry metav1.ManagedFieldsEntry, _ fieldpath.Path) bool {
		return entry.Manager == a.Scope.Manager()
	})
}
