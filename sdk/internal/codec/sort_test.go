package codec

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

func TestSortedAgreesWithTheLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for length := range 60 {
		texts := make([]string, length)
		for i := range texts {
			texts[i] = strconv.Itoa(random.IntN(40))
		}
		if got, want := sorted(texts), slices.Sorted(slices.Values(texts)); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
}
