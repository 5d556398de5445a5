package view

import "kpkg.dev/kpkg/installer/object"

// ObjectList is the form in which kubectl prints several objects as JSON.
type ObjectList struct {
	APIVersion string           `json:"apiVersion"`
	Kind       string           `json:"kind"`
	Items      []*object.Object `json:"items"`
}

// NewObjectList returns a list whose items are never null.
func NewObjectList(objects []*object.Object) ObjectList {
	return ObjectList{APIVersion: "v1", Kind: "List", Items: append([]*object.Object{}, objects...)}
}
