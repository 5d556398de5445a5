package ssa

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

// applyWhole is a server-side apply that also takes items with one key, such as a port under two names, as `kubectl apply` does.
//
// The server refuses those in an apply, and takes them in any other write. So a dry run without the repeats
// gives the merged object and its managers. One write then stores the object with its repeats, and another the managers.
func (a *Applier) applyWhole(ctx context.Context, patcher cluster.Patcher, target object.Target, desired *object.Object, options cluster.WriteOptions) (*object.Object, error) {
	result, refusal := patcher.Apply(ctx, target.Resource, desired, options)
	if refusal == nil || !strings.Contains(refusal.Error(), "duplicate entries for key") {
		return result, refusal
	}
	distinct, repeats := withoutRepeats(desired)
	if !repeats {
		return nil, refusal
	}
	live, err := a.Reader.Get(ctx, target.Resource, target.Namespace, target.Name)
	if err != nil {
		return nil, err
	}
	merged, err := cluster.DryRun(patcher).Apply(ctx, target.Resource, distinct, options)
	if err != nil {
		return nil, err
	}
	options.Force = false
	if live == nil {
		result, err = patcher.Create(ctx, target.Resource, desired, options)
	} else {
		whole := object.Content(merged)
		restoreRepeats(whole, desired)
		result, err = Revise(ctx, patcher, target, object.Content(live), whole, options)
	}
	if _, isDryRun := patcher.(cluster.DryRunner); isDryRun || err != nil {
		return result, err
	}
	entries, err := entriesOf(soleManagerOfRepeats(managersOf(merged), options.Manager, desired))
	if err == nil {
		_, err = setManagers(ctx, patcher, target, "", entries)
	}
	return result, err
}

// soleManagerOfRepeats takes from other managers their share in the manifest's items of lists with repeats.
// The server counts each apply as a change of those, so a share would always be a conflict.
func soleManagerOfRepeats(managers []fieldManager, manager string, manifest *object.Object) []fieldManager {
	own := newComparison(managers, manager).own
	var names []string
	for _, list := range keyedLists(manifest) {
		if len(list.distinct()) < len(list.items()) {
			names = append(names, list.name)
		}
	}
	repeated := own.claimed(func(_ metav1.ManagedFieldsEntry, path fieldpath.Path) bool {
		return slices.ContainsFunc(path, func(e fieldpath.PathElement) bool { return e.FieldName != nil && slices.Contains(names, *e.FieldName) })
	})
	for i, h := range managers {
		if !h.applies(manager) {
			managers[i].fields = h.fields.Difference(repeated)
		}
	}
	return slices.DeleteFunc(managers, func(h fieldManager) bool { return h.fields.Empty() })
}

// keyedList is a list of a built-in kind whose items an apply tells apart by key, and whose keys Kubernetes lets repeat.
type keyedList struct {
	holder map[string]any
	name   string
	// keyField is empty for a list of plain values.
	keyField string
}

// keyedLists returns an object's lists in place, under names that are the same for each state of it.
func keyedLists(obj *object.Object) map[string]keyedList {
	lists := map[string]keyedList{}
	add := func(at []string, name, keyField string) {
		if holder, ok := valueAt(obj, at).(map[string]any); ok {
			lists[name] = keyedList{holder, name, keyField}
		}
	}
	add([]string{"metadata"}, "finalizers", "")
	if object.Is(obj, object.KindServiceAccount) {
		add(nil, "secrets", "name")
	}
	if template, ok := object.PodTemplatePath(obj); ok && !object.IsCustom(object.IDOf(obj).Group) {
		add(append(slices.Clone(template), "spec"), "hostAliases", "ip")
		add(append(slices.Clone(template), "spec"), "imagePullSecrets", "name")
		for _, container := range object.ContainersAt(obj, template) {
			lists[fmt.Sprint(container["name"], "/ports")] = keyedList{container, "ports", "containerPort"}
		}
	}
	return lists
}

func (l keyedList) items() []any {
	items, _ := l.holder[l.name].([]any)
	return items
}

func (l keyedList) keyOf(item any) string {
	fields, isMap := item.(map[string]any)
	if !isMap {
		return fmt.Sprint(item)
	}
	protocol, _ := fields["protocol"].(string)
	return fmt.Sprint(fields[l.keyField], "/", strings.TrimPrefix(protocol, "TCP"))
}

// distinct returns the first item of each key.
func (l keyedList) distinct() (kept []any) {
	for _, item := range l.items() {
		if !l.hasKeyOf(kept, item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func (l keyedList) hasKeyOf(items []any, item any) bool {
	return slices.ContainsFunc(items, func(other any) bool { return l.keyOf(other) == l.keyOf(item) })
}

// withoutRepeats returns a copy that has only the first item of each key, and reports whether that leaves any out.
func withoutRepeats(obj *object.Object) (distinct *object.Object, repeats bool) {
	distinct = obj.DeepCopy()
	for _, list := range keyedLists(distinct) {
		if kept := list.distinct(); len(kept) < len(list.items()) {
			list.holder[list.name], repeats = kept, true
		}
	}
	return distinct, repeats
}

// restoreRepeats gives a merged object the manifest's lists that have repeats. Others' items follow the manifest's.
func restoreRepeats(merged, manifest *object.Object) {
	into := keyedLists(merged)
	for place, list := range keyedLists(manifest) {
		target, found := into[place]
		if !found || len(list.distinct()) == len(list.items()) {
			continue
		}
		own, _ := runtime.DeepCopyJSONValue(list.items()).([]any)
		others := slices.DeleteFunc(target.items(), func(item any) bool { return list.hasKeyOf(own, item) })
		target.holder[target.name] = append(own, others...)
	}
}
