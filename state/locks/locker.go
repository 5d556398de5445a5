// Package locks keeps two runs of kpkg from changing one instance at once, by Leases. It is not for import.
package locks

import (
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

const (
	// leaseDuration is how long a waiter must see a lease unchanged before it takes it over.
	leaseDuration = 12 * time.Second
	// leaseTrust is how long a holder acts on one renewal. The rest of
	// leaseDuration is for requests under way.
	leaseTrust    = 9 * time.Second
	renewInterval = 2 * time.Second
	pollInterval  = 250 * time.Millisecond
	// maxSightingGap is the most that the time between two replies counts towards
	// leaseDuration. A longer gap may be an outage, in which the holder couldn't renew either.
	maxSightingGap = time.Second
	// glanceAge is how old a list may be for [Locker.SeemsIdle].
	glanceAge = time.Second
	// releaseGrace is how long a run that is cancelled goes on trying to delete its leases.
	releaseGrace = 5 * time.Second
)

var runIDPattern = regexp.MustCompile(`^[a-z2-7]{26}$`)

// Locker takes the Leases of instances for one run of kpkg.
//
// It judges expiry by how long it has itself seen a lease unchanged, so clocks
// need not agree. A holder also locks a local file named after its run; a file
// that is there and unlocked proves the holder dead, with no wait.
type Locker struct {
	store    *state.Store
	observer *observer
	runDir   string
	// onWait is told once of each holder that is waited for. announced holds their runs.
	onWait    func(key state.Key, holder string)
	announced sync.Map
}

// New returns a locker that keeps its files in runDir.
func New(store *state.Store, runDir string, onWait func(key state.Key, holder string)) *Locker {
	return &Locker{store: store, observer: newObserver(store.Client()), runDir: runDir, onWait: onWait}
}

// Expect names an instance that the run may come to wait for. The dead leases of
// all such expire together, even for a user who may not list Leases in all namespaces.
func (l *Locker) Expect(key state.Key) { l.observer.namespace(key.Namespace) }

// Holder describes who holds an instance's lock. It is empty if nobody does, or
// if the holder is known to be dead.
func (l *Locker) Holder(ctx context.Context, key state.Key) (string, error) {
	live, _, err := l.newWaiter([]state.Key{key}, "").look(ctx, time.Now())
	live = slices.DeleteFunc(live, func(held lease) bool { return time.Since(held.renewed) > leaseDuration })
	if err != nil || len(live) == 0 {
		return "", ignoreForbidden(err)
	}
	// Any other lease is that of a run which waits its turn, and has kept its lease because it outranks the holder.
	return slices.MaxFunc(live, func(a, b lease) int { return a.claimant.since.Compare(b.claimant.since) }).claimant.description, nil
}

// SeemsIdle reports whether no lease, live or dead, named the instance a moment ago.
// Calls for many instances cost each namespace about one request a second.
func (l *Locker) SeemsIdle(ctx context.Context, key state.Key) (bool, error) {
	live, dead, err := l.newWaiter([]state.Key{key}, "").look(ctx, time.Now().Add(-glanceAge))
	return len(live)+len(dead) == 0, ignoreForbidden(err)
}

// AwaitIdle waits, without writing, until no live run holds the instance. It
// reports whether a run has left a lease behind for it.
func (l *Locker) AwaitIdle(ctx context.Context, key state.Key) (leftover bool, err error) {
	w := l.newWaiter([]state.Key{key}, "")
	dead, err := w.await(ctx, func(claimant) bool { return true })
	return len(dead) > 0, ignoreForbidden(w.explain(ctx, err))
}

// Abandoned returns the instances in a namespace whose leases a run on this machine held when it died,
// or that have no holder. It makes no request if no run has died here.
func (l *Locker) Abandoned(ctx context.Context, namespace string) ([]state.Key, error) {
	runs, _ := os.ReadDir(l.runDir) // there is no folder before the first run
	if !slices.ContainsFunc(runs, func(run os.DirEntry) bool { return l.diedHere(run.Name()) }) {
		return nil, nil
	}
	leases, err := l.observer.list(ctx, namespace, time.Now())
	var keys []state.Key
	for _, seen := range leases {
		if run := seen.claimant.run; run == "" || l.diedHere(run) {
			keys = collect.Union(keys, seen.where(func(key state.Key) bool { return pkgformat.ValidateInstanceName(key.Name) == nil }))
		}
	}
	return keys, err
}

// ignoreForbidden lets a user who may not read Leases go on to a plan, which names all that they lack.
func ignoreForbidden(err error) error {
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

func (l *Locker) diedHere(run string) bool {
	if !runIDPattern.MatchString(run) {
		return false
	}
	file := flock.New(filepath.Join(l.runDir, run), flock.SetFlag(os.O_RDONLY))
	locked, err := file.TryRLock()
	return err == nil && locked && file.Unlock() == nil
}

// startRun names a run and locks its file. Without the file, the next run
// here would only have to wait like any other, so failure is no error.
func (l *Locker) startRun() (string, *flock.Flock) {
	run := strings.ToLower(rand.Text())
	file := flock.New(filepath.Join(l.runDir, run))
	_ = os.MkdirAll(l.runDir, 0o700)
	if locked, _ := file.TryLock(); !locked {
		_ = os.Remove(file.Path())
	}
	entries, _ := os.ReadDir(l.runDir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > 7*24*time.Hour && l.diedHere(entry.Name()) {
			_ = os.Remove(filepath.Join(l.runDir, entry.Name()))
		}
	}
	return run, file
}
