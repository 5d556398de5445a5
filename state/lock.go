package state

import (
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// OutageLimit is how long a run waits for a lease that it can't renew, before it takes it for lost.
const OutageLimit = 90 * time.Second

// LockSelector matches the Leases that are locks.
const LockSelector = recordLabel + "=" + lockRecord

// ErrLockLost says that another run has taken a lease, or that one has gone unrenewed for [OutageLimit].
var ErrLockLost = errors.New("the lock has expired, as this run was paused or cut off from the cluster for too long")

// LockMeta returns the name and labels of the Lease that locks one instance.
func LockMeta(key Key) metav1.ObjectMeta { return recordMeta(key, headName(key.Name), lockRecord) }

// IsLock reports whether a Lease matches [LockSelector].
func IsLock(lease metav1.Object) bool { return lease.GetLabels()[recordLabel] == lockRecord }

// SummaryMayBeStale reports whether this store's last save of a record may have written the head and not the public summary.
func (s *Store) SummaryMayBeStale(key Key) bool {
	_, stale := s.staleSummaries.Load(key)
	return stale
}

// Client returns what the store was made with.
func (s *Store) Client() Client { return s.client }
