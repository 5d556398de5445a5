package apart

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/event"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/serve"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/state"
)

// transactionsAtOnce bounds the programs that are in memory together, as one transaction does for its members.
const transactionsAtOnce = 32

// ErrSomeFailed ends a run in which all is done but for the members whose fates say otherwise.
var ErrSomeFailed = errors.New("some instances have failed")

// End is how a member's change has ended.
type End int

// The ends.
const (
	// NotBegun is for a member that the run didn't come to, or that had nothing to change.
	NotBegun End = iota
	Committed
	// Failed is for a member that is at fault, or that may be.
	Failed
	// Undone and Unfinished are for a member whose transaction has failed for another reason.
	Undone
	Unfinished
)

// Fate is what has become of one member.
type Fate struct {
	// Result is zero unless its transaction has begun.
	txn.Result
	End         End
	Transaction string
	// Err is why it has failed, with no secret in it.
	Err error
	// Culprit is the member whose failure has stopped this one, if any has.
	Culprit state.Key
}

// Run is one execution of a plan.
type Run struct {
	plan     *plan.Plan
	apart    bool
	idPrefix string
	store    *instance.Store
	rechecks parallel.Shared[struct{}, struct{}]

	mu    sync.Mutex
	fates map[state.Key]Fate
	// outcomes holds what stands in for each member in the transactions that it is no part of.
	outcomes map[*txn.Change]*txn.Outcome
	// stop is the error that ends the whole run. Stale is one that calls for another plan.
	stop, stale error
}

// New returns a run that has done nothing. Unless apart is set, the plan is one transaction. The prefix starts each new transaction's ID.
func New(p *plan.Plan, apart bool, idPrefix string, store *instance.Store) *Run {
	r := &Run{plan: p, apart: apart, idPrefix: idPrefix, store: store, fates: map[state.Key]Fate{}, outcomes: map[*txn.Change]*txn.Outcome{}}
	for _, m := range p.Members {
		r.outcomes[m.Change] = m.Outcome
	}
	return r
}

// Fates returns those of the members that the run has come to. Nothing may be running.
func (r *Run) Fates() map[state.Key]Fate { return r.fates }

// OnlyTransaction returns the ID of the run's transaction. It is empty if it has had none, or several.
func (r *Run) OnlyTransaction() (id string) {
	for _, fate := range r.fates {
		if fate.Transaction != "" && id != "" && fate.Transaction != id {
			return ""
		}
		id = max(id, fate.Transaction)
	}
	return id
}

// Transact runs the plan's transactions, side by side as far as their order allows. The caller holds the locks.
// Base has what they share: the environment, the backends and the reporter. Apart, a member's failure is only in its fate.
func (r *Run) Transact(ctx context.Context, base txn.Transaction) error {
	groups := []*group{{members: r.plan.Changing()}}
	if r.apart {
		groups = split(r.plan)
	}
	parallel.After(groups, func(g *group) []*group { return g.after }, transactionsAtOnce, func(g *group) {
		if tx, ready := r.prepare(g, base, len(groups) == 1); ready {
			r.run(ctx, g, tx)
		}
	})
	if err := cmp.Or(r.stop, r.stale); err != nil {
		return err
	}
	return parallel.Each(ctx, r.plan.Changing(), func(_ int, m *plan.Member) error { return r.noteBoundAhead(ctx, m.Change) })
}

// noteBoundAhead records as undone a first install that one provider has bound, and that another's failure has kept from beginning.
// Only a record tells such a dependent, whose binding may be released, from one that was forgotten and still runs.
func (r *Run) noteBoundAhead(ctx context.Context, c *txn.Change) error {
	hasBound := func(provider *txn.Change) bool {
		fate := r.fates[provider.Key]
		return fate.End == Committed && fate.Record.BindingOf(c.Key, c.Namespace) != nil
	}
	if r.fates[c.Key].End != NotBegun || c.Present() || c.Target == nil || !slices.ContainsFunc(r.plan.Graph.Providers(c), hasBound) {
		return nil
	}
	record, err := txn.Declare(c, r.intent(r.idPrefix+txn.ID(nil), []*txn.Change{c}))
	if err != nil {
		return err
	}
	record.Abandon()
	return r.store.Records.Save(ctx, record)
}

func (r *Run) intent(id string, changes []*txn.Change) txn.Intent {
	return txn.Intent{Transaction: id, Members: txn.Keys(changes), User: r.store.User(), Started: time.Now().UTC().Truncate(time.Millisecond)}
}

// prepare returns a group's transaction, unless the run has stopped or a group that it follows has not committed.
func (r *Run) prepare(g *group, tx txn.Transaction, isWhole bool) (_ txn.Transaction, ready bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, earlier := range g.after {
		if fate := r.fates[earlier.members[0].Change.Key]; fate.End != Committed {
			for _, m := range g.members {
				if r.fates[m.Change.Key].End != Failed {
					r.fates[m.Change.Key] = Fate{Culprit: fate.Culprit}
				}
			}
			return tx, false
		}
	}
	tx.Graph, tx.Changes, tx.Planned, tx.Creates = r.plan.Graph, g.changes(), maps.Clone(r.outcomes), map[*txn.Change][]object.ID{}
	for _, m := range g.members {
		tx.Creates[m.Change] = m.Creates()
	}
	id := txn.ID(tx.Changes)
	if isWhole {
		id = r.plan.ID
	}
	if !slices.ContainsFunc(tx.Changes, func(c *txn.Change) bool { return c.Record.Pending != nil && c.Record.Pending.Transaction == id }) {
		id = r.idPrefix + id
	}
	tx.Intent = r.intent(id, tx.Changes)
	// Of two runs that hold different locks, each stores its intent and then looks for the other's, so at least one sees it.
	if r.plan.Assumptions != nil && slices.ContainsFunc(tx.Changes, crossesLocks) {
		tx.Recheck = r.recheck
	}
	return tx, r.stop == nil && r.stale == nil
}

// crossesLocks reports whether a run that holds none of this one's locks can break what a change assumes, at the same moment.
// That is so around a cluster-scoped instance, whose dependents can't take its lock.
func crossesLocks(c *txn.Change) bool {
	return c.Key.ClusterScoped() || slices.ContainsFunc(c.ProviderKeys(), state.Key.ClusterScoped)
}

// recheck lets the transactions that are waiting for one share a check.
func (r *Run) recheck(ctx context.Context) error {
	_, err := r.rechecks.Read(ctx, struct{}{}, func() (struct{}, error) { return struct{}{}, r.plan.Assumptions.Check(ctx, r.store) })
	return err
}

func (r *Run) run(ctx context.Context, g *group, tx txn.Transaction) {
	var firstFailure sync.Once
	var culprit state.Key
	sink := tx.Report.Sink
	tx.Report.Sink = func(e event.Event) {
		if e.Kind == event.Failed {
			firstFailure.Do(func() { culprit = e.Key })
		}
		sink(e)
	}
	results, err := txn.Run(ctx, tx)
	if err == nil {
		r.noteCommit(ctx, g, tx.Intent.Transaction, results)
		return
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	stale := errors.Is(err, instance.ErrStale)
	switch {
	case !r.apart || cluster.Interrupted(ctx, err):
		r.stop = cmp.Or(r.stop, err)
	case stale:
		r.stale = err
	}
	if asker, found := r.askerOf(culprit, err); found {
		culprit = asker
		r.fates[culprit] = Fate{End: Failed, Culprit: culprit, Err: r.store.Redactor.Error(err)}
	}
	for _, c := range tx.Changes {
		fate := Fate{Result: results[c], End: Undone, Transaction: tx.Intent.Transaction, Culprit: culprit}
		switch {
		case !stale && (c.Key == culprit || culprit == state.Key{}):
			fate.End, fate.Culprit, fate.Err = Failed, c.Key, r.store.Redactor.Error(err)
		case fate.Record != nil && fate.Record.Pending != nil:
			fate.End = Unfinished
		}
		r.fates[c.Key] = fate
	}
}

// askerOf finds the new dependent whose request has made a provider fail. The provider may well serve the others.
func (r *Run) askerOf(provider state.Key, err error) (state.Key, bool) {
	refusal, ofBinding := errors.AsType[*serve.BindError](err)
	if !ofBinding {
		return state.Key{}, false
	}
	for _, m := range r.plan.Changing() {
		c := m.Change
		if c.Current == nil && slices.Contains(c.ProviderKeys(), provider) && refusal.Binding.IsFor(c.BindingWith(provider)) {
			return c.Key, true
		}
	}
	return state.Key{}, false
}

func (r *Run) noteCommit(ctx context.Context, g *group, id string, results map[*txn.Change]txn.Result) {
	for _, m := range g.members {
		result, outcome := results[m.Change], m.Outcome
		var err error
		if r.apart && outcome != nil && result.Record.Current() != nil && r.hasDependents(m) {
			outcome, err = outcome.Committed(ctx, r.store, result.Record)
		}
		r.mu.Lock()
		r.fates[m.Change.Key], r.outcomes[m.Change] = Fate{Result: result, End: Committed, Transaction: id}, outcome
		r.stop = cmp.Or(r.stop, err)
		r.mu.Unlock()
	}
}

func (r *Run) hasDependents(provider *plan.Member) bool {
	return slices.ContainsFunc(r.plan.Members, func(m *plan.Member) bool {
		return m.Changes && slices.Contains(r.plan.Graph.Providers(m.Change), provider.Change)
	})
}

// AwaitUnchanged calls await for each member that had nothing to change. It ends the run, and returns [ErrSomeFailed] if any member has.
func (r *Run) AwaitUnchanged(ctx context.Context, await func(context.Context, *plan.Member) error) error {
	err := parallel.Each(ctx, r.plan.Members, func(_ int, m *plan.Member) error {
		if m.Changes {
			return nil
		}
		err := await(ctx, m)
		if err == nil || cluster.Interrupted(ctx, err) {
			return err
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.fates[m.Change.Key] = Fate{End: Failed, Culprit: m.Change.Key, Err: r.store.Redactor.Error(err)}
		if r.apart {
			return nil
		}
		return err
	})
	for _, fate := range r.fates {
		if err == nil && fate.End == Failed {
			return ErrSomeFailed
		}
	}
	return err
}
