package ssa

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"kpkg.dev/kpkg/installer/object"
)

// Left is a field of a manifest that an apply leaves as it is in the cluster.
type Left struct {
	Path string
	// By names the managers that have set it, if any.
	By []string
	// Withheld says that the manifest's value is new, so that a change is not made.
	Withheld bool
}

// LeaveAlone returns the desired object less what is others' to look after, and those fields.
//
// A field that a controller has set is the controller's until the package changes its own value for it. Whatever the package
// says, so are an injected CA, an aggregated role's rules, an autoscaler's replicas, and the fields that an annotation names.
func (a *Applier) LeaveAlone(ctx context.Context, w Write) (*object.Object, []Left) {
	if w.Live == nil {
		return w.Desired, nil
	}
	managers := managersOf(w.Live)
	l := leaver{
		all: fieldManager{fields: fieldpath.NewSet()}, comparison: newComparison(managers, a.Scope.Manager()),
		id: object.IDOf(w.Desired), aggregates: object.Aggregates(w.Desired), autoscaled: func() bool { return a.Autoscaled(ctx, w) },
	}
	for _, h := range managers {
		l.all.fields = l.all.fields.Union(h.fields)
	}
	for _, obj := range []*object.Object{w.Desired, w.Live} {
		patterns, _ := object.IgnoredFields(obj) // a manifest's bad one has been refused
		l.patterns = append(l.patterns, patterns...)
	}
	root := field{spellings: []string{""}, want: w.Desired.Object, have: w.Live.Object}
	earlier := a.earlier(w)
	if earlier != nil {
		root.before = earlier.Object
	}
	l.adopting = earlier == nil
	// With no earlier manifest, a later writer is known only by there being a maker.
	hasMaker := slices.ContainsFunc(managers, func(h fieldManager) bool { return Made(h.ManagedFieldsEntry, nil) })
	if !a.Policy.OverruleControllers && (earlier != nil || hasMaker) {
		l.programs, l.restored = programsOf(managers), a.isRestored(w.Live)
	}
	return &object.Object{Object: l.fields(root, w.Desired.Object)}, l.left
}

// earlier returns what the instance last applied of a live object, or nil if that isn't known.
func (a *Applier) earlier(w Write) *object.Object {
	switch {
	case w.Live == nil:
		return nil
	case object.Annotation(w.Live, object.DigestAnnotation) == object.Annotation(w.Desired, object.DigestAnnotation):
		return w.Desired
	case a.Earlier == nil:
		return nil
	}
	return a.Earlier(w.Live)
}

type leaver struct {
	comparison
	// all has the fields of every manager, which shows the keys of lists.
	all                  fieldManager
	id                   object.ID
	programs             []fieldManager
	patterns             object.FieldPatterns
	aggregates, adopting bool
	// restored says that the managers are the backup tool's, and tell nothing of who had set what.
	restored   bool
	autoscaled func() bool
	left       []Left
}

// field is one place in the manifest, the live object and the earlier manifest.
type field struct {
	path fieldpath.Path
	// spellings holds the path with each list item by its key, and by its index.
	spellings          []string
	want, have, before any
	// named says that a pattern matches it, or what holds it.
	named bool
}

func (l *leaver) child(parent field, element fieldpath.PathElement, spellings ...string) field {
	f := field{path: append(slices.Clip(parent.path), element), named: parent.named}
	for _, start := range parent.spellings {
		for _, end := range spellings {
			f.spellings = append(f.spellings, start+end)
		}
	}
	f.named = f.named || slices.ContainsFunc(f.spellings, l.patterns.Match)
	return f
}

// value returns what to send for a field, if anything.
func (l *leaver) value(f field) (value any, send bool) {
	if reflect.DeepEqual(f.want, f.have) {
		return f.want, true
	}
	if l.isLeft(f) {
		by := l.managersOf(f.path)
		if !contains("", f.have, f.want) {
			isNew := !isPlaceholder(f.want) && !reflect.DeepEqual(f.want, f.before)
			l.left = append(l.left, Left{Path: f.path.String(), By: by, Withheld: isNew})
		}
		// Leaving it out would delete a field that only the instance has, or that is part of something written whole.
		onlyOwn := !l.own.below(f.path).Empty() || (l.own.holds(f.path) && len(by) == 0)
		isPart := l.all.below(f.path[:len(f.path)-1]).Empty()
		return f.have, f.have != nil && (onlyOwn || isPart)
	}
	switch want := f.want.(type) {
	case map[string]any:
		return l.fields(f, want), true
	case []any:
		return l.items(f, want), true
	}
	return f.want, true
}

func (l *leaver) fields(parent field, want map[string]any) map[string]any {
	have, _ := parent.have.(map[string]any)
	before, _ := parent.before.(map[string]any)
	sent := make(map[string]any, len(want))
	for _, name := range slices.Sorted(maps.Keys(want)) {
		f := l.child(parent, fieldpath.FieldNameElement(name), "."+name)
		f.want, f.have, f.before = want[name], have[name], before[name]
		if value, send := l.value(f); send {
			sent[name] = value
		}
	}
	return sent
}

func (l *leaver) items(parent field, want []any) []any {
	have, _ := parent.have.([]any)
	before, _ := parent.before.([]any)
	elements := elementsOf(l.all.below(parent.path))
	sent := make([]any, 0, len(want))
	for i, item := range want {
		element, spellings := fieldpath.IndexElement(i), []string{fmt.Sprintf("[%d]", i)}
		if len(elements) > 0 {
			element = elementFor(item, elements)
			spellings = append(spellings, element.String())
		}
		f := l.child(parent, element, spellings...)
		f.want, f.have, f.before = item, itemAt(have, element), itemAt(before, element)
		if value, send := l.value(f); send {
			sent = append(sent, value)
		}
	}
	return sent
}

func itemAt(items []any, element fieldpath.PathElement) any {
	for i, item := range items {
		if element.Index != nil && *element.Index == i {
			return item
		}
		if element.Index == nil && names(element, item) {
			return item
		}
	}
	return nil
}

func (l *leaver) isLeft(f field) bool {
	path, name := f.path.String(), lastName(f.path)
	isWhole := l.all.below(f.path).Empty()
	_, isList := f.want.([]any)
	switch {
	case isIdentity(path):
		return false
	case f.named:
		return isWhole || isList || f.have == nil
	case path == ".rules" && l.aggregates:
		return true
	case f.have == nil || name == "" || !isWhole:
		return false
	case name == "caBundle" && isPlaceholder(f.want):
		return !l.own.holds(f.path) || len(l.managersOf(f.path)) > 0
	case path == replicasField && !l.own.holds(f.path) && l.autoscaled():
		// Kubernetes notes no manager for a scale to zero.
		return true
	}
	controlled := slices.ContainsFunc(l.programs, func(h fieldManager) bool {
		autoscalerIsGone := path == replicasField && h.Manager == controllerManager
		fills := isPlaceholder(f.want)
		return h.fields.Has(f.path) && !autoscalerIsGone && (fills || controls(h.Manager, l.id, path))
	})
	// One who has edited it since the restore has taken the field from the tool.
	editedSince := slices.ContainsFunc(l.others, func(h fieldManager) bool { return h.fields.Has(f.path) && !h.wroteMarks() })
	controlled = controlled || (l.restored && !editedSince)
	return controlled && (l.adopting || reflect.DeepEqual(f.want, f.before))
}

// isIdentity reports whether a field names the object, or is or holds kpkg's marks.
func isIdentity(path string) bool {
	holdsMarks := slices.Contains([]string{".metadata", ".metadata.labels", ".metadata.annotations"}, path)
	isMark := strings.HasPrefix(path, ".metadata.labels.kpkg.dev/") || strings.HasPrefix(path, ".metadata.annotations.kpkg.dev/")
	return holdsMarks || isMark || path == ".apiVersion"
}

// isPlaceholder reports whether a value only stands in for one that comes later. "Cg==" is a newline, in base64.
func isPlaceholder(value any) bool {
	switch value := value.(type) {
	case string:
		return strings.TrimSpace(value) == "" || value == "Cg=="
	case []any:
		return len(value) == 0
	case map[string]any:
		return len(value) == 0
	}
	return value == nil
}
