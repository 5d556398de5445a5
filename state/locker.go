package state

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// OutageLimit is how long a run waits for a lease that it can't renew, before it takes it for lost.
const OutageLimit = 90 * time.Second

const (
	// leaseDuration is how long a waiter must see a lease unchanged before it takes it over.
	leaseDuration = 12 * time.Second
	// leaseTrust is how long a holder acts on one renewal. The rest of
	// leaseDuration is for requests under way.
	leaseTrust    = 9 * time.Second
	renewInterval = 2 * time.Second
	pollInterval  = 250 * time.Millisecond
	// maxSightingGap is the most that the time between two sightings of a lease counts towards
	// leaseDuration. A longer gap may be an outage, in which the holder couldn't renew either.
	maxSightingGap = time.Second
	// releaseGrace is how long a run that is cancelled goes on trying to delete its leases.
	releaseGrace = 5 * time.Second

	leasesAtOnce     = 32
	holderAnnotation = "kpkg.dev/holder"
)

var runIDPattern = regexp.MustCompile(`^[a-z2-7]{26}$`)

// Locker takes the Leases of instances for one run of kpkg.
//
// It judges expiry by how long it has itself seen a lease unchanged, so clocks
// need not agree. A holder also locks a local file named after its run; a file
// that is there and unlocked proves the holder dead, with no wait.
type Locker struct {
	store  *Store
	runDir string
	// onWait is told once of each holder that is waited for.
	onWait func(key Key, holder string)

	mu   sync.Mutex
	seen map[Key]*sighting
}

type sighting struct {
	resourceVersion, run string
	last                 time.Time
	// unchanged is for how long the lease has been seen at resourceVersion.
	unchanged time.Duration
	announced bool
}

// NewLocker returns a locker that keeps its files in runDir.
func NewLocker(store *Store, runDir string, onWait func(key Key, holder string)) *Locker {
	return &Locker{store: store, runDir: runDir, onWait: onWait, seen: map[Key]*sighting{}}
}

// Holder describes who holds an instance's lock. It is empty if nobody does, or
// if the holder is known to be dead.
func (l *Locker) Holder(ctx context.Context, key Key) (string, error) {
	lease, err := l.store.leases(key.Namespace).get(ctx, headName(key.Name))
	if err != nil || l.free(key, lease) || time.Since(renewTime(lease)) > leaseDuration {
		return "", ignore(err, apierrors.IsForbidden)
	}
	return lease.Annotations[holderAnnotation], nil
}

// AwaitIdle waits, without writing, until no live run holds the instance. It
// reports whether a dead run has left its lease behind.
func (l *Locker) AwaitIdle(ctx context.Context, key Key) (leftover bool, err error) {
	lease, err := l.awaitFree(ctx, key)
	return lease != nil, ignore(err, apierrors.IsForbidden)
}

// Abandoned returns the instances in a namespace whose leases a run on this machine held when it died.
// It makes no request if no run has died here.
func (l *Locker) Abandoned(ctx context.Context, namespace string) ([]Key, error) {
	runs, _ := os.ReadDir(l.runDir) // there is no folder before the first run
	if !slices.ContainsFunc(runs, func(run os.DirEntry) bool { return l.diedHere(run.Name()) }) {
		return nil, nil
	}
	var keys []Key
	err := l.store.leases(namespace).each(ctx, recordLabel+"="+lockRecord, func(lease *coordinationv1.Lease) error {
		if l.diedHere(runOf(lease)) {
			keys = append(keys, Key{Namespace: namespace, Name: lease.Labels[InstanceLabel]})
		}
		return nil
	})
	return keys, err
}

// awaitFree returns nil, or a lease that may be taken over.
func (l *Locker) awaitFree(ctx context.Context, key Key) (*coordinationv1.Lease, error) {
	for holder := ""; ; {
		lease, err := l.store.leases(key.Namespace).get(ctx, headName(key.Name))
		if holder != "" && ctx.Err() != nil {
			return nil, fmt.Errorf("%s is locked by %s: %w", key.Name, holder, context.Cause(ctx))
		}
		if err != nil || l.free(key, lease) {
			return lease, err
		}
		holder = cmp.Or(lease.Annotations[holderAnnotation], "another run")
		l.mu.Lock()
		first := !l.seen[key].announced
		l.seen[key].announced = true
		l.mu.Unlock()
		if first {
			l.onWait(key, holder)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pollInterval):
		}
	}
}

func (l *Locker) free(key Key, lease *coordinationv1.Lease) bool {
	if lease == nil || runOf(lease) == "" || l.diedHere(runOf(lease)) {
		return true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	seen := l.seen[key]
	if seen == nil || seen.run != runOf(lease) {
		seen = &sighting{run: runOf(lease)}
		l.seen[key] = seen
	}
	if seen.resourceVersion == lease.ResourceVersion {
		seen.unchanged += min(time.Since(seen.last), maxSightingGap)
	} else {
		seen.resourceVersion, seen.unchanged = lease.ResourceVersion, 0
	}
	seen.last = time.Now()
	return seen.unchanged > leaseDuration
}

func runOf(lease *coordinationv1.Lease) string {
	if lease.Spec.HolderIdentity == nil {
		return ""
	}
	return *lease.Spec.HolderIdentity
}

func renewTime(lease *coordinationv1.Lease) time.Time {
	if lease.Spec.RenewTime == nil {
		return time.Time{}
	}
	return lease.Spec.RenewTime.Time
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
