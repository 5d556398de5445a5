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
)

// ErrLockLost says that a run can no longer be sure that it is the only writer.
var ErrLockLost = errors.New("the lock has expired, as this run was paused or cut off from the cluster for too long")

// Lock is a set of held leases, which it renews until it is released.
type Lock struct {
	store       *Store
	run, holder string
	runFile     *flock.Flock
	renewers    sync.WaitGroup
	released    chan struct{}

	mu     sync.Mutex
	leases []*heldLease
}

type heldLease struct {
	key             Key
	resourceVersion string
	// renewed is when the last successful renewal was sent. It is zero once the lease is lost.
	renewed time.Time
}

// Acquire takes the locks of the instances, waiting for other holders. They will see holder as the description of this run.
// It asks for all at once, but waits for one only while holding none that sorts after it, so that no two runs wait for each other.
func (l *Locker) Acquire(ctx context.Context, keys []Key, holder string) (*Lock, error) {
	lock := &Lock{store: l.store, holder: holder, released: make(chan struct{})}
	lock.run, lock.runFile = l.startRun()
	var leases []*heldLease
	for _, key := range slices.SortedFunc(slices.Values(keys), Key.Compare) {
		leases = append(leases, &heldLease{key: key})
	}
	err := lock.grab(ctx, leases)
	for _, held := range leases {
		if err == nil {
			err = l.take(ctx, lock, held)
		}
		if held.resourceVersion != "" && !held.renewed.IsZero() {
			lock.mu.Lock()
			lock.leases = append(lock.leases, held)
			lock.mu.Unlock()
			lock.renewers.Go(func() { lock.keep(context.WithoutCancel(ctx), held) })
		}
	}
	if err != nil {
		// A write that failed may yet have taken its lease.
		lock.release(ctx, true)
		return nil, err
	}
	return lock, nil
}

// grab takes the leases that are free, up to the first that isn't.
func (l *Lock) grab(ctx context.Context, leases []*heldLease) error {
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
	busy := slices.IndexFunc(leases, func(held *heldLease) bool { return held.renewed.IsZero() })
	for i := busy + 1; busy >= 0 && i < len(leases) && err == nil; i++ {
		if held := leases[i]; !held.renewed.IsZero() {
			err = l.store.leases(held.key.Namespace).delete(ctx, headName(held.key.Name), held.resourceVersion)
			*held = heldLease{key: held.key}
		}
	}
	return err
}

// take gets a lease, unless it is held already.
func (l *Locker) take(ctx context.Context, lock *Lock, held *heldLease) error {
	for {
		var err error
		if held.renewed.IsZero() {
			err = lock.write(ctx, held)
		}
		if err == nil && time.Since(held.renewed) > renewInterval {
			// A write that was throttled or retried has used up some of the lease, or all.
			err = lock.write(ctx, held)
		}
		var lease *coordinationv1.Lease
		if errors.Is(err, ErrLockLost) {
			*held = heldLease{key: held.key}
			if lease, err = l.awaitFree(ctx, held.key); err == nil {
				if lease != nil {
					held.resourceVersion = lease.ResourceVersion
				}
				continue
			}
		}
		if err != nil {
			return fmt.Errorf("locking %s: %w", held.key.Name, err)
		}
		return nil
	}
}

// write creates or renews a lease. It returns ErrLockLost if another run has it.
func (l *Lock) write(ctx context.Context, held *heldLease) error {
	sent, seconds := time.Now(), int32(leaseDuration/time.Second)
	meta := recordMeta(held.key, headName(held.key.Name), lockRecord)
	meta.ResourceVersion, meta.Annotations = held.resourceVersion, map[string]string{holderAnnotation: l.holder}
	leases := l.store.leases(held.key.Namespace)
	written, err := l.store.client.Put(ctx, Leases, &coordinationv1.Lease{ObjectMeta: meta, Spec: coordinationv1.LeaseSpec{
		HolderIdentity: &l.run, LeaseDurationSeconds: &seconds, RenewTime: &metav1.MicroTime{Time: sent},
	}})
	if isConflict(err) || apierrors.IsNotFound(err) && held.resourceVersion != "" {
		// The write that got there first may be our own, whose reply was lost.
		var live *coordinationv1.Lease
		if live, err = leases.get(ctx, meta.Name); err == nil {
			if live == nil || runOf(live) != l.run {
				return ErrLockLost
			}
			written, sent = live.ResourceVersion, renewTime(live)
		}
	}
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	held.resourceVersion, held.renewed = written, sent
	return nil
}

func (l *Lock) keep(ctx context.Context, held *heldLease) {
	for {
		select {
		case <-l.released:
			return
		case <-time.After(renewInterval):
		}
		err := l.Check()
		if err == nil {
			attempt, cancel := context.WithTimeout(ctx, renewInterval*2)
			err = l.write(attempt, held)
			cancel()
		}
		if errors.Is(err, ErrLockLost) {
			l.mu.Lock()
			held.renewed = time.Time{}
			l.mu.Unlock()
			return
		}
	}
}

// Check returns [ErrLockLost] unless every lease is surely still held.
func (l *Lock) Check() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, held := range l.leases {
		// The monotonic clock stands still while a machine is suspended; the wall clock doesn't.
		if max(time.Since(held.renewed), time.Since(held.renewed.Round(0))) > leaseTrust {
			return ErrLockLost
		}
	}
	return nil
}

// Release gives up the leases, even if ctx is cancelled. One that can't be deleted expires.
func (l *Lock) Release(ctx context.Context) { l.release(ctx, false) }

func (l *Lock) release(ctx context.Context, mayHoldMore bool) {
	close(l.released)
	l.renewers.Wait()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	failures := []error{l.Check()}
	if failures[0] == nil {
		failures = make([]error, len(l.leases))
		var deletions sync.WaitGroup
		for i, held := range l.leases {
			deletions.Go(func() {
				failures[i] = l.store.leases(held.key.Namespace).delete(ctx, headName(held.key.Name), held.resourceVersion)
			})
		}
		deletions.Wait()
	}
	_ = l.runFile.Unlock()
	// While a lease is left, the unlocked file tells the next run here not to wait for it.
	if errors.Join(failures...) == nil && !mayHoldMore {
		_ = os.Remove(l.runFile.Path())
	}
}
