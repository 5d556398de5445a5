package state

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
)

func leaseOf(run, resourceVersion string) *coordinationv1.Lease {
	lease := &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{HolderIdentity: &run}}
	lease.ResourceVersion = resourceVersion
	return lease
}

func TestLeaseExpiresByTheWaitersClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := NewLocker(nil, t.TempDir(), nil)
		for _, renewal := range []string{"1", "2"} {
			for range leaseDuration/pollInterval + 1 {
				if l.free(testKey, leaseOf("elsewhere", renewal)) {
					t.Fatalf("renewal %s was taken for expired", renewal)
				}
				time.Sleep(pollInterval)
			}
		}
		if !l.free(testKey, leaseOf("elsewhere", "2")) {
			t.Error("an unchanged lease didn't expire")
		}
	})
}

func TestOnlyAnUnlockedFileProvesDeath(t *testing.T) {
	here, elsewhere := NewLocker(nil, t.TempDir(), nil), NewLocker(nil, t.TempDir(), nil)
	run, file := here.startRun()
	if here.free(testKey, leaseOf(run, "1")) {
		t.Error("a live run was taken for dead")
	}
	if err := file.Unlock(); err != nil {
		t.Fatal(err)
	}
	if !here.free(testKey, leaseOf(run, "1")) || elsewhere.free(testKey, leaseOf(run, "1")) {
		t.Error("a run's death must be known on its own machine, and only there")
	}
}

func TestHolderStopsBeforeAWaiterStarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lock := &Lock{leases: []*heldLease{{renewed: time.Now()}}}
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
