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

// Closure returns some nodes, and all that next leads to from them in any number of steps.
func Closure[T comparable](from []T, next func(T) []T) map[T]bool {
	reached := map[T]bool{}
	for queue := slices.Clone(from); len(queue) > 0; queue = queue[1:] {
		if node := queue[0]; !reached[node] {
			reached[node], queue = true, append(queue, next(node)...)
		}
	}
	return reached
}
