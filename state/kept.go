package state

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// KeptObject is an object that its instance no longer uses, and that only a purge deletes.
type KeptObject struct {
	ObjectID
	// UID tells it from a later object of its name. Generated secrets have none, nor do the entries of older records.
	UID types.UID `json:"uid,omitempty"`
	// Owner, if set, is the instance's object that owns this one, directly or not.
	// It is kept too, as deleting it would garbage-collect this one.
	Owner ObjectID `json:"owner,omitzero"`
	// InUse says that it is no data, and is kept only while a pod needs it, or an entry that a sync leaves out may.
	InUse bool `json:"inUse,omitempty"`
}

// KeptIDs returns the identities of the kept objects.
func (r *Record) KeptIDs() []ObjectID {
	ids := make([]ObjectID, len(r.Kept))
	for i, kept := range r.Kept {
		ids[i] = kept.ObjectID
	}
	return ids
}

// KeptObject returns the entry of a kept object, or nil.
func (r *Record) KeptObject(id ObjectID) *KeptObject {
	if i := slices.IndexFunc(r.Kept, func(kept KeptObject) bool { return kept.ObjectID == id }); i >= 0 {
		return &r.Kept[i]
	}
	return nil
}

// KeptData lists what only a purge deletes: objects, and the data of dependents that have left.
func (r *Record) KeptData() []ObjectID {
	kept := r.KeptIDs()
	for _, binding := range r.Bindings {
		if binding.Released {
			kept = append(kept, ObjectID{Group: "kpkg.dev", Kind: "Binding", Name: binding.String()})
		}
	}
	return kept
}

// SetKept replaces the list of kept data, for a change that is pending. Until that commits, [Record.RestoreKept] can list again what this drops.
func (r *Record) SetKept(kept []KeptObject) {
	r.RestoreKept()
	earlier := r.Kept
	r.Kept = kept
	for _, entry := range earlier {
		if r.KeptObject(entry.ObjectID) == nil {
			r.Pending.TakenBack = append(r.Pending.TakenBack, entry)
		}
	}
}

// RestoreKept lists as kept again what the pending change had taken back.
func (r *Record) RestoreKept() {
	r.Kept, r.Pending.TakenBack = slices.Concat(r.Kept, r.Pending.TakenBack), nil
}
