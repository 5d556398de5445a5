package installer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/kube"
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
	changed map[kube.ID]bool
	// ranJobs holds the Jobs that this run has followed, so that running one again starts it anew.
	ranJobs map[kube.ID]bool
	// acted says that the cluster may differ from what the plan read.
	acted bool
}

func newExecutor(r *run) *executor {
	e := &executor{run: r, idle: func() {}, changed: map[kube.ID]bool{}, ranJobs: map[kube.ID]bool{}}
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

func (e *executor) get(ctx context.Context, target kube.Target) (*kube.Object, error) {
	return e.in.Cluster.Get(ctx, target.Resource, target.Namespace, target.Name)
}

func (e *executor) list(ctx context.Context, query kube.Query) ([]*kube.Object, error) {
	return e.in.Cluster.List(ctx, query)
}

func (e *executor) lookup(ctx context.Context, targets []kube.Target) (map[kube.ID]kube.Found, error) {
	return e.in.Cluster.Lookup(ctx, targets, e.selector())
}

// lookupToApply is lookup, but takes what the plan has only just read, once.
func (e *executor) lookupToApply(ctx context.Context, targets []kube.Target) (map[kube.ID]kube.Found, error) {
	seen := e.planned.seen
	if e.acted || !e.planned.fresh() || len(e.providers) > 0 {
		seen = nil
	}
	found, err := e.lookup(ctx, slices.DeleteFunc(slices.Clone(targets), func(t kube.Target) bool { _, ok := seen[t.ID()]; return ok }))
	for _, target := range targets {
		if object, ok := seen[target.ID()]; ok {
			found[target.ID()] = kube.Found{Object: object}
			delete(seen, target.ID())
		}
	}
	return found, err
}

// announce journals that objects are about to be written, if the plan showed them.
func (e *executor) announce(ctx context.Context, ids ...kube.ID) error {
	touched := e.touched()
	for _, id := range ids {
		if e.planned.byID[id] == nil && !touched[id] && e.planned.unforeseenFrom == "" && !e.unwinding && !e.checking {
			return fmt.Errorf("the program tried to write %s, which the plan didn't show\nRun the command again to see a new plan; if this recurs, the program must act the same on each run", id)
		}
	}
	if !slices.ContainsFunc(ids, func(id kube.ID) bool { return !touched[id] }) {
		return nil
	}
	return e.journal(ctx, func(record *state.Record) { record.Pending.Touched = union(record.Pending.Touched, ids) })
}

func (e *executor) apply(ctx context.Context, items []item) error {
	found, err := e.lookupToApply(ctx, targetsOf(items))
	if err != nil {
		return err
	}
	var writes []item
	var adopted []*kube.Object
	var ids []kube.ID
	desired := make(map[kube.ID]*kube.Object, len(items))
	for _, it := range items {
		live := found[it.ID()].Object
		if live != nil && !e.mayApplyOver(live) {
			if planned := e.planned.byID[it.ID()]; !e.adopts(live) || planned != nil && planned.Action != ActionAdopt {
				return e.ownershipError(live)
			}
			adopted = append(adopted, live)
		}
		if desired[it.ID()] = e.desired(it); !e.upToDate(desired[it.ID()], live) {
			writes, ids = append(writes, it), append(ids, it.ID())
		}
	}
	if len(writes) == 0 {
		return nil
	}
	if err := e.announce(ctx, ids...); err != nil {
		return err
	}
	if err := e.noteAdoptions(ctx, adopted); err != nil {
		return err
	}
	e.tell(newsProgress, "applying "+describeIDs(ids))
	return e.inTiers(ctx, writes, func(it item) error {
		live := found[it.ID()].Object
		if live != nil && !e.mayApplyOver(live) {
			return e.adopt(ctx, it, desired[it.ID()], live, items)
		}
		return e.write(ctx, it, desired[it.ID()], live, items)
	})
}

// inTiers writes items tier by tier, and waits until CRDs are served.
func (e *executor) inTiers(ctx context.Context, items []item, write func(item) error) error {
	for _, tier := range inTiers(items, applyTier) {
		if err := kube.Each(ctx, tier, func(_ int, it item) error { return write(it) }); err != nil {
			return err
		}
		if crds := slices.DeleteFunc(tier, func(it item) bool { return !kube.Is(it.manifest, kube.KindCRD) }); len(crds) > 0 {
			if err := e.await(ctx, readiness(crds)); err != nil {
				return err
			}
		}
	}
	return nil
}

func describeIDs(ids []kube.ID) string {
	if len(ids) > 3 {
		return fmt.Sprintf("%d objects", len(ids))
	}
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = id.String()
	}
	return strings.Join(names, ", ")
}

func (e *executor) write(ctx context.Context, it item, desired, live *kube.Object, peers []item) error {
	var err error
	var applied *kube.Object
	replace := live != nil && live.GetDeletionTimestamp() != nil
	if !replace {
		applied, err = e.send(ctx, it, desired, live, peers, false)
		if fields := kube.ImmutableFields(err); len(fields) > 0 && live != nil {
			err = e.mayRecreate(it.ID(), fields)
			replace = err == nil
		}
	}
	if replace {
		if err = e.clear(ctx, liveObject{it.Target, live}); err == nil {
			applied, err = e.send(ctx, it, desired, nil, peers, false)
		}
	}
	if err == nil && (live == nil || replace || applied.GetGeneration() != live.GetGeneration()) {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.changed[it.ID()] = true
	}
	return err
}

// clear deletes an object that is in the way of another by its name, and waits until it is gone.
func (e *executor) clear(ctx context.Context, live liveObject) error {
	e.tell(newsProgress, "replacing "+live.ID().String())
	if err := e.in.Cluster.Delete(ctx, live.Resource, live.object); err != nil {
		return fmt.Errorf("deleting %s: %w", live.ID(), err)
	}
	ctx, cancel := bounded(ctx, e.timeout())
	defer cancel()
	return e.in.Cluster.Await(ctx, []kube.Goal{{Target: live.Target, Gone: true}}, "", e.reportProblem)
}

func (e *executor) patch(ctx context.Context, live liveObject, call protocol.Patch, vet func(*kube.Object) error) error {
	e.acted = true
	options := kube.WriteOptions{Manager: e.patchManager(), DryRun: true}
	after, err := e.in.Cluster.Patch(ctx, live.Target, patchTypes[call.Type], call.Patch, options)
	if err != nil {
		return fmt.Errorf("patching %w", e.writeError(live.object, err))
	}
	if err := vet(after); err != nil || sameContent(after, live.object) {
		return err
	}
	if err := e.announce(ctx, live.ID()); err != nil {
		return err
	}
	e.tell(newsProgress, "patching "+live.ID().String())
	options.DryRun, e.changed[live.ID()] = false, true
	_, err = e.in.Cluster.Patch(ctx, live.Target, patchTypes[call.Type], call.Patch, options)
	return e.writeError(live.object, err)
}

func (e *executor) delete(ctx context.Context, objects []liveObject, wait bool) error {
	e.acted = true
	ids := idsWhere(objects, func(kube.ID) bool { return true })
	if err := e.announce(ctx, ids...); err != nil {
		return err
	}
	e.tell(newsProgress, "deleting "+describeIDs(ids))
	var goals []kube.Goal
	for _, live := range objects {
		// Only finalizers and pods make a deletion last.
		if template, _ := kube.PodTemplate(live.object); wait && (template != nil || isData(live.ID()) || len(live.object.GetFinalizers()) > 0) {
			goals = append(goals, kube.Goal{Target: live.Target, Gone: true})
		}
	}
	err := kube.Each(ctx, objects, func(_ int, live liveObject) error {
		if err := e.in.Cluster.Delete(ctx, live.Resource, live.object); err != nil {
			return fmt.Errorf("deleting %s: %w", live.ID(), err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return e.await(ctx, goals)
}

func (e *executor) await(ctx context.Context, goals []kube.Goal) error {
	// A Job that this run didn't start has had its say, and may be gone.
	goals = slices.DeleteFunc(slices.Clone(goals), func(g kube.Goal) bool {
		return isJob(g.ID()) && !g.Gone && (!e.changed[g.ID()] || e.unwinding)
	})
	selector := e.selector()
	var fresh []kube.ID
	for i, goal := range goals {
		if goals[i].Fresh = e.changed[goal.ID()] && !e.unwinding; goals[i].Fresh && !goal.Gone {
			fresh = append(fresh, goal.ID())
		}
		if change := e.planned.byID[goal.ID()]; change == nil || goal.Gone {
			selector = ""
		}
	}
	if len(fresh) > 0 {
		e.tell(newsProgress, "waiting for "+describeIDs(fresh))
		if slices.ContainsFunc(fresh, func(id kube.ID) bool { return applyTier(id) == tierWorkloads }) {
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

func (e *executor) reportProblem(problem kube.Problem) {
	e.in.report(EventWarning, e.key.Name, problem.String())
}

func (e *executor) saveSecrets(ctx context.Context, renewed map[string]string) error {
	return e.vault.save(ctx, renewed)
}

func (e *executor) deleteSecrets(ctx context.Context, prefix string) error {
	return e.vault.delete(ctx, prefix)
}

func (e *executor) mustOwn(ctx context.Context, id kube.ID, refusal error) error {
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
