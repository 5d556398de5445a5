package object

import (
	"encoding/json"
	"fmt"
	"strings"
)

// Item is an object that an instance wants, and its place on the server.
type Item struct {
	Target
	// Manifest is the object as the program gave it, with its namespace settled,
	// without kpkg's marks, and with references in place of generated secrets.
	Manifest *Object
	Encoded  json.RawMessage
	// HasRun says that an earlier change had the same input, so that a Job which is gone is not made again.
	HasRun bool
}

// TargetsOf returns the items' places.
func TargetsOf(items []Item) []Target {
	targets := make([]Target, len(items))
	for i, it := range items {
		targets[i] = it.Target
	}
	return targets
}

// DescribeIDs names up to three objects, and counts more.
func DescribeIDs(ids []ID) string {
	if len(ids) > 3 {
		return fmt.Sprintf("%d objects", len(ids))
	}
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = id.String()
	}
	return strings.Join(names, ", ")
}

// Live is an object as it was read, and its place.
type Live struct {
	Target
	Object *Object
}

// IDsOf returns the identities of items, targets or live objects.
func IDsOf[T interface{ ID() ID }](values []T) []ID {
	ids := make([]ID, len(values))
	for i, value := range values {
		ids[i] = value.ID()
	}
	return ids
}
