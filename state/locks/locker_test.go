package locks

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"kpkg.dev/kpkg/state"
	"kpkg.dev/kpkg/state/statetest"
)

var testKey = state.Key{Namespace: "shop", Name: "web"}

// writeLease stores a run's lease of testKey, over any earlier one.
func writeLease(t *testing.T, memory *statetest.Memory, run string) {
	t.Helper()
	if err := memory.Apply(t.Context(), state.Leases, leasesFor([]state.Key{testKey}, claimant{run: run})[0].encode()); err != nil {
		t.Fatal(err)
	}
}

func isDead(t *testing.T, l *Locker) bool {
	t.Helper()
	live, dead, err := l.newWaiter([]state.Key{testKey}, "").look(t.Context(), time.Now())
	if err != nil || len(live)+len(dead) != 1 {
		t.Fatalf("found %v and %v, with error %v", live, dead, err)
	}
	return len(dead) == 1
}

func TestLeaseExpiresByTheWaitersClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := statetest.New()
		l := New(state.NewStore(memory), t.TempDir(), nil)
		for renewal := range 2 {
			writeLease(t, memory, "elsewhere")
			for range leaseDuration/pollInterval + 1 {
				if isDead(t, l) {
					t.Fatalf("renewal %d was taken for expired", renewal)
				}
				time.Sleep(pollInterval)
			}
		}
		if !isDead(t, l) {
			t.Error("an unchanged lease didn't expire")
		}
	})
}

func TestOnlyAnUnlockedFileProvesDeath(t *testing.T) {
	memory := statetest.New()
	store := state.NewStore(memory)
	here, elsewhere := New(store, t.TempDir(), nil), New(store, t.TempDir(), nil)
	run, file := here.startRun()
	writeLease(t, memory, run)
	if isDead(t, here) {
		t.Error("a live run was taken for dead")
	}
	if err := file.Unlock(); err != nil {
		t.Fatal(err)
	}
	if !isDead(t, here) || isDead(t, elsewhere) {
		t.Error("a run's death must be known on its own machine, and only there")
	}
}

func TestHolderStopsBeforeAWaiterStarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lock := &Lock{leases: []*heldLease{{lease: lease{renewed: time.Now()}}}}
		time.Sleep(3 * renewInterval)
		if err := lock.Check(t.Context()); err != nil {
			t.Errorf("two missed renewals give %v", err)
		}
		time.Sleep(leaseDuration - 4*renewInterval)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := lock.Check(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("shortly before expiry the check must block, and gives %v", err)
		}
	})
}
