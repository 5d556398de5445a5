package ssa

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"kpkg.dev/kpkg/installer/object"
)

// Difference is a field that a manager has applied, and that someone else has since changed or removed.
type Difference struct {
	Path string
	// Want and Have are JSON values. Have is nil if the field was removed.
	Want, Have any
	// By names the managers that have set it. Kubernetes doesn't note who removes a field.
	By []string

	path fieldpath.Path
}

// Differences compares an object with what a manager last applied, in the fields that this sets.
// A value that is still the manager's own is as the server made it of what was applied, and so is no difference.
func Differences(desired, live *object.Object, manager string) []Difference {
	if contains("", live.Object, desired.Object) {
		return nil
	}
	c := newComparison(managersOf(live), manager)
	for _, name := range slices.Sorted(maps.Keys(desired.Object)) {
		c.compare(fieldOf(nil, name), desired.Object[name], live.Object[name])
	}
	return c.found
}

// Parts splits a difference in a list that is only ever written whole, such as an Ingress's rules, into the fields that differ.
func (d Difference) Parts() []Difference {
	if _, isList := d.Want.([]any); !isList {
		return []Difference{d}
	}
	return d.split()
}

func (d Difference) split() []Difference {
	var parts []Difference
	add := func(step, name string, want, have any) {
		if !contains(name, have, want) {
			parts = append(parts, Difference{Path: d.Path + step, Want: want, Have: have, By: d.By}.split()...)
		}
	}
	wantItems, _ := d.Want.([]any)
	haveItems, _ := d.Have.([]any)
	wantFields, _ := d.Want.(map[string]any)
	if haveFields, isMap := d.Have.(map[string]any); isMap {
		for _, name := range slices.Sorted(maps.Keys(wantFields)) {
			add("."+name, name, wantFields[name], haveFields[name])
		}
	}
	for i := 0; i < len(wantItems) && len(wantItems) == len(haveItems); i++ {
		add(fmt.Sprintf("[%d]", i), "", wantItems[i], haveItems[i])
	}
	if len(parts) == 0 {
		return []Difference{d}
	}
	return parts
}

// contains reports whether have holds all that want sets. Name is that of their field.
func contains(name string, have, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		fields, isMap := have.(map[string]any)
		// The server drops most empty maps, and adds defaults to most others.
		lostEmptyDir := name == "emptyDir" && !isMap
		isSelector := name == "selector" || name == "nodeSelector"
		narrowed := isSelector && len(fields) > len(want)
		if lostEmptyDir || narrowed {
			return false
		}
		for key, value := range want {
			if !contains(key, fields[key], value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := have.([]any)
		return slices.EqualFunc(items, want, func(have, want any) bool { return contains("", have, want) })
	case nil:
		return true
	}
	return have == want
}

type comparison struct {
	own    fieldManager
	others []fieldManager
	found  []Difference
}

func newComparison(managers []fieldManager, manager string) comparison {
	c := comparison{own: fieldManager{fields: fieldpath.NewSet()}}
	for _, h := range managers {
		if h.applies(manager) {
			c.own = h
		} else {
			c.others = append(c.others, h)
		}
	}
	return c
}

func (c *comparison) compare(path fieldpath.Path, want, have any) {
	name := lastName(path)
	if contains(name, have, want) || sameQuantity(path, want, have) {
		return
	}
	parts := fieldpath.NewSet()
	for _, h := range append(slices.Clip(c.others), c.own) {
		parts = parts.Union(h.below(path))
	}
	wantFields, _ := want.(map[string]any)
	haveFields, isMap := have.(map[string]any)
	wantItems, isList := want.([]any)
	haveItems, _ := have.([]any)
	atomic := parts.Empty()
	isLeaf := atomic || have == nil
	comparesByKey := func() bool {
		ownedWhole := atomic && len(c.managersOf(path)) > 0
		granular := isMap && !ownedWhole
		return granular || name == "data" || name == "labels" || name == "annotations"
	}
	switch {
	case isLeaf && c.own.holds(path):
	case len(wantFields) > 0 && comparesByKey():
		for _, name := range slices.Sorted(maps.Keys(wantFields)) {
			c.compare(fieldOf(path, name), wantFields[name], haveFields[name])
		}
	case isList && !atomic:
		c.compareItems(path, elementsOf(parts), wantItems, haveItems)
	case have == nil && len(wantFields) == 0 && c.own.fields.Empty() && reflect.ValueOf(want).IsZero():
		// With no fields of its own left, a zero that the server has dropped can't be told from one that was removed.
	default:
		c.found = append(c.found, Difference{Path: path.String(), Want: want, Have: have, By: c.managersOf(path), path: path})
	}
}

// compareItems compares a list whose items are known by their keys or their values.
func (c *comparison) compareItems(path fieldpath.Path, elements []fieldpath.PathElement, want, have []any) {
	var intruders []string
	for _, element := range elements {
		if !slices.ContainsFunc(want, func(item any) bool { return names(element, item) }) {
			intruders = append(intruders, c.managersOf(append(slices.Clip(path), element))...)
		}
	}
	for _, item := range want {
		element := elementFor(item, elements)
		itemPath := append(slices.Clip(path), element)
		hasKey := func(item any) bool { return names(element, item) }
		i := slices.IndexFunc(have, hasKey)
		// Managers can't tell the items of one key apart.
		isRepeated := slices.ContainsFunc(want[slices.IndexFunc(want, hasKey)+1:], hasKey)
		switch {
		case isRepeated && slices.ContainsFunc(have, func(other any) bool { return contains("", other, item) }):
		case i >= 0 && !isRepeated:
			c.compare(itemPath, item, have[i])
		case isRepeated || !c.own.holds(itemPath):
			slices.Sort(intruders)
			intruders = slices.Compact(intruders)
			c.found = append(c.found, Difference{Path: itemPath.String(), Want: item, By: intruders, path: itemPath})
		}
	}
}

func (c *comparison) managersOf(path fieldpath.Path) []string {
	var managers []string
	for _, h := range c.others {
		if h.holds(path) && !slices.Contains(managers, h.Manager) {
			managers = append(managers, h.Manager)
		}
	}
	return managers
}

func sameQuantity(path fieldpath.Path, want, have any) bool {
	if !slices.ContainsFunc(path, func(e fieldpath.PathElement) bool { return e.FieldName != nil && *e.FieldName == "resources" }) {
		return false
	}
	return equalQuantities(want, have)
}

func equalQuantities(first, second any) bool {
	a, errA := resource.ParseQuantity(fmt.Sprint(first))
	b, errB := resource.ParseQuantity(fmt.Sprint(second))
	return errA == nil && errB == nil && a.Equal(b)
}

func fieldOf(path fieldpath.Path, name string) fieldpath.Path {
	return append(slices.Clip(path), fieldpath.PathElement{FieldName: &name})
}

func pathOf(names ...string) (path fieldpath.Path) {
	for _, name := range names {
		path = fieldOf(path, name)
	}
	return path
}

// lastName is empty for a list's item.
func lastName(path fieldpath.Path) string {
	if last := path[len(path)-1]; last.FieldName != nil {
		return *last.FieldName
	}
	return ""
}

func elementsOf(fields *fieldpath.Set) []fieldpath.PathElement {
	return slices.AppendSeq(slices.Collect(fields.Members.All()), fields.Children.All())
}

// names reports whether a path element stands for an item of a list.
func names(element fieldpath.PathElement, item any) bool {
	if element.Key == nil {
		return element.Value != nil && value.Equals(*element.Value, value.NewValueInterface(item))
	}
	fields, _ := item.(map[string]any)
	return !slices.ContainsFunc(*element.Key, func(key value.Field) bool {
		have, set := fields[key.Name]
		if !set && key.Name == "protocol" {
			have, set = "TCP", true
		}
		return set && !value.Equals(key.Value, value.NewValueInterface(have))
	})
}

// elementFor finds an item's path element, or makes one after the pattern of the others.
func elementFor(item any, elements []fieldpath.PathElement) fieldpath.PathElement {
	if i := slices.IndexFunc(elements, func(e fieldpath.PathElement) bool { return names(e, item) }); i >= 0 {
		return elements[i]
	}
	fields, isMap := item.(map[string]any)
	if !isMap || elements[0].Key == nil {
		return fieldpath.ValueElement(value.NewValueInterface(item))
	}
	var keys value.FieldList
	for _, key := range *elements[0].Key {
		if field, set := fields[key.Name]; set {
			keys = append(keys, value.Field{Name: key.Name, Value: value.NewValueInterface(field)})
		}
	}
	return fieldpath.PathElement{Key: &keys}
}
