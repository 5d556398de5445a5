package gcpace

import "testing"

func TestPercent(t *testing.T) {
	for _, c := range []struct {
		liveMiB, scannableMiB uint64
		spare                 bool
		want                  int
	}{
		{0, 0, false, 600}, {12, 10, false, 200}, {200, 10, false, 25}, {200, 200, false, 75}, {200, 300, false, 75},
		{12, 10, true, 50}, {200, 200, true, 25},
	} {
		if got := percent(c.liveMiB<<20, c.scannableMiB<<20, c.spare); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
