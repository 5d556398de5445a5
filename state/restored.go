package state

import (
	"cmp"
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// maxClockSkew is how far a user's clock may be behind the server's.
const maxClockSkew = 10 * time.Minute

// noteHead finds whether the head that a record was read from is a copy.
func (r *Record) noteHead(head metav1.ObjectMeta) {
	r.uid = head.UID
	if r.Namespace == "" {
		r.Namespace = r.Key.Namespace
	}
	isCopy := r.HeadUID != head.UID
	if r.HeadUID == "" {
		// An original is made no later than its first change.
		isCopy = len(r.History) > 0 && head.CreationTimestamp.After(r.History[len(r.History)-1].Time.Add(maxClockSkew))
	}
	if isCopy || r.isElsewhere() {
		r.Restored, r.IsCopy = head.CreationTimestamp.Time, true
	}
}

func (r *Record) isElsewhere() bool { return !r.Key.ClusterScoped() && r.Namespace != r.Key.Namespace }

// restoreTime is how long before or after a record a backup tool may be restoring its objects.
const restoreTime = time.Hour

// RestoredWith reports whether an object was made when the record was restored.
func (r *Record) RestoredWith(obj metav1.Object) bool {
	return !r.Restored.IsZero() && obj.GetCreationTimestamp().Sub(r.Restored).Abs() <= restoreTime
}

// IsMoved reports whether the installed objects were made for another namespace.
func (r *Record) IsMoved() bool { return r.Current() != nil && r.Current().Moved }

// LoadMoved reads a record that was saved in another namespace, which its Namespace still names. It returns [ErrChanged] for any other.
func (s *Store) LoadMoved(ctx context.Context, key Key) (*Record, error) {
	head, err := s.secrets(key.Namespace).get(ctx, headName(key.Name))
	if head == nil {
		return nil, cmp.Or(readError(key.Namespace, err), ErrChanged)
	}
	r, err := s.decodeAnywhere(ctx, key, head)
	if err == nil && !r.isElsewhere() {
		return nil, ErrChanged
	}
	return r, err
}
