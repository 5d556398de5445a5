package txn

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/installer/binding"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/prune"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/state"
)

// Unwind is the pass that takes back a pending change, after its failure or when the user abandons it.
type Unwind struct {
	// worker runs the undo code, and restorer puts back what the record has.
	worker
	restorer worker

	result instance.Product
	// NotUndone names the steps whose work stays.
	NotUndone []string
}

// NewUnwind returns the pass that unwinds the change which a journal has pending.
func NewUnwind(env Env, c *Change, journal *instance.Journal, backend Backend) *Unwind {
	w := newWorker(env, c, journal, backend.ForUnwind(), binding.Stored{Store: env.Store, Instance: &c.Instance})
	w.runner.IgnoreNoReturn = true
	return &Unwind{worker: w, restorer: w.against(w.backend.ForRestore())}
}

// Result implements [Pass].
func (u *Unwind) Result() *instance.Product { return &u.result }

// Perform implements [Pass]. It undoes the steps, newest first, and then restores the objects that the change has written.
func (u *Unwind) Perform(ctx context.Context) error {
	if _, err := u.storeRecoveredSecrets(ctx); err != nil {
		return err
	}
	u.change.Secrets.Unstage()
	if err := u.deleteFirst(ctx, prune.Finder.UnfinishedJobs); err != nil {
		return err
	}
	if err := u.undoSteps(ctx); err != nil || u.change.Current == nil {
		return err
	}
	if err := u.deleteFirst(ctx, prune.Finder.InTheWay); err != nil {
		return err
	}
	return u.restoreObjects(ctx)
}

func (u *Unwind) undoSteps(ctx context.Context) error {
	c := u.change
	unfinished := c.Target
	if c.Op == state.OpAbandon || c.Op.Removes() {
		unfinished = c.Unfinished
	}
	undo := func(scope state.StepScope, rel, from *instance.Release) error {
		stay, err := u.runner.Undo(ctx, u.pendingSteps(scope), rel, from)
		u.NotUndone = append(u.NotUndone, stay...)
		return err
	}
	// The steps of an action or a removal are the installed program's.
	if err := undo(state.ScopeRun, cmp.Or(c.Current, unfinished), nil); err != nil {
		return err
	}
	return undo("", unfinished, c.Current)
}

func (u *Unwind) restoreObjects(ctx context.Context) error {
	c := u.change
	snapshots, decodeErr := object.DecodeStored(u.journal.Pending().Overwritten)
	installed, err := u.installedDigests()
	if err := cmp.Or(decodeErr, err); err != nil {
		return err
	}
	written := u.journal.Touched()
	var replaced []*object.Object
	for _, earlier := range snapshots {
		// A resumed run sees an object as its earlier run left it. That state takes back the patches, and the revision the rest.
		digest := object.Annotation(earlier, object.DigestAnnotation)
		asInstalled := digest == "" || digest == installed[object.IDOf(earlier)]
		returned, err := u.restorer.giveBack(ctx, earlier)
		switch {
		case apierrors.IsInvalid(err), err == nil && !returned:
			replaced = append(replaced, earlier)
		case err != nil:
			return err
		case asInstalled:
			written.Delete(object.IDOf(earlier))
		}
	}
	for _, made := range c.Record.Bindings {
		if _, err := u.restorer.runner.Restore(ctx, c.OutputOf(made), written.Has); err != nil {
			return err
		}
	}
	u.result, err = u.restorer.runner.Restore(ctx, c.Current.Output, written.Has)
	if err != nil {
		return err
	}
	return u.repeatEdits(ctx, replaced)
}

// repeatEdits gives objects that had to be made anew the edits that they had.
func (u *Unwind) repeatEdits(ctx context.Context, snapshots []*object.Object) error {
	for _, earlier := range snapshots {
		live, err := u.restorer.current(ctx, earlier)
		if err != nil {
			return err
		}
		if live.Object == nil || !u.change.Owns(live.Object) || !ssa.IsEdited(earlier, u.change.Scope) {
			continue
		}
		edited, err := ssa.WithEdits(live.Object, earlier, u.change.Scope)
		if err == nil {
			err = u.restorer.backend.GiveBack(ctx, live, edited)
		}
		if apierrors.IsInvalid(err) {
			u.backend.Warn("can't bring back the edits of " + err.Error())
		} else if err != nil {
			return err
		}
	}
	return nil
}

// installedDigests returns the digest of each manifest of the installed revision and its bindings.
func (u *Unwind) installedDigests() (map[object.ID]string, error) {
	digests := map[object.ID]string{}
	if len(u.journal.Pending().Overwritten) == 0 {
		return digests, nil
	}
	for _, output := range u.change.RecordedOutputs() {
		ids, err := object.DecodeIDs(output.Objects)
		if err != nil {
			return nil, err
		}
		for i, id := range ids {
			digests[id] = cmp.Or(digests[id], object.Digest(output.Objects[i]))
		}
	}
	return digests, nil
}

// Prune implements [Pass]. It deletes what the change has made, but for data.
func (u *Unwind) Prune(ctx context.Context) (map[object.ID]string, error) {
	c := u.change
	policy := prune.Policy{DropUnboundClaims: true, RolloutsAhead: true, Removes: c.Current == nil}
	candidates, _, err := u.restorer.findCandidates(ctx, &u.result.Objects, c.Record.Bindings, policy)
	if err != nil {
		return nil, err
	}
	finder, _ := u.restorer.finder() // finding the candidates has read the same
	finder.Wanted = &u.result.Objects
	unconverted, err := finder.NeverConverted(ctx)
	if err := cmp.Or(err, finder.Reroute(ctx, u.restorer.backend, unconverted)); err != nil {
		return nil, err
	}
	if len(candidates.Disposable) > 0 {
		// The change itself is not pruning: if it is resumed, its program must still run.
		if err := u.restorer.deleteCandidates(ctx, &u.result.Objects, candidates.Disposable, candidates.Kept, func(*state.Pending) {}); err != nil {
			return nil, err
		}
	}
	return candidates.Reasons, u.listKept(ctx, candidates.Kept, c.Current != nil)
}

// AwaitRestored waits for the objects that unwinding has put back.
func (u *Unwind) AwaitRestored(ctx context.Context) error {
	if u.env.Options.NoWait {
		return nil
	}
	touched := u.journal.Touched()
	restored := slices.DeleteFunc(u.result.Objects.Items(), func(item object.Item) bool { return !touched.Has(item.ID()) })
	return u.backend.Await(ctx, cluster.Readiness(restored))
}
