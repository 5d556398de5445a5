package agent

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"kpkg.dev/kpkg/state"
)

func TestFlapBackoffsBackOffAndStartAfresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c flapBackoff
		fought, quiet := state.ObjectID{Name: "fought"}, state.ObjectID{Name: "quiet"}
		var seconds []float64
		for range 14 {
			time.Sleep(c.wait(fought))
			seconds = append(seconds, c.note(fought).Seconds())
		}
		if want := []float64{0, 0, 0, 0, 0, 5, 10, 20, 40, 80, 160, 300, 300, 300}; !slices.Equal(seconds, want) {
			t.Errorf("the delays are %v, want %v", seconds, want)
		}
		if wait := c.wait(quiet); wait != 0 {
			t.Errorf("another object waits %s", wait)
		}
		time.Sleep(c.wait(fought) + resetAfter + time.Second)
		if delay := c.note(fought); delay != 0 {
			t.Errorf("after a resetAfter the delay is %s", delay)
		}
	})
}
