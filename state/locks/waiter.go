package locks

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/state"
)

// waiter watches the leases of other runs that name some instances.
type waiter struct {
	locker     *Locker
	wanted     sets.Set[state.Key]
	namespaces []string
	// run is the waiter's own, if it has one.
	run string
	// blocker is the lease that it last waited for.
	blocker *lease
}

func (l *Locker) newWaiter(keys []state.Key, run string) *waiter {
	return &waiter{locker: l, wanted: sets.New(keys...), namespaces: namespacesOf(keys), run: run}
}

// look returns the leases by lists that were sent after the given time. A dead one may be taken over.
func (w *waiter) look(ctx context.Context, after time.Time) (live, dead []lease, err error) {
	lists := make([][]observedLease, len(w.namespaces))
	err = parallel.Each(ctx, w.namespaces, func(i int, namespace string) (err error) {
		lists[i], err = w.locker.observer.list(ctx, namespace, after)
		return err
	})
	for _, seen := range slices.Concat(lists...) {
		run := seen.claimant.run
		own := run != "" && run == w.run
		switch {
		case own || !slices.ContainsFunc(seen.instances, w.wanted.Has):
		case run == "" || seen.expired || w.locker.diedHere(run):
			dead = append(dead, seen.lease)
		default:
			live = append(live, seen.lease)
		}
	}
	return live, dead, err
}

// await returns the dead leases, once no live one has a claimant that blocks.
func (w *waiter) await(ctx context.Context, blocks func(claimant) bool) ([]lease, error) {
	for after := time.Now(); ; {
		live, dead, err := w.look(ctx, after)
		i := slices.IndexFunc(live, func(rival lease) bool { return blocks(rival.claimant) })
		if err != nil || i < 0 {
			return dead, err
		}
		after = time.Now()
		w.pause(ctx, live[i])
	}
}

// pause waits until it is time to look again, or ctx ends.
func (w *waiter) pause(ctx context.Context, blocker lease) {
	w.blocker = &blocker
	if _, announced := w.locker.announced.LoadOrStore(blocker.claimant.run, true); !announced {
		w.locker.onWait(blocker.where(w.wanted.Has)[0], blocker.claimant.description)
		w.locker.observer.lookAround(ctx)
	}
	select {
	case <-ctx.Done():
	case <-time.After(pollInterval):
	}
}

// explain names the holder, if ctx has ended in a wait for one.
func (w *waiter) explain(ctx context.Context, err error) error {
	if err == nil || ctx.Err() == nil || w.blocker == nil {
		return err
	}
	return fmt.Errorf("%s is locked by %s: %w", w.blocker.where(w.wanted.Has)[0].Name, w.blocker.claimant.description, context.Cause(ctx))
}
