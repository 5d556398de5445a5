package locks

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/internal/pause"
	"kpkg.dev/kpkg/state"
)

// Lock is a set of held leases, which it renews until it is released.
//
// A lease whose last renewal is older than leaseTrust is in doubt: another run may have taken it.
// A renewal is conditional, so one that succeeds proves that none has.
type Lock struct {
	store    *state.Store
	runFile  *flock.Flock
	renewers sync.WaitGroup
	released chan struct{}
	// missing holds the leases that are yet to be written.
	missing []lease

	mu     sync.Mutex
	leases []*heldLease
	// lost is never unset.
	lost bool
	// changed is closed, and replaced, when a lease is renewed or lost.
	changed chan struct{}
}

// heldLease is a lease as of its last successful write. Its time of renewal is when that was sent.
type heldLease struct {
	lease
	// logins measures the time spent on logins since then.
	logins pause.Stopwatch
}

// age goes by both clocks, as the monotonic one stands still while a machine is suspended.
func (h *heldLease) age() time.Duration {
	return max(time.Since(h.renewed), time.Since(h.renewed.Round(0)))
}

func newLock(store *state.Store, runFile *flock.Flock, leases []lease) *Lock {
	return &Lock{store: store, runFile: runFile, missing: leases, released: make(chan struct{}), changed: make(chan struct{})}
}

// writeMissing writes the leases that the lock lacks, each over the dead one of its name if there is one, and starts to renew them.
// It reports whether the lock now has them all.
func (l *Lock) writeMissing(ctx context.Context, dead []lease) (complete bool, err error) {
	missing := l.missing
	l.missing = nil
	err = parallel.Each(ctx, missing, func(_ int, wanted lease) error {
		held := &heldLease{lease: wanted}
		for _, old := range dead {
			if old.meta.Namespace == wanted.meta.Namespace && old.meta.Name == wanted.meta.Name {
				held.meta.UID, held.meta.ResourceVersion = old.meta.UID, old.meta.ResourceVersion
			}
		}
		err := l.write(ctx, held)
		l.mu.Lock()
		defer l.mu.Unlock()
		switch {
		case err == nil:
			l.leases = append(l.leases, held)
			l.renewers.Go(func() { l.keepRenewing(context.WithoutCancel(ctx), held) })
		case errors.Is(err, state.ErrLockLost):
			l.missing, err = append(l.missing, wanted), nil
		}
		return err
	})
	return len(l.missing) == 0, err
}

// write creates or renews a lease. It returns ErrLockLost if another run has it, or has had it.
func (l *Lock) write(ctx context.Context, held *heldLease) error {
	next, logins := held.lease, pause.StartStopwatch(ctx)
	next.renewed = time.Now()
	written, err := l.store.Client().Put(ctx, state.Leases, next.encode())
	if next.overtaken(err) {
		// The write that got there first may be our own, whose reply was lost.
		next, err = l.readOwn(ctx, next)
	} else {
		next.meta.UID, next.meta.ResourceVersion = written.UID, written.ResourceVersion
	}
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	held.lease, held.logins = next, logins
	l.wakeCheckers()
	return nil
}

// readOwn returns a lease as it is now, or ErrLockLost unless it still names its run.
func (l *Lock) readOwn(ctx context.Context, own lease) (lease, error) {
	object, err := l.store.Client().Get(ctx, state.Leases, own.meta.Namespace, own.meta.Name)
	if err != nil {
		return lease{}, err
	}
	if object == nil {
		return lease{}, state.ErrLockLost
	}
	live := decode(object)
	if live.claimant.run == own.claimant.run {
		return live, nil
	}
	// No list would show it as a rival, so it would never be seen to expire.
	listed := state.IsLock(object) && slices.ContainsFunc(live.instances, func(key state.Key) bool { return slices.Contains(own.instances, key) })
	if !listed && own.meta.UID == "" {
		return lease{}, fmt.Errorf("the Lease %s has the name of kpkg's lock, but not its labels\nIf no run is under way, delete it: kubectl delete lease %[1]s -n %s", own.meta.Name, own.meta.Namespace)
	}
	return lease{}, state.ErrLockLost
}

// wakeCheckers is called with l.mu held.
func (l *Lock) wakeCheckers() {
	close(l.changed)
	l.changed = make(chan struct{})
}

func (l *Lock) keepRenewing(ctx context.Context, held *heldLease) {
	for {
		select {
		case <-l.released:
			return
		case <-time.After(max(renewInterval-held.age(), renewInterval/4)):
		}
		if l.status().lost {
			return
		}
		attempt, cancel := context.WithTimeout(ctx, 2*renewInterval)
		err := l.write(attempt, held)
		cancel()
		if errors.Is(err, state.ErrLockLost) {
			l.mu.Lock()
			l.lost = true
			l.wakeCheckers()
			l.mu.Unlock()
			return
		}
	}
}

type lockStatus struct {
	lost bool
	// age is that of the oldest renewal.
	age time.Duration
	// outage is the longest that a lease has gone unrenewed, but for logins. Those end by themselves, and may take any time.
	outage  time.Duration
	changed <-chan struct{}
}

func (l *Lock) status() lockStatus {
	l.mu.Lock()
	defer l.mu.Unlock()
	var age, outage time.Duration
	for _, held := range l.leases {
		age = max(age, held.age())
		outage = max(outage, held.age()-held.logins.Paused())
	}
	if outage >= state.OutageLimit {
		l.lost = true
	}
	return lockStatus{l.lost, age, outage, l.changed}
}

// Check returns nil once every lease is surely still held. While one is in doubt, it blocks.
// Its error is [state.ErrLockLost], or the cause of the context's end.
func (l *Lock) Check(ctx context.Context) error {
	for {
		status := l.status()
		if status.lost {
			return state.ErrLockLost
		}
		if status.age <= leaseTrust {
			return nil
		}
		select {
		case <-status.changed:
		case <-time.After(state.OutageLimit - status.outage):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Release gives up the leases. It waits out an outage as Check does, but only briefly once ctx has ended.
// A lease that can't be deleted expires.
func (l *Lock) Release(ctx context.Context) {
	// A lease that is left behind has the next run save the record again, which mends its summary.
	allDeleted := l.withdraw(ctx, l.store.SummaryMayBeStale)
	_ = l.runFile.Unlock()
	// While a lease is left, the unlocked file tells the next run here not to wait for it.
	if allDeleted {
		_ = os.Remove(l.runFile.Path())
	}
}

// withdraw stops the renewals, and deletes the leases but for marks of the untidy instances. It reports whether it has left none behind.
func (l *Lock) withdraw(ctx context.Context, untidy func(state.Key) bool) bool {
	close(l.released)
	l.renewers.Wait()
	status := l.status()
	if status.lost {
		return false
	}
	deleting, cancel := pause.WithTimeoutCause(context.WithoutCancel(ctx), state.OutageLimit-status.outage, state.ErrLockLost)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(releaseGrace, cancel) })
	defer stop()

	deleted := make([]bool, len(l.leases))
	var deletions sync.WaitGroup
	for i, held := range l.leases {
		deletions.Go(func() {
			deleted[i] = l.vacate(deleting, held.lease, untidy) == nil && !slices.ContainsFunc(held.instances, untidy)
		})
	}
	deletions.Wait()
	return !slices.Contains(deleted, false)
}

// vacate ends the claim of one of the lock's leases, unless another run has taken it.
func (l *Lock) vacate(ctx context.Context, own lease, untidy func(state.Key) bool) error {
	err := own.vacate(ctx, l.store.Client(), untidy)
	if !own.overtaken(err) {
		return err
	}
	// A renewal whose reply was lost has changed the resourceVersion.
	live, err := l.readOwn(ctx, own)
	if errors.Is(err, state.ErrLockLost) {
		return nil
	}
	if err != nil {
		return err
	}
	return live.vacate(ctx, l.store.Client(), untidy)
}
