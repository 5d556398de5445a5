package codec

// SortedKeys returns a map's keys in order.
func SortedKeys[V any](m map[string]V) []string {
	keys := make([]string, 0, len(m))
	for key := range m {
		keys = append(keys, key)
	}
	return sorted(keys)
}

// sorted is a merge sort. slices.Sort would add 27 KB to every program, all of which is validated at each load.
func sorted(texts []string) []string {
	if len(texts) < 2 {
		return texts
	}
	first, second := sorted(texts[:len(texts)/2]), sorted(texts[len(texts)/2:])
	merged := make([]string, 0, len(texts))
	for len(first) > 0 {
		if len(second) > 0 && second[0] < first[0] {
			first, second = second, first
		}
		merged, first = append(merged, first[0]), first[1:]
	}
	return append(merged, second...)
}
