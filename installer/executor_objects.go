package installer

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/state"
)

// lookupToApply is lookup, but takes what the plan has only just read, once.
func (e *executor) lookupToApply(ctx context.Context, targets []object.Target) (map[object.ID]cluster.Found, error) {
	seen := e.planned.seen
	if e.acted || !e.planned.fresh() || len(e.providers) > 0 {
		seen = nil
	}
	found, err := e.lookup(ctx, slices.DeleteFunc(slices.Clone(targets), func(t object.Target) bool { _, ok := seen[t.ID()]; return ok }))
	for _, target := range targets {
		if obj, ok := seen[target.ID()]; ok {
			found[target.ID()] = cluster.Found{Object: obj}
			delete(seen, target.ID())
		}
	}
	return found, err
}

// announce journals that objects are about to be written, if the plan showed them.
func (e *executor) announce(ctx context.Context, ids ...object.ID) error {
	touched := e.touched()
	for _, id := range ids {
		if e.planned.byID[id] == nil && !touched[id] && e.planned.unforeseenFrom == "" && !e.unwinding && !e.checking && !e.outside {
			return fmt.Errorf("the program tried to write %s, which the plan didn't show\nRun the command again to see a new plan; if this recurs, the program must act the same on each run", id)
		}
	}
	if !slices.ContainsFunc(ids, func(id object.ID) bool { return !touched[id] }) {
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
	var adopted []*object.Object
	var ids []object.ID
	desired := make(map[object.ID]*object.Object, len(items))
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
		if err := parallel.Each(ctx, tier, func(_ int, it item) error { return write(it) }); err != nil {
			return err
		}
		if crds := slices.DeleteFunc(tier, func(it item) bool { return !object.Is(it.manifest, object.KindCRD) }); len(crds) > 0 {
			if err := e.await(ctx, readiness(crds)); err != nil {
				return err
			}
		}
	}
	return nil
}

func describeIDs(ids []object.ID) string {
	if len(ids) > 3 {
		return fmt.Sprintf("%d objects", len(ids))
	}
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = id.String()
	}
	return strings.Join(names, ", ")
}

func (e *executor) write(ctx context.Context, it item, desired, live *object.Object, peers []item) error {
	var err error
	var applied *object.Object
	replace := live != nil && live.GetDeletionTimestamp() != nil
	if !replace {
		applied, err = e.send(ctx, it, desired, live, peers, false)
		if fields := ssa.ImmutableFields(err); len(fields) > 0 && live != nil {
			err = e.mayRecreate(ctx, liveObject{it.Target, live}, fields)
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
	return e.in.Cluster.Await(ctx, []cluster.Wait{{Target: live.Target, Gone: true}}, "", e.reportProblem)
}

func (e *executor) patch(ctx context.Context, live liveObject, call protocol.Patch, vet func(*object.Object) error) error {
	e.acted = true
	options := cluster.WriteOptions{Manager: e.patchManager(), DryRun: true}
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
	ids := idsWhere(objects, func(object.ID) bool { return true })
	if err := e.announce(ctx, ids...); err != nil {
		return err
	}
	e.tell(newsProgress, "deleting "+describeIDs(ids))
	var goals []cluster.Wait
	for _, live := range objects {
		// Only finalizers and pods make a deletion last.
		if template, _ := object.PodTemplate(live.object); wait && (template != nil || isDataKind(live.ID()) || len(live.object.GetFinalizers()) > 0) {
			goals = append(goals, cluster.Wait{Target: live.Target, Gone: true})
		}
	}
	err := parallel.Each(ctx, objects, func(_ int, live liveObject) error {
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
