package state

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"kpkg.dev/kpkg/internal/pause"
)

// ErrLockLost says that another run has taken a lease, or that one has gone unrenewed for [OutageLimit].
var ErrLockLost = errors.New("the lock has expired, as this run was paused or cut off from the cluster for too long")

// Lock is a set of held leases, which it renews until it is released.
//
// A lease whose last renewal is older than leaseTrust is in doubt: another run may have taken it.
// A renewal is conditional, so one that succeeds proves that none has.
type Lock struct {
	store       *Store
	run, holder string
	runFile     *flock.Flock
	renewers    sync.WaitGroup
	released    chan struct{}

	mu     sync.Mutex
	leases []*heldLease
	// lost is never unset.
	lost bool
	// changed is closed, and replaced, when a lease is renewed or lost.
	changed chan struct{}
}

type heldLease struct {
	key             Key
	uid             types.UID
	resourceVersion string
	// renewed is when the last successful write was sent. It is zero until the lease is taken.
	renewed time.Time
	// logins measures the time spent on logins since then.
	logins pause.Stopwatch
}

func (h *heldLease) taken() bool { return !h.renewed.IsZero() }

// age goes by both clocks, as the monotonic one stands still while a machine is suspended.
func (h *heldLease) age() time.Duration {
	return max(time.Since(h.renewed), time.Since(h.renewed.Round(0)))
}

// Acquire takes the locks of the instances, waiting for other holders. They will see holder as the description of this run.
//
// It asks for all at once. To avoid deadlock, it waits for a lease only while it holds none that sorts after it.
func (l *Locker) Acquire(ctx context.Context, keys []Key, holder string) (*Lock, error) {
	lock := &Lock{store: l.store, holder: holder, released: make(chan struct{}), changed: make(chan struct{})}
	lock.run, lock.runFile = l.startRun()
	var leases []*heldLease
	for _, key := range slices.SortedFunc(slices.Values(keys), Key.Compare) {
		leases = append(leases, &heldLease{key: key})
	}
	err := lock.takeFree(ctx, leases)
	for _, held := range leases {
		if err == nil {
			err = l.take(ctx, lock, held)
		}
		if held.taken() {
			lock.mu.Lock()
			lock.leases = append(lock.leases, held)
			lock.mu.Unlock()
			lock.renewers.Go(func() { lock.keepRenewing(context.WithoutCancel(ctx), held) })
		}
	}
	if err != nil {
		// A write that failed may yet have taken its lease, so the run's file stays.
		lock.deleteLeases(ctx)
		_ = lock.runFile.Unlock()
		return nil, err
	}
	return lock, nil
}

// takeFree takes the leases that are free, up to the first that isn't.
func (l *Lock) takeFree(ctx context.Context, leases []*heldLease) error {
	if len(leases) < 2 {
		return nil
	}
	var group errgroup.Group
	group.SetLimit(leasesAtOnce)
	for _, held := range leases {
		group.Go(func() error {
			if err := l.write(ctx, held); err != nil && !errors.Is(err, ErrLockLost) {
				return fmt.Errorf("locking %s: %w", held.key.Name, err)
			}
			return nil
		})
	}
	err := group.Wait()
	busy := slices.IndexFunc(leases, func(held *heldLease) bool { return !held.taken() })
	if err != nil || busy < 0 {
		return err
	}
	for _, held := range leases[busy+1:] {
		if !held.taken() {
			continue
		}
		if err := l.delete(ctx, held); err != nil {
			return err
		}
		*held = heldLease{key: held.key}
	}
	return nil
}

// take gets a lease, unless it is held already.
func (l *Locker) take(ctx context.Context, lock *Lock, held *heldLease) error {
	for {
		var err error
		if !held.taken() {
			err = lock.write(ctx, held)
		}
		if err == nil && held.age() > renewInterval {
			// A write that was throttled or retried has used up some of the lease, or all.
			err = lock.write(ctx, held)
		}
		if err == nil {
			return nil
		}
		if !errors.Is(err, ErrLockLost) {
			return fmt.Errorf("locking %s: %w", held.key.Name, err)
		}
		*held = heldLease{key: held.key}
		expired, err := l.awaitFree(ctx, held.key)
		if err != nil {
			return fmt.Errorf("locking %s: %w", held.key.Name, err)
		}
		if expired != nil {
			held.uid, held.resourceVersion = expired.UID, expired.ResourceVersion
		}
	}
}

// write creates or renews a lease. It returns ErrLockLost if another run has it, or has had it.
func (l *Lock) write(ctx context.Context, held *heldLease) error {
	sent, seconds := time.Now(), int32(leaseDuration/time.Second)
	logins := pause.StartStopwatch(ctx)
	meta := recordMeta(held.key, headName(held.key.Name), lockRecord)
	meta.Annotations = map[string]string{holderAnnotation: l.holder}
	// The API server creates a missing Lease on update, whatever its resourceVersion. Only the UID
	// keeps a renewal from succeeding after another run has taken the lease, finished and deleted it.
	meta.UID, meta.ResourceVersion = held.uid, held.resourceVersion
	written, err := l.store.client.Put(ctx, Leases, &coordinationv1.Lease{ObjectMeta: meta, Spec: coordinationv1.LeaseSpec{
		HolderIdentity: &l.run, LeaseDurationSeconds: &seconds, RenewTime: &metav1.MicroTime{Time: sent},
	}})
	gone := apierrors.IsNotFound(err) && held.resourceVersion != ""
	if isConflict(err) || gone {
		// The write that got there first may be our own, whose reply was lost.
		live, err := l.readOwn(ctx, held.key)
		if err != nil {
			return err
		}
		written, sent = live.ObjectMeta, renewTime(live)
	} else if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	held.uid, held.resourceVersion, held.renewed, held.logins = written.UID, written.ResourceVersion, sent, logins
	l.wakeCheckers()
	return nil
}

// readOwn returns ErrLockLost unless the lease names this run.
func (l *Lock) readOwn(ctx context.Context, key Key) (*coordinationv1.Lease, error) {
	live, err := l.store.leases(key.Namespace).get(ctx, headName(key.Name))
	if err != nil {
		return nil, err
	}
	if live == nil || runOf(live) != l.run {
		return nil, ErrLockLost
	}
	return live, nil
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
		if errors.Is(err, ErrLockLost) {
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
	if outage >= OutageLimit {
		l.lost = true
	}
	return lockStatus{l.lost, age, outage, l.changed}
}

// Check returns nil once every lease is surely still held. While one is in doubt, it blocks.
// Its error is [ErrLockLost], or the cause of the context's end.
func (l *Lock) Check(ctx context.Context) error {
	for {
		status := l.status()
		if status.lost {
			return ErrLockLost
		}
		if status.age <= leaseTrust {
			return nil
		}
		select {
		case <-status.changed:
		case <-time.After(OutageLimit - status.outage):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Release gives up the leases. It waits out an outage as Check does, but only briefly once ctx has ended.
// A lease that can't be deleted expires.
func (l *Lock) Release(ctx context.Context) {
	allDeleted := l.deleteLeases(ctx)
	_ = l.runFile.Unlock()
	// While a lease is left, the unlocked file tells the next run here not to wait for it.
	if allDeleted {
		_ = os.Remove(l.runFile.Path())
	}
}

// deleteLeases stops the renewals, and reports whether it has left no lease behind.
func (l *Lock) deleteLeases(ctx context.Context) bool {
	close(l.released)
	l.renewers.Wait()
	status := l.status()
	if status.lost {
		return false
	}
	deleting, cancel := pause.WithTimeoutCause(context.WithoutCancel(ctx), OutageLimit-status.outage, ErrLockLost)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(releaseGrace, cancel) })
	defer stop()

	deleted := make([]bool, len(l.leases))
	var deletions sync.WaitGroup
	for i, held := range l.leases {
		// A lease that is left behind has the next run save the record again, which mends its summary.
		if _, stale := l.store.staleSummaries.Load(held.key); !stale {
			deletions.Go(func() { deleted[i] = l.delete(deleting, held) == nil })
		}
	}
	deletions.Wait()
	return !slices.Contains(deleted, false)
}

// delete removes a lease, unless another run has taken it.
func (l *Lock) delete(ctx context.Context, held *heldLease) error {
	leases := l.store.leases(held.key.Namespace)
	err := leases.delete(ctx, headName(held.key.Name), held.resourceVersion)
	if !isConflict(err) {
		return err
	}
	// A renewal whose reply was lost has changed the resourceVersion.
	live, err := l.readOwn(ctx, held.key)
	if errors.Is(err, ErrLockLost) {
		return nil
	}
	if err != nil {
		return err
	}
	return leases.delete(ctx, live.Name, live.ResourceVersion)
}
