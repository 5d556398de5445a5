package txn

import (
	"context"
	"slices"

	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/event"
	"kpkg.dev/kpkg/state"
)

// finish prunes, and then ends the change in every record.
//
// One write decides the commit, that of the first member. The others are marked as prepared before it,
// and whoever reads a prepared record later asks the first member's whether the transaction has committed.
func (r *run) finish(ctx context.Context) error {
	err := r.tx.Graph.DependentsFirst(ctx, r.tx.Changes, func(ctx context.Context, c *Change) error {
		err := r.members[c].prune(ctx)
		if err == nil {
			r.tx.Report.Mark(event.Done, c.Key)
		}
		return err
	})
	if err != nil {
		return err
	}
	first, others := r.members[r.tx.Changes[0]], r.tx.Changes[1:]
	if err := r.each(ctx, others, func(m *member) error { return m.prepare(ctx) }); err != nil {
		return err
	}
	if err := r.end(ctx, first); err != nil {
		return err
	}
	return r.each(ctx, others, func(m *member) error { return r.end(ctx, m) })
}

// prune deletes what is no longer wanted, and puts the result in the journal for the commit to save.
func (m *member) prune(ctx context.Context) error {
	if m.unwind == nil {
		if _, err := m.forward.Prune(ctx); err != nil {
			return err
		}
		return m.stageResult()
	}
	if _, err := m.unwind.Prune(ctx); err != nil {
		return err
	}
	if err := m.unwind.AwaitRestored(ctx); err != nil && ctx.Err() == nil {
		m.backend.Warn("its objects are restored, but not ready: " + err.Error())
	}
	return nil
}

func (m *member) stageResult() (err error) {
	record, result := m.journal.Record(), m.forward.Result()
	record.Pending.Bindings = m.forward.server.Bindings()
	if m.change.Target == nil {
		return nil
	}
	revision := record.Pending.Target
	if m.change.Key.ClusterScoped() {
		revision.Relations.Exports = result.Exports
	}
	if result.Chart != nil {
		revision.Relations.SharedCRDs = result.Chart.SharedCRDs
	}
	dropOldSteps(record, result.Steps)
	revision.Output, err = record.AddOutput(result.Output())
	return err
}

// dropOldSteps bounds a record's steps, by dropping the oldest that its program no longer names.
func dropOldSteps(record *state.Record, named []string) {
	excess := len(record.Steps) - effects.MaxSteps
	record.DropSteps(func(step state.Step) bool {
		if excess <= 0 || step.Scope != "" || slices.Contains(named, step.Name) {
			return false
		}
		excess--
		return true
	})
}

func (m *member) prepare(ctx context.Context) error {
	if m.unwind != nil {
		return nil
	}
	return m.journal.Update(ctx, func(record *state.Record) { record.Pending.Prepared = true })
}

// end commits a member's change, or records that it was undone.
func (r *run) end(ctx context.Context, m *member) error {
	c := m.change
	err := m.journal.Update(ctx, func(record *state.Record) {
		if m.unwind == nil {
			record.Commit()
			return
		}
		// A first install's values come back with its data, unless they may be why it failed.
		if m.passed && c.Latest == nil && len(record.Kept) > 0 {
			record.Undone = record.Pending.Target
		}
		record.Abandon()
	})
	if err != nil {
		return err
	}
	record := m.journal.Record()
	if c.Untidy || c.Record.Pending != nil || c.Record.HasParts() || record.HasParts() {
		// Parts that stay are harmless, and the next change deletes them.
		_ = r.tx.Env.Store.Records.Tidy(ctx, record)
	}
	return nil
}
