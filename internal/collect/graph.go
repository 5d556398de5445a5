package collect

import "slices"

// Reaches reports whether a path of edges, perhaps of none, leads from one node to another.
func Reaches[T comparable](edges map[T][]T, from, to T) bool {
	seen := map[T]bool{}
	var leads func(T) bool
	leads = func(node T) bool {
		if node == to || seen[node] {
			return node == to
		}
		seen[node] = true
		return slices.ContainsFunc(edges[node], leads)
	}
	return leads(from)
}
