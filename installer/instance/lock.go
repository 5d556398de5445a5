package instance

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/state"
)

// ErrStale says that something which a plan relied on changed before the locks were taken. Nothing was done; plan again.
var ErrStale = errors.New("another run changed the same instance since the plan was made")

// Lock calls work while it holds the keys' locks. Requests in work's context are sent only while the locks are surely held.
func (s *Store) Lock(ctx context.Context, keys []state.Key, work func(context.Context) error) error {
	host, _ := os.Hostname() // only for display
	holder := fmt.Sprintf("%s on %s (pid %d) since %s", s.User(), host, os.Getpid(), time.Now().Format(time.DateTime))
	waiting, cancel := cluster.WithTimeout(ctx, s.Timeout)
	defer cancel()
	lock, err := s.Locks.Acquire(waiting, keys, holder)
	if err != nil {
		return err
	}
	defer lock.Release(ctx)
	return work(cluster.WithGuard(ctx, lock.Check))
}

// CheckUnchanged returns [ErrStale] if any of the records has been written since it was read.
func (s *Store) CheckUnchanged(ctx context.Context, records ...*state.Record) error {
	return parallel.Each(ctx, records, func(_ int, record *state.Record) error {
		changed, err := s.Records.Changed(ctx, record)
		if changed && err == nil {
			return ErrStale
		}
		return err
	})
}

// LockUnchanged calls work under one record's lock, unless the record has changed since it was read.
func (s *Store) LockUnchanged(ctx context.Context, record *state.Record, work func(context.Context) error) error {
	return s.Lock(ctx, []state.Key{record.Key}, func(ctx context.Context) error {
		if err := s.CheckUnchanged(ctx, record); err != nil {
			return err
		}
		return work(ctx)
	})
}

// Save writes a record that was read and then amended, outside any transaction.
func (s *Store) Save(ctx context.Context, record *state.Record) error {
	return s.LockUnchanged(ctx, record, func(ctx context.Context) error { return s.Records.Save(ctx, record) })
}

// Tidy saves a record again, and deletes the parts that it no longer uses. The caller holds its lock.
func (s *Store) Tidy(ctx context.Context, record *state.Record) error {
	if !record.Stored() {
		return nil
	}
	if err := s.Records.Save(ctx, record); err != nil {
		return err
	}
	return s.Records.Tidy(ctx, record)
}

// TidyAbandoned tidies the instances in a namespace whose locks a run on this machine held when it was killed.
// It reports no failure, as the next change to such an instance does the same.
func (s *Store) TidyAbandoned(ctx context.Context, namespace string) {
	keys, _ := s.Locks.Abandoned(ctx, namespace)
	records := make([]*state.Record, len(keys))
	_ = parallel.Each(ctx, keys, func(i int, key state.Key) error {
		inst, err := s.Read(ctx, key)
		if err == nil && inst.Record.Pending == nil {
			records[i] = inst.Record
		}
		return nil
	})
	records = slices.DeleteFunc(records, func(record *state.Record) bool { return record == nil })
	if len(records) == 0 {
		return
	}
	finished := make([]state.Key, len(records))
	for i, record := range records {
		finished[i] = record.Key
	}
	_ = s.Lock(ctx, finished, func(ctx context.Context) error {
		return parallel.Each(ctx, records, func(_ int, record *state.Record) error {
			if s.CheckUnchanged(ctx, record) == nil {
				_ = s.Tidy(ctx, record)
			}
			return nil
		})
	})
}
