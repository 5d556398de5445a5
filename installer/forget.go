package installer

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/state"
)

// Forget drops an instance's record, and takes kpkg's marks off its objects. It deletes none of them.
// An unreadable record is dropped too, but the marks then stay, for [Installer.Recover].
func (in *Installer) Forget(ctx context.Context, key state.Key) error {
	m, err := in.load(ctx, key)
	if state.Unreadable(err) {
		in.report(EventWarning, key.Name, "its record can't be read, so its objects keep kpkg's marks: `kpkg recover` makes a new record of them, and forgetting again takes the marks off")
		return in.underLock(ctx, []*member{{key: key}}, func(ctx context.Context) error { return in.store.Delete(ctx, key) })
	}
	if err != nil {
		return in.secrets.error(err)
	}
	if err := in.pinProviders(ctx, m); err != nil {
		return err
	}
	return in.underLock(ctx, []*member{m}, func(ctx context.Context) error {
		if err := in.unmark(ctx, m); err != nil {
			return err
		}
		return in.store.Delete(ctx, key)
	})
}

// pinProviders marks as the user's what a forgotten instance goes on using, which autoremove would otherwise take from under it.
func (in *Installer) pinProviders(ctx context.Context, m *member) error {
	if !m.present() {
		return nil
	}
	for _, key := range m.record.Summary().Relations.Providers() {
		if !key.Within(m.namespace) {
			continue
		}
		provider, err := in.load(ctx, key)
		if state.Unreadable(err) || apierrors.IsForbidden(err) {
			continue
		}
		if err == nil && provider.present() {
			err = in.amend(ctx, provider, (*state.Record).MarkAsUsers)
		}
		if err != nil {
			return fmt.Errorf("marking %s as the user's: %w", key.Name, err)
		}
	}
	return nil
}

// markedIDs lists the objects that may bear the instance's mark: by its record or, if it has none, from the cluster.
func (in *Installer) markedIDs(ctx context.Context, m *member) ([]object.ID, error) {
	if !m.record.Stored() {
		objects, err := in.allMarkedObjects(ctx, m.key)
		return (&state.Record{Kept: objects}).KeptIDs(), err
	}
	ids := m.record.KeptIDs()
	for _, output := range m.recordedOutputs() {
		made, _ := idsOf(output.Objects) // a bad object must not stand in the way
		ids = union(ids, made)
	}
	if m.record.Pending != nil {
		ids = union(ids, m.record.Pending.Touched)
	}
	return ids, nil
}

func (in *Installer) unmark(ctx context.Context, m *member) error {
	ids, err := in.markedIDs(ctx, m)
	if err != nil {
		return err
	}
	targets := in.locateReachable(ctx, m, ids)
	found, err := in.Cluster.Lookup(ctx, targets, m.selector())
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:null},"annotations":{%q:null,%q:null}}}`, state.InstanceLabel, ownerAnnotation, digestAnnotation)
	return parallel.Each(ctx, targets, func(_ int, target object.Target) error {
		if live := found[target.ID()].Object; live == nil || !m.owns(live) {
			return nil
		}
		_, err := in.Cluster.Patch(ctx, target, types.MergePatchType, patch, cluster.WriteOptions{Manager: m.patchManager()})
		return err
	})
}
