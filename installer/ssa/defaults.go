package ssa

import (
	"context"
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

// staleDefault is a field that the server has filled in, and that is in the way of a change. Nobody owns it, so an apply would leave it.
type staleDefault struct {
	path []string
	// within is the field, or what holds it, that is to be just as the manifest has it.
	within []string
}

func staleDefaults(w Write) (stale []staleDefault) {
	if w.Live == nil || object.IsCustom(w.Resource.Group) {
		return nil
	}
	// The server refuses these strategies beside a rollingUpdate.
	for name, strategy := range map[string]string{"strategy": "Recreate", "updateStrategy": "OnDelete"} {
		rolling := []string{"spec", name, "rollingUpdate"}
		if object.Field[string](w.Desired, "spec", name, "type") == strategy && valueAt(w.Desired, rolling) == nil && valueAt(w.Live, rolling) != nil {
			stale = append(stale, staleDefault{rolling, rolling[:2]})
		}
	}
	// The server copies a pod's serviceAccountName and its older serviceAccount into each other, and so brings back what was dropped.
	template, makesPods := object.PodTemplatePath(w.Desired)
	current, older := slices.Concat(template, []string{"spec", "serviceAccountName"}), slices.Concat(template, []string{"spec", "serviceAccount"})
	if !makesPods || object.Field[string](w.Desired, current...) != "" || object.Field[string](w.Desired, older...) == object.Field[string](w.Live, current...) {
		return stale
	}
	wasDeclared := slices.ContainsFunc(managersOf(w.Live), func(h fieldManager) bool {
		// What a program patches in is not the manifest's to drop.
		declares := Made(h.ManagedFieldsEntry, nil) && !strings.HasSuffix(h.Manager, "/patch")
		return declares && (h.holds(pathOf(current...)) || h.holds(pathOf(older...)))
	})
	if wasDeclared {
		stale = append(stale, staleDefault{current, current}, staleDefault{older, older})
	}
	return stale
}

func valueAt(obj *object.Object, path []string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(obj.Object, path...)
	return value
}

// mayDrop returns a [ConflictError] if someone has set one of the fields on purpose.
func (a *Applier) mayDrop(w Write, stale []staleDefault) error {
	c := newComparison(managersOf(w.Live), a.Scope.Manager())
	var conflicts []Conflict
	for _, field := range stale {
		for _, manager := range c.managersOf(pathOf(field.path...)) {
			if manager != a.Scope.PatchManager() {
				conflicts = append(conflicts, Conflict{pathOf(field.path...).String(), manager})
			}
		}
	}
	return a.allowForce(w, conflicts)
}

// claimStaleDefaults makes them the instance's fields, so that its next apply drops them in the same write as the change.
func (a *Applier) claimStaleDefaults(ctx context.Context, patcher cluster.Patcher, w Write) (_ Write, err error) {
	stale := staleDefaults(w)
	if len(stale) == 0 {
		return w, nil
	}
	if err := a.mayDrop(w, stale); err != nil {
		return w, err
	}
	claimed := fieldpath.NewSet()
	for _, field := range stale {
		claimed.Insert(pathOf(field.path...))
	}
	w.Live, _, err = editManagers(ctx, a.Reader, patcher, w.Target, w.Live, func(live *object.Object) ([]metav1.ManagedFieldsEntry, error) {
		managers := managersOf(live)
		for i, h := range managers {
			managers[i].fields = h.fields.RecursiveDifference(claimed)
			if h.applies(a.Scope.Manager()) {
				managers[i].fields = h.fields.Union(claimed)
			}
		}
		return entriesOf(managers)
	})
	return w, a.Explain(w.Desired, err)
}

// previewWithoutStaleDefaults tries the rest of the change, as no dry run can follow a change of managers.
func (a *Applier) previewWithoutStaleDefaults(ctx context.Context, server cluster.DryRunner, w Write) (*object.Object, error) {
	stale, rest := staleDefaults(w), w
	rest.Desired = w.Desired.DeepCopy()
	if err := errors.Join(a.mayDrop(w, stale), copyFields(rest.Desired, w.Live, stale)); err != nil {
		return nil, err
	}
	predicted, err := a.send(ctx, server, rest)
	if err != nil {
		return nil, err
	}
	if err := copyFields(predicted, w.Desired, stale); err != nil {
		return nil, a.Explain(w.Desired, err)
	}
	return a.tryPrediction(ctx, server, w, predicted)
}

// copyFields makes what holds the stale defaults the same in one object as in another.
func copyFields(to, from *object.Object, stale []staleDefault) (err error) {
	for _, field := range stale {
		if value := valueAt(from, field.within); value != nil {
			err = errors.Join(err, unstructured.SetNestedField(to.Object, value, field.within...))
		} else {
			unstructured.RemoveNestedField(to.Object, field.within...)
		}
	}
	return err
}
