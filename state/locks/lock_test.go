package locks_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"kpkg.dev/kpkg/state"
	"kpkg.dev/kpkg/state/locks"
	"kpkg.dev/kpkg/state/statetest"
)

var (
	errDown  = errors.New("connection refused")
	web      = state.Key{Namespace: "shop", Name: "web"}
	operator = state.Key{Namespace: state.SystemNamespace, Name: "operator"}
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// machine is one client of a cluster, from which it can be cut off.
type machine struct {
	store  *state.Store
	locker *locks.Locker
	down   atomic.Bool
	// whileDown is the fate of a write during an outage.
	whileDown statetest.Interceptor
}

var outages = map[string]statetest.Interceptor{
	"refused": func(context.Context, statetest.Write, func() error) error { return errDown },
	"black hole": func(ctx context.Context, _ statetest.Write, _ func() error) error {
		<-ctx.Done()
		return ctx.Err()
	},
	"replies lost": func(_ context.Context, _ statetest.Write, do func() error) error {
		_ = do()
		return errDown
	},
}

// awaitUp blocks as the real client does while it retries.
func (m *machine) awaitUp(ctx context.Context) error {
	for m.down.Load() && ctx.Err() == nil {
		time.Sleep(100 * time.Millisecond)
	}
	return ctx.Err()
}

func newMachine(t *testing.T, memory *statetest.Memory) *machine {
	m := &machine{}
	m.whileDown = func(ctx context.Context, _ statetest.Write, do func() error) error {
		if err := m.awaitUp(ctx); err != nil {
			return err
		}
		return do()
	}
	client := memory.Client(func(ctx context.Context, w statetest.Write, do func() error) error {
		if m.down.Load() {
			return m.whileDown(ctx, w, do)
		}
		return do()
	})
	client.InterceptRead = func(ctx context.Context, _ state.Resource) error { return m.awaitUp(ctx) }
	m.store = state.NewStore(client)
	m.locker = locks.New(m.store, t.TempDir(), func(state.Key, string) {})
	return m
}

func (m *machine) acquire(t *testing.T, keys ...state.Key) *locks.Lock {
	t.Helper()
	lock, err := m.locker.Acquire(t.Context(), keys, "a test")
	must(t, err)
	return lock
}

func (m *machine) cutOffFor(length time.Duration) {
	m.down.Store(true)
	time.AfterFunc(length, func() { m.down.Store(false) })
}

func countLeases(t *testing.T, memory *statetest.Memory) int {
	t.Helper()
	leases, err := memory.List(t.Context(), state.Leases, "", "")
	must(t, err)
	return len(leases)
}

func TestCheckWaitsOutAnOutage(t *testing.T) {
	for name, outage := range outages {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				memory := statetest.New()
				m := newMachine(t, memory)
				m.whileDown = outage
				lock := m.acquire(t, web, operator)
				began := time.Now()
				m.cutOffFor(30 * time.Second)
				time.Sleep(10 * time.Second)
				must(t, lock.Check(t.Context()))
				if waited := time.Since(began); waited < 30*time.Second || waited > 36*time.Second {
					t.Errorf("the check passed %s after an outage of 30s began", waited)
				}
				lock.Release(t.Context())
				if left := countLeases(t, memory); left > 0 {
					t.Errorf("%d leases are left", left)
				}
			})
		})
	}
}

func TestCheckGivesUpAtTheOutageLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine(t, statetest.New())
		lock := m.acquire(t, web)
		defer lock.Release(t.Context())
		began := time.Now()
		m.down.Store(true)
		time.Sleep(10 * time.Second)
		if err := lock.Check(t.Context()); !errors.Is(err, state.ErrLockLost) || time.Since(began) != state.OutageLimit {
			t.Errorf("after %s the check gives %v", time.Since(began), err)
		}
		m.down.Store(false)
		time.Sleep(10 * time.Second)
		if err := lock.Check(t.Context()); !errors.Is(err, state.ErrLockLost) {
			t.Errorf("a lock that was lost has come back: %v", err)
		}
	})
}

func TestLeaseTakenDuringAnOutageIsLost(t *testing.T) {
	for name, wantLeases := range map[string]int{"still held": 1, "released again": 0} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				memory := statetest.New()
				first := newMachine(t, memory)
				lock := first.acquire(t, web)
				first.cutOffFor(30 * time.Second)
				other := newMachine(t, memory).acquire(t, web)
				if wantLeases == 0 {
					other.Release(t.Context())
				} else {
					defer other.Release(t.Context())
				}
				if err := lock.Check(t.Context()); !errors.Is(err, state.ErrLockLost) {
					t.Errorf("the check gives %v", err)
				}
				lock.Release(t.Context())
				if got := countLeases(t, memory); got != wantLeases {
					t.Errorf("there are %d leases, want %d", got, wantLeases)
				}
			})
		})
	}
}

func TestWaiterDoesNotCountAnOutageThatItShared(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := statetest.New()
		holder, waiter := newMachine(t, memory), newMachine(t, memory)
		lock := holder.acquire(t, web)
		defer lock.Release(t.Context())
		time.AfterFunc(time.Second, func() {
			holder.cutOffFor(33 * time.Second)
			waiter.cutOffFor(30 * time.Second)
		})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		taken, err := waiter.locker.Acquire(ctx, []state.Key{web}, "a waiter")
		if err == nil {
			taken.Release(ctx)
			t.Error("the waiter took the lease")
		}
		must(t, lock.Check(t.Context()))
	})
}

func TestReleaseWaitsOutAnOutageUnlessCancelled(t *testing.T) {
	for name, c := range map[string]struct {
		cancelAfter, returnsWithin time.Duration
		leases                     int
	}{
		"not cancelled": {time.Hour, 31 * time.Second, 0},
		"cancelled":     {time.Second, 7 * time.Second, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				memory := statetest.New()
				m := newMachine(t, memory)
				lock := m.acquire(t, web)
				ctx, cancel := context.WithTimeout(t.Context(), c.cancelAfter)
				defer cancel()
				began := time.Now()
				m.cutOffFor(30 * time.Second)
				lock.Release(ctx)
				if took, left := time.Since(began), countLeases(t, memory); took > c.returnsWithin || left != c.leases {
					t.Errorf("the release took %s, and left %d leases", took, left)
				}
			})
		})
	}
}

func TestReleaseAfterARenewalWhoseReplyWasLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := statetest.New()
		m := newMachine(t, memory)
		m.whileDown = outages["replies lost"]
		lock := m.acquire(t, web)
		m.cutOffFor(2100 * time.Millisecond)
		time.Sleep(2200 * time.Millisecond)
		lock.Release(t.Context())
		if left := countLeases(t, memory); left > 0 {
			t.Errorf("%d leases are left", left)
		}
	})
}
