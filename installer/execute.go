package installer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/state"
)

// ErrStale says that a record changed between the plan and the lock. Nothing was done; plan again.
var ErrStale = errors.New("another run changed the same instance since the plan was made")

// Result is what a transaction did.
type Result struct {
	// Transaction is empty if there was nothing to do.
	Transaction string `json:"transaction,omitempty"`
	Notes       []Note `json:"notes,omitempty"`
	// Records holds the members' records as they now are, after a failure too.
	Records []*state.Record `json:"-"`
}

// Note is a package's closing word to the user.
type Note struct {
	Instance string `json:"instance"`
	Text     string `json:"text"`
}

// transaction is a plan being executed, under its locks.
type transaction struct {
	*Installer
	plan *Plan
	runs map[*member]*run
}

// Execute carries out a plan. The result is never nil.
func (in *Installer) Execute(ctx context.Context, p *Plan) (*Result, error) {
	tx := &transaction{Installer: in, plan: p, runs: map[*member]*run{}}
	err := p.Err()
	if err == nil {
		err = tx.execute(ctx)
	}
	result := &Result{}
	for _, m := range p.members {
		record := m.record
		if r := tx.runs[m]; r != nil {
			record, result.Transaction = r.ledger, p.transaction
			for _, text := range r.result.notes {
				if err == nil && !r.unwinding && m.op != state.OpBind {
					result.Notes = append(result.Notes, Note{m.key.Name, text})
				}
			}
		}
		result.Records = append(result.Records, record)
	}
	return result, in.secrets.error(err)
}

func (tx *transaction) execute(ctx context.Context) error {
	var locked []*member
	for _, m := range tx.plan.members {
		// A provider that stays as it is must still not be removed under a dependent that arrives.
		if m.untidy || m.planned.changes() || slices.ContainsFunc(m.dependents, func(d *member) bool { return d.planned.changes() }) {
			locked = append(locked, m)
		}
	}
	if len(locked) > 0 {
		if err := kube.Each(ctx, tx.plan.Namespaces, func(_ int, name string) error { return tx.Cluster.CreateNamespace(ctx, name) }); err != nil {
			return fmt.Errorf("creating a namespace: %w", err)
		}
		if err := tx.underLock(ctx, locked, tx.change); err != nil {
			return err
		}
	}
	if len(tx.plan.changing) == 0 {
		tx.tidyAbandoned(ctx, tx.plan.members)
	}
	return kube.Each(ctx, tx.plan.members, func(_ int, m *member) error {
		if !m.awaited || tx.NoWait || tx.runs[m] != nil {
			return nil
		}
		return newExecutor(&run{member: m, in: tx.Installer}).await(ctx, readiness(m.planned.result.made.items()))
	})
}

// underLock calls work while holding the members' locks, if their records are as they were read.
func (in *Installer) underLock(ctx context.Context, members []*member, work func(context.Context) error) error {
	keys := keysOf(members)
	host, _ := os.Hostname() // only for display
	holder := fmt.Sprintf("%s on %s (pid %d) since %s", in.user(), host, os.Getpid(), time.Now().Format(time.DateTime))
	waiting, cancel := bounded(ctx, in.Timeout)
	defer cancel()
	lock, err := in.locker.Acquire(waiting, keys, holder)
	if err != nil {
		return err
	}
	defer lock.Release(ctx)
	ctx = kube.WithGuard(ctx, lock.Check)
	err = kube.Each(ctx, members, func(_ int, m *member) error {
		if m.record == nil {
			return nil
		}
		if changed, err := in.store.Changed(ctx, m.record); changed || err != nil {
			return cmp.Or(err, ErrStale)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return work(ctx)
}

func keysOf(members []*member) []state.Key {
	keys := make([]state.Key, len(members))
	for i, m := range members {
		keys[i] = m.key
	}
	return keys
}

func (tx *transaction) change(ctx context.Context) error {
	err := kube.Each(ctx, tx.plan.members, func(_ int, m *member) error {
		if !m.untidy || m.planned.changes() {
			return nil
		}
		return tx.tidy(ctx, m)
	})
	members := tx.plan.changing
	if err != nil || len(members) == 0 {
		return err
	}
	if err := tx.applySharing(ctx); err != nil {
		return err
	}
	var warming sync.WaitGroup
	warm, stopWarming := context.WithCancel(ctx)
	defer warming.Wait()
	defer stopWarming()
	if err := tx.declare(ctx, func(m *member) { warming.Go(func() { tx.warm(warm, m) }) }); err != nil {
		return tx.stopped(err)
	}
	err = inOrder(ctx, members, func(ctx context.Context, m *member) error {
		r := tx.runs[m]
		ctx = kube.WithNotice(ctx, func(text string) { r.world.tell(newsWarning, text) })
		tx.reportProgress(EventStarted, m.key, "")
		err := r.perform(ctx)
		if err == nil {
			err = r.copyDataID(ctx)
		}
		if err == nil {
			err = r.check(ctx)
		}
		r.succeeded = err == nil
		switch {
		case err != nil && ctx.Err() == nil:
			tx.reportProgress(EventFailed, m.key, "")
		case err == nil && !m.op.Removes(): // a removal's work is its pruning
			tx.reportProgress(EventDone, m.key, "")
		}
		return err
	})
	if err != nil {
		return tx.fail(ctx, err)
	}
	if err := tx.finish(ctx); err != nil {
		return tx.leave(ctx, err)
	}
	return nil
}

// declare writes each member's intent, before anything else is touched.
func (tx *transaction) declare(ctx context.Context, idle func(*member)) error {
	intent := state.Pending{
		Transaction: tx.plan.transaction, Members: keysOf(tx.plan.changing), User: tx.user(), Started: time.Now().UTC().Truncate(time.Millisecond),
	}
	for _, m := range tx.plan.changing {
		r, err := tx.newRun(m, intent)
		if err != nil {
			return err
		}
		newExecutor(r).idle = sync.OnceFunc(func() { idle(m) })
		tx.runs[m] = r
	}
	return kube.Each(ctx, tx.plan.changing, func(_ int, m *member) error {
		ledger := tx.runs[m].ledger
		if m.target != nil {
			var err error
			if ledger.Pending.Target.Input, err = ledger.AddInput(m.target.input); err != nil {
				return err
			}
		}
		// Writing what the plan foresaw now saves a write before each batch.
		var foreseen []kube.ID
		for _, change := range m.planned.objects {
			if change.Action == ActionCreate || change.Action == ActionUpdate && m.op != state.OpRun {
				foreseen = append(foreseen, change.ObjectID)
			}
		}
		ledger.Pending.Touched = union(ledger.Pending.Touched, foreseen)
		return tx.store.Save(ctx, ledger)
	})
}

// finish prunes, and ends the transaction in every record. The first member's
// write decides: the others are prepared before it, and follow it.
func (tx *transaction) finish(ctx context.Context) error {
	members := tx.plan.changing
	err := dependentsFirst(ctx, members, func(ctx context.Context, m *member) (err error) {
		defer func() {
			if err == nil {
				tx.reportProgress(EventDone, m.key, "")
			}
		}()
		r := tx.runs[m]
		if err := r.prune(ctx); err != nil {
			return err
		}
		if r.unwinding {
			if err := r.awaitRestored(ctx); err != nil && ctx.Err() == nil {
				r.world.tell(newsWarning, "its objects are restored, but not ready: "+err.Error())
			}
			return nil
		}
		r.ledger.Pending.Bindings = r.bindings()
		if m.target != nil {
			if m.key.ClusterScoped() {
				r.ledger.Pending.Target.Relations.Exports = r.result.exports
			}
			var err error
			if r.ledger.Pending.Target.Output, err = r.ledger.AddOutput(r.result.output()); err != nil {
				return err
			}
			retireSteps(r.ledger, r.result.steps)
		}
		return nil
	})
	if err != nil {
		return err
	}
	err = kube.Each(ctx, members[1:], func(_ int, m *member) error {
		if r := tx.runs[m]; !r.unwinding {
			return r.world.journal(ctx, func(record *state.Record) { record.Pending.Prepared = true })
		}
		return nil
	})
	end := func(_ int, m *member) error {
		r, end := tx.runs[m], (*state.Record).Commit
		if r.unwinding {
			end = (*state.Record).Abandon
		}
		// The values of an install that failed by itself may be its fault, and must not come back.
		if r.unwinding && r.succeeded && m.latest == nil && len(r.ledger.Kept) > 0 {
			r.ledger.Undone = r.ledger.Pending.Target
		}
		if err := r.world.journal(ctx, end); err != nil {
			return err
		}
		// Parts that stay are harmless, and the next change deletes them.
		if m.untidy || m.record.Pending != nil || m.record.HasParts() || r.ledger.HasParts() {
			_ = tx.store.Tidy(ctx, r.ledger)
		}
		return nil
	}
	if err == nil {
		err = end(0, members[0])
	}
	if err != nil {
		return err
	}
	return kube.Each(ctx, members[1:], end)
}
