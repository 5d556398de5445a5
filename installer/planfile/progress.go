package planfile

import (
	"context"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/apart"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/state"
)

// Progress is how far runs of a saved plan have come, as the records tell.
type Progress struct {
	// Done maps the instances whose changes have committed to the transactions.
	Done map[state.Key]string
	// tried holds those whose changes are unfinished, or were undone.
	tried map[state.Key]bool
	// ranNow says that this command has run some of it, and so knows why others are left out.
	ranNow bool
}

// Begun reports whether any run has written anything.
func (p *Progress) Begun() bool { return len(p.Done)+len(p.tried) > 0 }

// Ran adds what a run has done.
func (p *Progress) Ran(fates map[state.Key]apart.Fate) {
	for key, fate := range fates {
		p.ranNow = true
		if fate.End == apart.Committed {
			p.Done[key] = fate.Transaction
		} else if fate.Transaction != "" {
			p.tried[key] = true
		}
	}
}

// Progress reads the records of the plan's instances. Unless the store is a preview's, it tidies those of a run that was killed once it had committed.
func (f *File) Progress(ctx context.Context, store *instance.Store) (*Progress, error) {
	keys := make([]state.Key, len(f.Changes))
	for i, c := range f.Changes {
		keys[i] = c.Key()
	}
	instances, err := store.LoadEach(ctx, keys)
	if err != nil {
		return nil, err
	}
	progress := &Progress{Done: map[state.Key]string{}, tried: map[state.Key]bool{}}
	var untidy []*state.Record
	for i, c := range f.Changes {
		record := instances[i].Record
		if transaction, done := f.committed(c, record); done {
			progress.Done[c.Key()] = transaction
			if instances[i].Untidy && record.Pending == nil && !store.Preview {
				untidy = append(untidy, record)
			}
		} else if f.isPending(record) || slices.ContainsFunc(record.History, func(e state.Event) bool { return f.made(e.Transaction) }) {
			progress.tried[c.Key()] = true
		}
	}
	return progress, parallel.Each(ctx, untidy, func(_ int, record *state.Record) error {
		return store.LockUnchanged(ctx, record, func(ctx context.Context) error { return store.Tidy(ctx, record) })
	})
}

func (f *File) made(transaction string) bool {
	return len(transaction) > len(f.ID) && strings.HasPrefix(transaction, f.ID)
}

func (f *File) isPending(record *state.Record) bool {
	return record.Pending != nil && f.made(record.Pending.Transaction)
}

// committed finds the transaction that has made a change. One that resumes or abandons an earlier transaction keeps its ID.
func (f *File) committed(c Change, record *state.Record) (transaction string, found bool) {
	wanted := state.OutcomeDone
	if c.Operation == state.OpAbandon {
		wanted = state.OutcomeUndone
	}
	for _, event := range record.History {
		isOurs := f.made(event.Transaction) || event.Transaction == c.Unfinished
		if isOurs && event.Outcome == wanted {
			return event.Transaction, true
		}
	}
	return "", c.Operation == state.OpPurge && !record.Stored()
}
