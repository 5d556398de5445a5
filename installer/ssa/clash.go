package ssa

import (
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"kpkg.dev/kpkg/installer/object"
)

var subscripts = regexp.MustCompile(`\[[^]]*\]`)

// Clashing claims what stands beside the differences that are nearest to the fields which the server
// refused, such as a port that has replaced another of its name. It is nil if no other manager has any.
func Clashing(live *object.Object, differences []Difference, refusal error, manager string) FieldSelector {
	if len(ImmutableFields(refusal)) > 0 {
		return nil
	}
	var parents []fieldpath.Path
	for _, cause := range causes(refusal) {
		parents = append(parents, nearest(differences, strings.Split(subscripts.ReplaceAllString(cause.Field, ""), "."))...)
	}
	claim := func(entry metav1.ManagedFieldsEntry, path fieldpath.Path) bool {
		return entry.Subresource == "" && slices.ContainsFunc(parents, func(parent fieldpath.Path) bool {
			return len(path) > len(parent) && path[:len(parent)].Equals(parent)
		})
	}
	if !slices.ContainsFunc(managersOf(live), func(h fieldManager) bool { return !h.applies(manager) && !h.claimed(claim).Empty() }) {
		return nil
	}
	return claim
}

// nearest returns the deepest of the differences' parents that lead to a field.
func nearest(differences []Difference, field []string) []fieldpath.Path {
	var parents []fieldpath.Path
	deepest := 1
	for _, d := range differences {
		parent := d.path[:len(d.path)-1]
		var names []string
		for _, element := range parent {
			if element.FieldName != nil {
				names = append(names, *element.FieldName)
			}
		}
		if len(parent) < deepest || len(names) > len(field) || !slices.Equal(names, field[:len(names)]) {
			continue
		}
		if len(parent) > deepest {
			parents, deepest = nil, len(parent)
		}
		parents = append(parents, parent)
	}
	return parents
}
