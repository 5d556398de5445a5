package txn

import (
	"context"

	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/state"
)

// Committed returns the outcome of a provider whose change has committed in an earlier transaction of the same plan.
// Its dependents then get what the real run has exported and bound, and not what the plan foresaw.
func (o *Outcome) Committed(ctx context.Context, store *instance.Store, record *state.Record) (*Outcome, error) {
	output, err := store.Records.Output(ctx, record, record.Current())
	change, committed := *o.change, *o
	change.Record = record
	committed.change, committed.exports, committed.bindings = &change, output.Exports, nil
	return &committed, err
}
