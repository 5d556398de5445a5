// Package collect has the operations on slices and maps that the standard library lacks.
package collect

import "k8s.io/apimachinery/pkg/util/sets"

// Union appends to values those of more that it lacks, in their order.
func Union[T comparable](values, more []T) []T {
	seen := sets.New(values...)
	for _, value := range more {
		if !seen.Has(value) {
			seen.Insert(value)
			values = append(values, value)
		}
	}
	return values
}

// With sets a key in a map that may be nil, and returns the map.
func With[K comparable, V any](values map[K]V, key K, value V) map[K]V {
	if values == nil {
		values = map[K]V{}
	}
	values[key] = value
	return values
}
