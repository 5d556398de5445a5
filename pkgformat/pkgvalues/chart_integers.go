package pkgvalues

import (
	"encoding/json"
	"errors"
	"math"
	"slices"

	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

// AsIntegers has a chart see the whole numbers at some keys as integers, as if --set had given them. It passes over any other value.
// Given holds the values as they were written, or is empty: a float lacks the last digits of a long number.
func AsIntegers(keys []string, given json.RawMessage) (Edit, error) {
	keys = slices.Clone(keys)
	for i, key := range keys {
		path, err := parseWholeKey(key)
		if err != nil {
			return Edit{}, err
		}
		keys[i] = path.String()
	}
	written, _ := ChartValues{JSON: given, Integers: keys}.decode() // reading them as values reports what is no object
	exact := map[string]int64{}
	mapLeaves(nil, written, func(at yamldoc.KeyPath, leaf any) any {
		if integer, isInteger := leaf.(int64); isInteger {
			exact[at.String()] = integer
		}
		return leaf
	})
	convert := func(at yamldoc.KeyPath, leaf any) any {
		float, isFloat := leaf.(float64)
		integer, isWritten := exact[at.String()]
		switch {
		case !isFloat || !slices.Contains(keys, at.String()):
			return leaf
		case isWritten && float64(integer) == float:
			return integer
		case float == math.Trunc(float) && math.Abs(float) < math.MaxInt64:
			return int64(float)
		}
		return leaf
	}
	return Edit{
		apply: func(shape, map[string]any) error {
			return errors.New("`integers` is only for a chart, as a program's settings have types of their own: leave it out")
		},
		helm: &helmEdit{rankOther, func(values map[string]any) error {
			mapLeaves(nil, values, convert)
			return nil
		}},
	}, nil
}
