package hooks

import (
	"context"
	"testing"
	"time"
)

func TestMeterCountsOnlyTheProgramsOwnTime(t *testing.T) {
	var m meter
	now := usage{cpu: time.Hour}
	check := func(what string, wantSeconds float64) {
		t.Helper()
		if got := m.sample(10 * time.Second); got.Seconds() != wantSeconds {
			t.Fatalf("after %s it has spent %s, want %g s", what, got, wantSeconds)
		}
	}
	check("being loaded", 0)
	m.follow(func() usage { return now })
	check("waiting for a processor", 0)
	now.cpu += 3 * time.Second
	check("computing", 3)

	now.cpu += time.Second
	resume := m.exempt()
	now.cpu += 5 * time.Second
	resume()
	check("computing, and having a function decoded", 4)

	resume = m.exempt()
	now.cpu += 5 * time.Second
	check("waiting for the compiler", 4)
	now.cpu += 5 * time.Second
	resume()
	check("more of that", 4)

	now.cpu += time.Minute
	check("computing on many cores", 14)
	now.asleep = true
	check("sleeping", 24)
	now.asleep = false
	m.follow(func() usage { return now })
	check("moving to compiled code", 0)
}

func TestLoadingIsNotCounted(t *testing.T) {
	t.Parallel()
	r, p := newRunner(t, ""), native
	r.limits.time = time.Second
	p.Load = func(ctx context.Context) ([]byte, error) {
		time.Sleep(1200 * time.Millisecond)
		return native.Load(ctx)
	}
	mustRun(t, r, p, mode("echo"))
}
