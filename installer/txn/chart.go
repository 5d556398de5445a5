package txn

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/crds"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/prune"
	"kpkg.dev/kpkg/state"
)

// restoreBetweenHooks restores the target revision, with the rollback hooks that it has.
func (f *Forward) restoreBetweenHooks(ctx context.Context) (err error) {
	target := f.change.Target
	before, err := f.runner.RunHooks(ctx, target, object.PreRollback)
	if err != nil {
		return err
	}
	f.result, err = f.runner.Restore(ctx, target.Output, func(object.ID) bool { return true })
	if hooks, _ := target.Hooks(object.PostRollback); err == nil && len(hooks) > 0 && !f.env.Options.NoHooks {
		err = f.runner.AwaitBeforeHooks(ctx, f.result.Objects.Items(), hooks)
	}
	if err != nil {
		return err
	}
	after, err := f.runner.RunHooks(ctx, target, object.PostRollback)
	if err != nil {
		return err
	}
	f.result.Objects.Add(slices.Concat(before, after)...)
	left, err := f.runner.LeftByHooks(ctx)
	f.result.Objects.Add(slices.DeleteFunc(left, func(item object.Item) bool { return object.RunsOnce(item.Manifest) || f.result.Objects.Has(item.ID()) })...)
	return err
}

// runPostDeleteHooks deletes all but data and what hooks have left, which these hooks may need, and then runs them.
func (f *Forward) runPostDeleteHooks(ctx context.Context) error {
	c := f.change
	hooks, err := c.Current.Hooks(object.PostDelete)
	if err != nil || len(hooks) == 0 || !c.Op.Removes() || f.env.Options.NoHooks {
		return err
	}
	candidates, _, err := f.findCandidates(ctx, &f.result.Objects, f.server.Bindings(), prune.Policy{Removes: true, SkipForbidden: f.env.Options.SkipForbidden})
	if err != nil {
		return err
	}
	ordinary := slices.DeleteFunc(candidates.Disposable, func(live object.Live) bool { return object.IsHook(live.Object) })
	if err := f.deleteCandidates(ctx, &f.result.Objects, ordinary, candidates.Kept, func(p *state.Pending) { p.Pruning = true }); err != nil {
		return err
	}
	_, err = f.runner.RunHooks(ctx, c.Current, object.PostDelete)
	return err
}

// leaveSharedCRDs takes out of a purge the CRDs that others have come to use, and takes the instance's marks off them.
func (f *Forward) leaveSharedCRDs(ctx context.Context, candidates *prune.Candidates) error {
	isCRD := func(live object.Live) bool { return object.Is(live.Object, object.KindCRD) }
	if f.change.Reach != object.Anywhere || !slices.ContainsFunc(candidates.Data, isCRD) {
		return nil
	}
	others, err := f.env.Store.Records.List(ctx, "")
	if err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	for _, crd := range slices.Clone(candidates.Data) {
		if !isCRD(crd) {
			continue
		}
		user, err := crds.OtherUser(ctx, f.env.Cluster, f.change.Key, crd.Object, others)
		if err != nil {
			return err
		}
		if user == "" {
			continue
		}
		f.backend.Warn(fmt.Sprintf("%s stays, with no owner, as %s uses it", crd.ID(), user))
		unmark := protocol.Patch{Type: protocol.PatchMerge, Patch: object.UnmarkPatch()}
		if err := f.backend.Patch(ctx, crd, unmark, func(*object.Object) error { return nil }); err != nil {
			return err
		}
		candidates.Data = slices.DeleteFunc(candidates.Data, func(live object.Live) bool { return live.ID() == crd.ID() })
		candidates.Kept = slices.DeleteFunc(candidates.Kept, func(kept state.KeptObject) bool { return kept.ObjectID == crd.ID() })
	}
	return nil
}
