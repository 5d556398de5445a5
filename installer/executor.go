package installer

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// minUnwindTimeout keeps a short --timeout from failing the way back too.
const minUnwindTimeout = 2 * time.Minute

// executor is the world of a real run. It journals each write before making it.
type executor struct {
	*run
	// idle is called when a wait begins that is likely to take a while.
	idle func()

	mu sync.Mutex
	// changed holds the objects that this run has written and not yet seen ready.
	changed map[object.ID]bool
	// ranJobs holds the Jobs that this run has followed, so that running one again starts it anew.
	ranJobs map[object.ID]bool
	// acted says that the cluster may differ from what the plan read.
	acted bool
}

func newExecutor(r *run) *executor {
	e := &executor{run: r, idle: func() {}, changed: map[object.ID]bool{}, ranJobs: map[object.ID]bool{}}
	if r.record.Pending != nil {
		e.changed = setOf(r.record.Pending.Touched)
	}
	r.world = e
	return e
}

// journal leaves the ledger as it was if the save fails, so that it never claims more than the cluster has.
func (e *executor) journal(ctx context.Context, change func(*state.Record)) error {
	if e.outside {
		change(e.ledger)
		return nil
	}
	next, err := e.ledger.Clone()
	if err != nil {
		return err
	}
	change(next)
	if err := e.in.store.Save(ctx, next); err != nil {
		return err
	}
	e.ledger = next
	return nil
}

func (e *executor) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	e.acted = true
	return bounded(ctx, e.timeout())
}

func (e *executor) timeout() time.Duration {
	if e.unwinding {
		return max(e.in.Timeout, minUnwindTimeout)
	}
	return e.in.Timeout
}

func (e *executor) get(ctx context.Context, target object.Target) (*object.Object, error) {
	return e.in.Cluster.Get(ctx, target.Resource, target.Namespace, target.Name)
}

func (e *executor) list(ctx context.Context, query cluster.Query) ([]*object.Object, error) {
	return e.in.Cluster.List(ctx, query)
}

func (e *executor) lookup(ctx context.Context, targets []object.Target) (map[object.ID]cluster.Found, error) {
	return e.in.Cluster.Lookup(ctx, targets, e.selector())
}

func (e *executor) await(ctx context.Context, goals []cluster.Wait) error {
	// A Job that this run didn't start has had its say, and may be gone.
	goals = slices.DeleteFunc(slices.Clone(goals), func(g cluster.Wait) bool {
		return isJob(g.ID()) && !g.Gone && (!e.changed[g.ID()] || e.unwinding)
	})
	selector := e.selector()
	var fresh []object.ID
	for i, goal := range goals {
		if goals[i].Fresh = e.changed[goal.ID()] && !e.unwinding; goals[i].Fresh && !goal.Gone {
			fresh = append(fresh, goal.ID())
		}
		if goal.Resource == object.StatefulSets {
			goals[i].Unblock = e.deleteBlockingPods
		}
		if change := e.planned.byID[goal.ID()]; change == nil || goal.Gone {
			selector = ""
		}
	}
	if len(fresh) > 0 {
		e.tell(newsProgress, "waiting for "+describeIDs(fresh))
		if slices.ContainsFunc(fresh, func(id object.ID) bool { return applyTier(id) == tierWorkloads }) {
			e.idle()
		}
	}
	ctx, cancel := e.bounded(ctx)
	defer cancel()
	if err := e.in.Cluster.Await(ctx, goals, selector, e.reportProblem); err != nil {
		return err
	}
	for _, goal := range goals {
		if goal.Condition == "" {
			delete(e.changed, goal.ID())
		}
	}
	return nil
}

func (e *executor) reportProblem(problem cluster.Problem) {
	e.in.report(EventWarning, e.key.Name, problem.String())
}

func (e *executor) saveSecrets(ctx context.Context, renewed map[string]string) error {
	return e.vault.save(ctx, renewed)
}

func (e *executor) deleteSecrets(ctx context.Context, prefix string) error {
	return e.vault.delete(ctx, prefix)
}

func (e *executor) mustOwn(ctx context.Context, id object.ID, refusal error) error {
	if change := e.planned.byID[id]; change != nil && (change.Action == ActionCreate || change.Action == ActionAdopt) {
		return nil
	}
	if own, err := e.ownsLive(ctx, id); own || err != nil {
		return err
	}
	return refusal
}

func (e *executor) observe() {}

func (e *executor) unforeseen(string) error {
	return errors.New("the program said that it lacks a result, though this run gave it all")
}

func (e *executor) tell(kind news, text string) {
	switch {
	case kind == newsLog:
		e.in.report(EventLog, e.key.Name, text)
	case kind != newsWarning:
		e.in.reportProgress(EventProgress, e.key, text)
	case !slices.Contains(e.planned.warnings, text):
		e.in.report(EventWarning, e.key.Name, text)
	}
}
