package locks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/state"
)

var errOutranked = errors.New("an earlier run wants one of the instances")

// Acquire takes the locks of the instances, waiting for other holders. They will see holder as the description of this run.
//
// A run writes its leases, and then lists their namespaces. It holds the lock if no other live lease names
// one of its instances: of two runs, the later to list sees the other's lease. If one does, the run that
// outranks the other keeps its leases and waits, and the other withdraws its own before it waits. So
// nobody who has leases waits in a circle, and the run that has waited longest is the next to hold.
func (l *Locker) Acquire(ctx context.Context, keys []state.Key, holder string) (*Lock, error) {
	run, runFile := l.startRun()
	// A Lease keeps microseconds, and all must compare the same times.
	self := claimant{run: run, description: holder, since: time.Now().Truncate(time.Microsecond)}
	w := l.newWaiter(keys, run)
	for {
		lock := newLock(l.store, runFile, leasesFor(keys, self))
		inherited := sets.New[state.Key]()
		err := contend(ctx, w, lock, self, inherited)
		if err == nil {
			return lock, nil
		}
		lock.withdraw(ctx, inherited.Has)
		switch {
		case errors.Is(err, errOutranked):
			_, err = w.await(ctx, func(rival claimant) bool { return rival.outranks(self) })
		case errors.Is(err, state.ErrLockLost):
			err = nil // nothing has been done under it yet
		}
		if err != nil {
			// A write that failed may yet have taken its lease, so the run's file stays.
			_ = runFile.Unlock()
			return nil, fmt.Errorf("locking %s: %w", describe(keys), w.explain(ctx, err))
		}
	}
}

// contend returns nil once the lock is held. It adds to inherited the instances that it takes from dead leases.
func contend(ctx context.Context, w *waiter, lock *Lock, self claimant, inherited sets.Set[state.Key]) error {
	var dead []lease
	for {
		complete, err := lock.writeMissing(ctx, dead)
		if err != nil {
			return err
		}
		var live []lease
		live, dead, err = w.look(ctx, time.Now())
		if err != nil {
			return err
		}
		if slices.ContainsFunc(live, func(rival lease) bool { return rival.claimant.outranks(self) }) {
			return errOutranked
		}
		if len(live) > 0 {
			dead = nil
			w.pause(ctx, live[0])
			continue
		}
		for _, old := range dead {
			inherited.Insert(old.where(w.wanted.Has)...)
		}
		if !complete {
			continue
		}
		fenced, err := fence(ctx, lock.store.Client(), dead, w.wanted)
		if err != nil {
			return err
		}
		if fenced {
			// The list counts only if the leases have been this run's ever since they were written.
			return lock.Check(ctx)
		}
	}
}

// fence takes the wanted instances out of dead leases, so that their holders can't renew them.
// It reports false if one has been written since it was read.
func fence(ctx context.Context, client state.Client, dead []lease, wanted sets.Set[state.Key]) (bool, error) {
	overtaken := make([]bool, len(dead))
	err := parallel.Each(ctx, dead, func(i int, old lease) error {
		err := old.vacate(ctx, client, func(key state.Key) bool { return !wanted.Has(key) })
		if old.overtaken(err) {
			overtaken[i], err = true, nil
		}
		return err
	})
	return !slices.Contains(overtaken, true), err
}

func describe(keys []state.Key) string {
	if len(keys) == 1 {
		return keys[0].Name
	}
	return fmt.Sprintf("%d instances", len(keys))
}
