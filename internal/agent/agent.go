// Package agent repairs drift as it happens. It is not for import.
package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/client-go/util/workqueue"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/inspect"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/probes"
	"kpkg.dev/kpkg/state"
)

const (
	workers = 8
	// gatherTime lets a burst of changes cause one inspection.
	gatherTime = 50 * time.Millisecond
	// workTimeout bounds the work on one instance.
	workTimeout = 2 * time.Minute
)

// InstallerOptions are those of the agent's installer. The timeout outlasts the lease of a run that has died.
var InstallerOptions = installer.Options{Timeout: 15 * time.Second, NoWait: true}

// Options says what an agent looks after.
type Options struct {
	// Namespaces holds the records. If it is empty, all do.
	Namespaces []string
	// Names, if not empty, are the only instances.
	Names []string
	// Health, if set, is where it answers probes and serves metrics.
	Health net.Listener
	// Log is told what it does, from any goroutine.
	Log func(text string)
}

type agent struct {
	Options
	inspector inspect.Inspector
	api       *kube.Cluster
	queue     workqueue.TypedRateLimitingInterface[state.Key]
	watches   *watches
	backoff   flapBackoff
	counters  counters
	editRole  func() []authorizationv1.ResourceRule

	mu sync.Mutex
	// unchecked holds the instances that were there at the start, and are yet to be inspected. It is nil once all are.
	unchecked map[state.Key]bool
	found     int
	// said holds, by instance, the warnings that still stand, so that none is repeated.
	said map[state.Key]map[string]bool
}

// Run repairs until ctx ends.
func Run(ctx context.Context, inspector inspect.Inspector, api *kube.Cluster, options Options) error {
	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	a := &agent{Options: options, inspector: inspector, api: api, unchecked: map[state.Key]bool{}, said: map[state.Key]map[string]bool{}}
	a.editRole = sync.OnceValue(func() []authorizationv1.ResourceRule { return readEditRole(ctx, api) })
	a.queue = workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[state.Key](200*time.Millisecond, longestDelay))
	defer a.queue.ShutDown()
	var err error
	a.watches, err = newWatches(ctx, &running, api, a.changed, a.Log)
	if err != nil {
		return err
	}
	if a.Health != nil {
		running.Go(func() { probes.Serve(ctx, a.Health, a, a.Log) })
	}
	namespaces := a.Namespaces
	if len(namespaces) == 0 {
		namespaces = []string{""}
	}
	for _, namespace := range namespaces {
		if err := a.watches.ensure(ctx, object.Secrets, namespace); err != nil {
			return fmt.Errorf("can't watch kpkg's records: %w", err)
		}
	}
	a.checked(state.Key{})
	for range workers {
		running.Go(func() {
			for key, done := a.queue.Get(); !done; key, done = a.queue.Get() {
				a.work(ctx, key)
			}
		})
	}
	<-ctx.Done()
	return nil
}

// changed queues the instance that an object is of. An object that was there at the start is no change, but a record is.
func (a *agent) changed(s sighting, atStart bool) {
	key := s.instance
	switch {
	case key.Name == "", len(a.Names) > 0 && !slices.Contains(a.Names, key.Name), len(a.Namespaces) > 0 && !slices.Contains(a.Namespaces, key.Namespace):
	case atStart && s.isHead:
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.unchecked != nil {
			a.unchecked[key], a.found = true, a.found+1
		}
		a.queue.Add(key)
	case !atStart && a.backoff.wait(s.id) == 0:
		a.queue.AddAfter(key, gatherTime)
	}
}

// checked notes an inspection, and says when the first round is over.
func (a *agent) checked(key state.Key) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if delete(a.unchecked, key); a.unchecked != nil && len(a.unchecked) == 0 {
		a.unchecked = nil
		a.Log(fmt.Sprintf("watching %s; records checked: %d", cmp.Or(strings.Join(a.Namespaces, ", "), "all namespaces"), a.found))
	}
}

func (a *agent) work(ctx context.Context, key state.Key) {
	defer a.queue.Done(key)
	defer a.checked(key)
	bounded, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	began := time.Now()
	err := a.reconcile(bounded, key)
	a.counters.reconciled(time.Since(began), err != nil && !errors.Is(err, instance.ErrStale))
	switch {
	case err == nil || ctx.Err() != nil:
		a.queue.Forget(key)
	case errors.Is(err, instance.ErrStale):
		a.queue.AddRateLimited(key)
	default:
		a.Log(key.String() + ": " + err.Error())
		// A record that can't be used is looked at again when it changes.
		if !state.Unreadable(err) && !errors.Is(err, cluster.ErrBadRecord) {
			a.queue.AddRateLimited(key)
		}
	}
}

// reconcile leaves alone an instance that is paused, or that a transaction has. Either ends with a write of its record.
func (a *agent) reconcile(ctx context.Context, key state.Key) (err error) {
	// Anyone with the edit role can write a record, and none may end the care of all the others.
	defer func() {
		if cause := recover(); cause != nil {
			err = state.Damaged(key, fmt.Errorf("%v", cause))
		}
	}()
	warnings := map[string]bool{}
	defer a.remember(key, warnings)
	var watchErr error
	inspection, err := a.inspector.Inspect(ctx, key, func(target object.Target) bool {
		err := a.admit(ctx, key, target)
		if _, lasting := errors.AsType[refusal](err); lasting {
			a.warn(ctx, key, warnings, target, reasonNotWatched, err.Error())
		} else if err != nil {
			watchErr = err
		}
		return err == nil
	})
	if err != nil || inspection.Paused {
		return err
	}
	var due []inspect.Drift
	for _, d := range inspection.Drift {
		switch wait := a.backoff.wait(d.ObjectID); {
		case d.Obstacle != "" && !d.Passing():
			a.warn(ctx, key, warnings, d.Target(), reasonFailed, fmt.Sprintf("%s can't be repaired: %s", d.ObjectID, d.Obstacle))
		case d.Obstacle != "":
		case d.LosesData():
			// An empty volume in its place would hide the loss, and let the application start afresh.
			a.warn(ctx, key, warnings, d.Target(), reasonFailed, fmt.Sprintf("%s was deleted, and its data with it: restore it, or make it anew with `kpkg repair %s`", d.ObjectID, key.Name))
		case wait > 0:
			a.queue.AddAfter(key, wait)
		default:
			due = append(due, d)
		}
	}
	return cmp.Or(a.repair(ctx, key, inspection, due, warnings), watchErr)
}

func (a *agent) repair(ctx context.Context, key state.Key, inspection *inspect.Inspection, due []inspect.Drift, warnings map[string]bool) error {
	failures, err := inspection.Repair(ctx, due)
	if err != nil {
		return err
	}
	var failure error
	for _, d := range due {
		if err := failures[d.ObjectID]; err != nil {
			failure = fmt.Errorf("can't repair %w", err)
			a.warn(ctx, key, warnings, d.Target(), reasonFailed, failure.Error())
			continue
		}
		if wait := a.backoff.note(d.ObjectID); wait > 0 {
			// Its changes are passed over until then.
			a.queue.AddAfter(key, wait)
			a.warn(ctx, key, warnings, d.Target(), reasonContested, fmt.Sprintf("%s keeps changing (%s), so its next repair waits %s; stop that, or run `kpkg repair --pause %s`",
				d.ObjectID, describe(d), wait.Round(time.Second), key.Name))
		}
		a.emit(ctx, key, d.Target(), reasonRepaired, fmt.Sprintf("restored %s: %s", d.ObjectID, describe(d)))
	}
	return failure
}
