package txn

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/prune"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/state"
)

// Prune implements [Pass]. It deletes what the instance had, or this change wrote, and the result doesn't hold.
// Data is listed as kept instead, unless the change is a purge.
func (f *Forward) Prune(ctx context.Context) (map[object.ID]string, error) {
	c := f.change
	if err := f.server.UnbindLeavers(ctx); err != nil {
		return nil, err
	}
	if err := f.runPostDeleteHooks(ctx); err != nil {
		return nil, err
	}
	policy := prune.Policy{
		ListAllOwned: c.Op == state.OpPurge, SkipForbidden: f.env.Options.SkipForbidden,
		Removes: c.Op.Removes(), RolloutsAhead: f.plan == nil && !f.env.Options.NoWait, Spared: c.Spared,
	}
	if f.plan != nil {
		policy.InUse = f.plan.inUse
	}
	candidates, adopted, err := f.findCandidates(ctx, &f.result.Objects, f.server.Bindings(), policy)
	if err != nil {
		return nil, err
	}
	if err := f.retireHelmReleases(ctx, adopted); err != nil {
		return nil, err
	}
	if c.Op == state.OpPurge {
		return nil, f.purge(ctx, candidates)
	}
	for _, kept := range candidates.Kept {
		if kept.InUse && f.plan != nil && !f.plan.inUse.Has(kept.ObjectID) {
			f.backend.Warn("keeps " + kept.String() + ", as " + candidates.Reasons[kept.ObjectID])
		}
	}
	if len(candidates.Disposable) > 0 {
		if err := f.deleteCandidates(ctx, &f.result.Objects, candidates.Disposable, candidates.Kept, func(p *state.Pending) { p.Pruning = true }); err != nil {
			return nil, err
		}
	}
	latest := f.journal.Record().Latest()
	if c.Op == state.OpRemove && latest != nil && latest.Input.Parts+latest.Output.Parts > 0 {
		f.backend.Work(fmt.Sprintf("keep the last revision (%d KiB) for `history undo`, until a --purge", (latest.Input.Size+latest.Output.Size)>>10))
	}
	return candidates.Reasons, f.listKept(ctx, candidates.Kept, !c.Op.Removes())
}

func (f *Forward) purge(ctx context.Context, candidates prune.Candidates) error {
	if err := f.leaveSharedCRDs(ctx, &candidates); err != nil {
		return err
	}
	err := f.deleteCandidates(ctx, &f.result.Objects, slices.Concat(candidates.Disposable, candidates.Data), candidates.Kept, func(p *state.Pending) {
		p.Pruning, p.NoReturn = true, state.PurgeBegun
	})
	if err != nil {
		return err
	}
	record := f.journal.Record()
	record.Kept = nil
	if record.Latest() != nil {
		f.backend.Work("delete the stored revisions, with their values")
	}
	hasSecrets, err := f.change.Secrets.Exists(ctx)
	if err != nil || !hasSecrets {
		return err
	}
	return f.backend.DeleteSecrets(ctx, "")
}

// findCandidates returns what the instance no longer wants, given the objects and the bindings that stay.
// It gives back the adopted objects that don't stay, and returns the others as they were before the change.
func (w worker) findCandidates(ctx context.Context, wanted *object.Inventory, bindings []state.Binding, policy prune.Policy) (prune.Candidates, []*object.Object, error) {
	if hidden := w.change.OutOfSight; len(hidden) > 0 && w.change.Reach == object.Unproven && !policy.SkipForbidden {
		return prune.Candidates{}, nil, fmt.Errorf("it has objects outside its namespace that you may not read, such as %s\nAsk for the rights to those, or leave the change to someone who has them", hidden[0])
	}
	finder, installedErr := w.finder()
	bound, boundErr := w.change.BindingIDs(bindings)
	originals, err := object.DecodeStored(w.journal.Pending().Adopted)
	if err := cmp.Or(installedErr, boundErr, err); err != nil {
		return prune.Candidates{}, nil, err
	}
	spared := sets.New(bound...)
	var adopted []*object.Object
	for _, original := range originals {
		id := object.IDOf(original)
		if wanted.Has(id) || spared.Has(id) {
			adopted = append(adopted, original)
			continue
		}
		// A change must not delete what was there before it.
		givenBack, err := w.giveBack(ctx, original)
		if err != nil {
			return prune.Candidates{}, nil, err
		}
		if givenBack {
			spared.Insert(id)
		}
	}
	record := w.journal.Record()
	installed, _ := w.change.InstalledIDs() // the finder has read them
	ids := slices.DeleteFunc(slices.Concat(installed, record.Pending.Touched, record.KeptIDs()), spared.Has)
	for _, name := range record.Pending.PurgedBindings {
		ids = append(ids, w.change.StrayCopies[name]...)
	}
	finder.Policy, finder.Wanted = policy, wanted
	candidates, err := finder.Find(ctx, ids)
	return candidates, adopted, err
}

// giveBack returns an object to an earlier state. It reports false if the object has since been replaced, or become someone else's.
func (w worker) giveBack(ctx context.Context, earlier *object.Object) (bool, error) {
	live, err := w.current(ctx, earlier)
	if err != nil || live.Object == nil || live.Object.GetUID() != earlier.GetUID() {
		return false, err
	}
	if !w.change.Owns(live.Object) && !object.Adoptable(live.Object) {
		return false, nil
	}
	return true, w.backend.GiveBack(ctx, live, earlier)
}

// current returns what now has an object's name. Its Object is nil if nothing has.
func (w worker) current(ctx context.Context, earlier *object.Object) (object.Live, error) {
	targets, err := cluster.Locate(ctx, w.env.Cluster, w.change.Scope, []object.ID{object.IDOf(earlier)})
	if err != nil || len(targets) == 0 {
		return object.Live{}, err
	}
	obj, err := w.backend.Get(ctx, targets[0])
	return object.Live{Target: targets[0], Object: obj}, err
}

// deleteCandidates deletes objects, tier by tier. It first journals them, the phase that mark sets, and the data:
// a StatefulSet's claims, or those that an object owns, can't be found once it is gone.
func (w worker) deleteCandidates(ctx context.Context, wanted *object.Inventory, objects []object.Live, data []state.KeptObject, mark func(*state.Pending)) error {
	finder, err := w.finder()
	if err := cmp.Or(err, w.backend.ApproveDeletion(objects)); err != nil {
		return err
	}
	finder.Wanted = wanted
	err = w.journal.Update(ctx, func(record *state.Record) {
		mark(record.Pending)
		record.SetKept(data)
		notKept := slices.DeleteFunc(object.IDsOf(objects), func(id object.ID) bool { return record.KeptObject(id) != nil })
		record.Pending.Touched = collect.Union(record.Pending.Touched, notKept)
	})
	if err != nil {
		return err
	}
	for _, tier := range object.InDeleteTiers(objects) {
		// Even with --no-wait, an operator must outlast its custom resources.
		wait := !w.env.Options.NoWait || object.IsCustom(tier[0].Resource.Group)
		converted, err := finder.ConvertedBy(ctx, tier)
		if err := cmp.Or(err, finder.Reroute(ctx, w.backend, converted)); err != nil {
			return err
		}
		if err := w.backend.Delete(ctx, tier, wait); err != nil {
			return err
		}
	}
	if w.change.Current != nil && !w.change.Op.Removes() {
		return nil
	}
	return w.backend.DeleteRemade(ctx, objects)
}

// listKept sets the record's list of kept data, for the commit to save. An instance that doesn't stay installed also leaves its generated secrets.
func (w worker) listKept(ctx context.Context, kept []state.KeptObject, staysInstalled bool) error {
	if !staysInstalled {
		hasSecrets, err := w.change.Secrets.Exists(ctx)
		if err != nil {
			return err
		}
		if hasSecrets {
			kept = append(slices.Clone(kept), state.KeptObject{ObjectID: state.GeneratedID(w.change.Key)})
		}
	}
	w.journal.Record().SetKept(kept)
	return nil
}
