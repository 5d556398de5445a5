package gcpace

import "testing"

func TestPercent(t *testing.T) {
	for _, c := range []struct {
		liveMiB, scannableMiB uint64
		want                  int
	}{{0, 0, 600}, {12, 10, 200}, {200, 10, 25}, {200, 200, 75}, {200, 300, 75}} {
		if got := percent(c.liveMiB<<20, c.scannableMiB<<20); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
