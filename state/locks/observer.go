package locks

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/state"
)

// observer lists leases, and times how long each has been seen unchanged. Its callers share requests.
type observer struct {
	client state.Client

	mu         sync.Mutex
	namespaces map[string]*observedNamespace
	// clock is the time for which the server has been seen to answer. lastReply is when it was advanced.
	clock     time.Duration
	lastReply time.Time
}

type observedNamespace struct {
	// firstSeen holds the clock's reading for each version of a lease in the last list. The observer's mutex guards it.
	firstSeen map[leaseVersion]time.Duration

	// listing is held while a list is under way, and guards last.
	listing *semaphore.Weighted
	last    listing
}

type leaseVersion struct {
	uid             types.UID
	resourceVersion string
}

// listing is the answer to one request.
type listing struct {
	sent   time.Time
	leases []observedLease
	err    error
}

type observedLease struct {
	lease
	// expired says that it has been seen unchanged for longer than leaseDuration.
	expired bool
}

func newObserver(client state.Client) *observer {
	return &observer{client: client, namespaces: map[string]*observedNamespace{}}
}

// namespace also makes it one of those that [observer.lookAround] falls back on.
func (o *observer) namespace(name string) *observedNamespace {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.namespaces[name] == nil {
		o.namespaces[name] = &observedNamespace{listing: semaphore.NewWeighted(1)}
	}
	return o.namespaces[name]
}

// list returns a namespace's leases, by a consistent read that was sent after the given time. Don't change the result.
func (o *observer) list(ctx context.Context, namespace string, after time.Time) ([]observedLease, error) {
	observed := o.namespace(namespace)
	if err := observed.listing.Acquire(ctx, 1); err != nil {
		return nil, context.Cause(ctx)
	}
	defer observed.listing.Release(1)
	if observed.last.sent.After(after) {
		return observed.last.leases, observed.last.err
	}
	sent := time.Now()
	objects, err := o.client.List(ctx, state.Leases, namespace, state.LockSelector)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	observed.last = listing{sent: sent, err: err}
	if err == nil {
		observed.last.leases = o.note(observed, objects)
	}
	return observed.last.leases, err
}

// note takes in all of a namespace's leases.
func (o *observer) note(observed *observedNamespace, objects []state.Object) []observedLease {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.clock += min(time.Since(o.lastReply), maxSightingGap)
	o.lastReply = time.Now()
	leases, firstSeen := make([]observedLease, len(objects)), map[leaseVersion]time.Duration{}
	for i, object := range objects {
		version := leaseVersion{object.GetUID(), object.GetResourceVersion()}
		since, seen := observed.firstSeen[version]
		if !seen {
			since = o.clock
		}
		firstSeen[version] = since
		leases[i] = observedLease{decode(object), o.clock-since > leaseDuration}
	}
	observed.firstSeen = firstSeen
	return leases
}

// lookAround starts to time the leases that the run may come to wait for next, so that dead ones expire together.
// It looks in all namespaces or, if it may not, in those that it knows of. A failure only costs a later wait.
func (o *observer) lookAround(ctx context.Context) {
	objects, err := o.client.List(ctx, state.Leases, "", state.LockSelector)
	byNamespace := map[string][]state.Object{}
	for _, object := range objects {
		byNamespace[object.GetNamespace()] = append(byNamespace[object.GetNamespace()], object)
	}
	for namespace, objects := range byNamespace {
		o.note(o.namespace(namespace), objects)
	}
	if !apierrors.IsForbidden(err) {
		return
	}
	o.namespace(state.SystemNamespace)
	o.mu.Lock()
	known := slices.Collect(maps.Keys(o.namespaces))
	o.mu.Unlock()
	after := time.Now().Add(-pollInterval)
	_ = parallel.Each(ctx, known, func(_ int, namespace string) error {
		_, _ = o.list(ctx, namespace, after)
		return nil
	})
}
