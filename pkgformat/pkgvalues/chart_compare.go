package pkgvalues

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

// KeysLacking returns the keys that one set of a chart's values has, and another doesn't. A list counts as one value.
func KeysLacking(values, other json.RawMessage) []string {
	lacking, _ := compareValues(values, other)
	return lacking
}

// Include reports whether a chart's values have each of some others, with the same value.
func Include(values, others json.RawMessage) bool {
	lacking, differing := compareValues(others, values)
	return len(lacking)+len(differing) == 0
}

func compareValues(values, other json.RawMessage) (lacking, differing []string) {
	var compare func(at yamldoc.KeyPath, wanted, given map[string]any)
	compare = func(at yamldoc.KeyPath, wanted, given map[string]any) {
		for _, name := range slices.Sorted(maps.Keys(wanted)) {
			value, has := given[name]
			wantedMembers, isMap := wanted[name].(map[string]any)
			members, givenAsMap := value.(map[string]any)
			switch {
			case isMap && (givenAsMap || !has):
				compare(at.Member(name), wantedMembers, members)
			case !has:
				lacking = append(lacking, at.Member(name).String())
			case !reflect.DeepEqual(value, wanted[name]):
				differing = append(differing, at.Member(name).String())
			}
		}
	}
	var wanted, given map[string]any
	_ = json.Unmarshal(values, &wanted) // what is no object has no keys
	_ = json.Unmarshal(other, &given)
	compare(nil, wanted, given)
	return lacking, differing
}
