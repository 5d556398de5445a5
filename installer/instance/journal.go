package instance

import (
	"context"

	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// Journal is one pass's own copy of a record, with its change pending.
// It has one writer at a time, which may be any goroutine.
type Journal struct {
	record *state.Record
	// store is nil if the journal is only in memory.
	store *state.Store
}

// NewJournal returns a journal whose updates are durable.
func NewJournal(record *state.Record, store *state.Store) *Journal {
	return &Journal{record: record, store: store}
}

// NewMemoryJournal returns a journal that writes nothing to the cluster, as a plan needs.
func NewMemoryJournal(record *state.Record) *Journal { return &Journal{record: record} }

// Record returns the record as it is now. A change made to it directly is saved with the next update.
func (j *Journal) Record() *state.Record { return j.record }

// Pending returns the record's pending change.
func (j *Journal) Pending() *state.Pending { return j.record.Pending }

// Touched returns the objects that the change may have written.
func (j *Journal) Touched() sets.Set[object.ID] { return sets.New(j.record.Pending.Touched...) }

// Update changes the record and saves it. After a failure the journal is as it was, so it never claims more than the cluster has.
func (j *Journal) Update(ctx context.Context, change func(*state.Record)) error {
	if j.store == nil {
		change(j.record)
		return nil
	}
	next, err := j.record.Clone()
	if err != nil {
		return err
	}
	change(next)
	ctx, done := cluster.Shield(ctx)
	defer done()
	if err := j.store.Save(ctx, next); err != nil {
		return err
	}
	j.record = next
	return nil
}

// PassNoReturn journals that the change can no longer be undone. The first reason stays.
func (j *Journal) PassNoReturn(ctx context.Context, why string) error {
	if j.Pending().NoReturn != "" {
		return nil
	}
	return j.Update(ctx, func(record *state.Record) { record.Pending.NoReturn = why })
}
