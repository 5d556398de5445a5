package installer

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/state"
)

// Forget drops an instance's record, and takes kpkg's marks off its objects. It deletes none of them.
// An unreadable record is dropped too, but the marks then stay, for [Installer.Recover].
func (in *Installer) Forget(ctx context.Context, key state.Key) error {
	inst, err := in.store.Load(ctx, key)
	if fault, ok := errors.AsType[*state.UnreadableError](err); ok && fault.Moved {
		// Its objects bear the original's mark, which forgetting takes off only once it is the copy's.
		moved, err := in.loadMoved(ctx, key)
		if err == nil {
			err = in.TakeUp(ctx, []*Restored{moved})
		}
		if err == nil {
			return in.Forget(ctx, key)
		}
	}
	if state.Unreadable(err) {
		in.report.Warn(key.Name, "its record can't be read, so its objects keep kpkg's marks: `kpkg recover` makes a new record of them, and forgetting again takes the marks off")
		return in.store.Lock(ctx, []state.Key{key}, func(ctx context.Context) error { return in.store.Records.Delete(ctx, key) })
	}
	if err != nil {
		return in.redact(err)
	}
	if err := in.pinProviders(ctx, inst); err != nil {
		return err
	}
	return in.store.LockUnchanged(ctx, inst.Record, func(ctx context.Context) error {
		if err := in.unmark(ctx, inst); err != nil {
			return err
		}
		return in.store.Records.Delete(ctx, key)
	})
}

// pinProviders marks as the user's what a forgotten instance goes on using, which autoremove would otherwise take from under it.
func (in *Installer) pinProviders(ctx context.Context, inst instance.Instance) error {
	if !inst.Present() {
		return nil
	}
	for _, key := range inst.Record.Summary().Relations.Providers() {
		if !key.Within(inst.Namespace) {
			continue
		}
		provider, err := in.store.Load(ctx, key)
		if state.Unreadable(err) || apierrors.IsForbidden(err) {
			continue
		}
		if err == nil && provider.Present() {
			err = in.amend(ctx, provider.Record, (*state.Record).MarkAsUsers)
		}
		if err != nil {
			return fmt.Errorf("marking %s as the user's: %w", key.Name, err)
		}
	}
	return nil
}

// markedIDs lists the objects that may bear the instance's mark: by its record or, if it has none, from the cluster.
func (in *Installer) markedIDs(ctx context.Context, inst instance.Instance) ([]object.ID, error) {
	if !inst.Record.Stored() {
		objects, err := in.store.AllMarkedObjects(ctx, inst.Key)
		return (&state.Record{Kept: objects}).KeptIDs(), err
	}
	return inst.RecordedIDs(), nil
}

func (in *Installer) unmark(ctx context.Context, inst instance.Instance) error {
	ids, err := in.markedIDs(ctx, inst)
	if err != nil {
		return err
	}
	targets := cluster.LocateReachable(ctx, in.config.Cluster, inst.Scope, ids)
	found, err := in.config.Cluster.Lookup(ctx, targets, inst.Selector())
	if err != nil {
		return err
	}
	return parallel.Each(ctx, targets, func(_ int, target object.Target) error {
		if live := found[target.ID()].Object; live == nil || !inst.Owns(live) {
			return nil
		}
		_, err := in.config.Cluster.Patch(ctx, target, types.MergePatchType, object.UnmarkPatch(), cluster.WriteOptions{Manager: inst.PatchManager()})
		return err
	})
}
