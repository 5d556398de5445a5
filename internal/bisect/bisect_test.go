package bisect

import (
	"errors"
	"maps"
	"slices"
	"testing"
)

func TestCulprits(t *testing.T) {
	items := make([]int, 200)
	for i := range items {
		items[i] = i
	}
	tries, errBad := 0, errors.New("bad")
	// 7 and 150 are bad, 3 needs 7, 5 needs 190, and 20 and 180 work only together.
	needs := map[int]int{3: 7, 5: 190, 20: 180, 180: 20}
	search := Search[int]{
		Items: items, Fatal: func(error) bool { return false },
		Needs: func(a, b int) bool { return needs[a] == b && b != 0 },
		Try: func(some []int) error {
			tries++
			for _, item := range some {
				if needed, has := needs[item]; has && !slices.Contains(some, needed) {
					return errors.New("something is missing")
				}
			}
			if slices.Contains(some, 7) || slices.Contains(some, 150) {
				return errBad
			}
			return nil
		},
	}
	culprits, err := search.Culprits()
	if got := slices.Sorted(maps.Keys(culprits)); err != nil || !slices.Equal(got, []int{3, 7, 150}) || !errors.Is(culprits[7], errBad) || tries > 80 {
		t.Errorf("found %v in %d tries, with the error %v", culprits, tries, err)
	}

	tries, search.Fatal = 0, func(error) bool { return true }
	if _, err := search.Culprits(); err == nil || tries != 1 {
		t.Errorf("a fatal error gives %v, after %d tries", err, tries)
	}
}
