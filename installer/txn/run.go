package txn

import (
	"context"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/event"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/state"
)

// Transaction is an approved plan, ready to run. The caller holds the locks of its changes.
type Transaction struct {
	Env    Env
	Intent Intent
	Graph  *Graph
	// Changes holds those that change something, in the order of Intent.Members.
	Changes []*Change
	// Planned holds what the plan found for every instance that it looked at. An abandonment has nothing there.
	Planned map[*Change]*Outcome
	// Creates holds the new objects of each change. Journalling them with the intent saves a write before each batch.
	Creates map[*Change][]object.ID
	// NewBackend returns the backend for a change's run.
	NewBackend func(*Change, *instance.Journal) Backend
	// Recheck, if set, is called once all intents are stored. An error fails the transaction.
	Recheck func(context.Context) error
	Report  event.Reporter
}

// Result is what a transaction has left of one instance.
type Result struct {
	Record *state.Record
	// Notes are the program's closing words. There are none unless the transaction has committed.
	Notes []string
	// Unchecked says why the check couldn't reach the app, if it couldn't.
	Unchecked string
}

// member is one change of a running transaction.
type member struct {
	change  *Change
	journal *instance.Journal
	backend Backend
	// forward is nil for an abandonment.
	forward *Forward
	// unwind is set once the change is being taken back.
	unwind *Unwind
	// passed says that its work and its check have succeeded, whatever becomes of the other members.
	passed bool
	// failed says that its own work has failed, as opposed to being cancelled by another's failure.
	failed bool
}

// run is a transaction under way.
type run struct {
	tx      Transaction
	members map[*Change]*member
}

// Run carries out a transaction. Unless it returns an error, every member has committed.
// After a failure it unwinds them all, or leaves them pending if it may not or can't.
func Run(ctx context.Context, tx Transaction) (map[*Change]Result, error) {
	r := &run{tx: tx, members: map[*Change]*member{}}
	if err := r.newMembers(); err != nil {
		return nil, err
	}
	err := r.execute(ctx)
	results := map[*Change]Result{}
	for c, m := range r.members {
		result := Result{Record: m.journal.Record()}
		if err == nil && m.unwind == nil && c.Op != state.OpBind {
			result.Notes, result.Unchecked = m.forward.result.Notes, m.forward.unchecked
		}
		results[c] = result
	}
	return results, err
}

func (r *run) newMembers() error {
	passes := map[*Change]*Forward{}
	for _, c := range r.tx.Changes {
		record, err := Declare(c, r.tx.Intent)
		if err == nil && c.Target != nil {
			record.Pending.Target.Input, err = record.AddInput(c.Target.Input)
		}
		if err != nil {
			return err
		}
		m := &member{change: c, journal: instance.NewJournal(record, r.tx.Env.Store.Records)}
		m.backend = r.tx.NewBackend(c, m.journal)
		if c.Op == state.OpAbandon {
			m.unwind = NewUnwind(r.tx.Env, c, m.journal, m.backend)
		} else {
			m.forward = NewForward(r.tx.Env, c, m.journal, m.backend, r.tx.Planned[c])
			passes[c] = m.forward
		}
		r.members[c] = m
	}
	Link(r.tx.Graph, passes, r.tx.Planned)
	return nil
}

func (r *run) execute(ctx context.Context) error {
	if err := r.declare(ctx); err != nil {
		return r.unfinished(err)
	}
	if err := r.perform(ctx); err != nil {
		return r.fail(ctx, err)
	}
	if err := r.finish(ctx); err != nil {
		return r.leavePending(ctx, err)
	}
	return nil
}

// each calls do for some members, side by side.
func (r *run) each(ctx context.Context, changes []*Change, do func(*member) error) error {
	return parallel.Each(ctx, changes, func(_ int, c *Change) error { return do(r.members[c]) })
}

// declare stores each member's intent, before anything else is written.
func (r *run) declare(ctx context.Context) error {
	declare := func(m *member) error {
		return m.journal.Update(ctx, func(record *state.Record) {
			record.Pending.Touched = collect.Union(record.Pending.Touched, r.tx.Creates[m.change])
		})
	}
	changes := r.tx.Changes
	if len(changes) > state.MaxListedMembers {
		// The other records will refer to this one for the list of members.
		if err := declare(r.members[changes[0]]); err != nil {
			return err
		}
		changes = changes[1:]
	}
	return r.each(ctx, changes, declare)
}

func (r *run) perform(ctx context.Context) error {
	if r.tx.Recheck != nil {
		if err := r.tx.Recheck(ctx); err != nil {
			return err
		}
	}
	if err := r.prepareProcedures(ctx); err != nil {
		return err
	}
	return r.tx.Graph.InOrder(ctx, r.tx.Changes, func(ctx context.Context, c *Change) error {
		m := r.members[c]
		r.tx.Report.Mark(event.Started, c.Key)
		err := m.perform(cluster.WithNotice(ctx, m.backend.Warn))
		m.passed = err == nil
		switch {
		case err != nil && ctx.Err() == nil:
			m.failed = true
			r.tx.Report.Mark(event.Failed, c.Key)
		case err == nil && !c.Op.Removes(): // a removal's work is its pruning
			r.tx.Report.Mark(event.Done, c.Key)
		}
		return err
	})
}

func (m *member) perform(ctx context.Context) error {
	if m.unwind != nil {
		return m.unwind.Perform(ctx)
	}
	if err := m.forward.Perform(ctx); err != nil {
		return err
	}
	if err := m.forward.copyDataID(ctx); err != nil {
		return err
	}
	if err := m.forward.Check(ctx); err != nil {
		return err
	}
	return m.forward.awaitHTTPS(ctx)
}
