package operate

import (
	"context"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

// deletedWorkloads returns the Deployments, StatefulSets and DaemonSets of the installed revision that are known to be gone.
// During a change there are none, as that may have deleted them itself.
func (a *App) deletedWorkloads(ctx context.Context) ([]object.ID, error) {
	if a.Instance.Current == nil || a.Instance.Record.Pending != nil {
		return nil, nil
	}
	ids, err := a.Instance.Current.IDs()
	if err != nil {
		return nil, err
	}
	kinds := []string{object.KindDeployment, object.KindStatefulSet, object.KindDaemonSet}
	ids = slices.DeleteFunc(slices.Clone(ids), func(id object.ID) bool { return !slices.Contains(kinds, object.KindOf(id)) })
	targets := cluster.LocateReachable(ctx, a.Client, a.Instance.Scope, ids)
	found, err := a.Client.Lookup(ctx, targets, a.Instance.Selector())
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(object.IDsOf(targets), func(id object.ID) bool { return found[id].Object != nil || found[id].Forbidden }), nil
}

// checkNotDeleted fails if a workload that matters has been deleted, and says how to get it back.
func (a *App) checkNotDeleted(ctx context.Context, matters func(object.ID) bool) error {
	deleted, err := a.deletedWorkloads(ctx)
	deleted = slices.DeleteFunc(deleted, func(id object.ID) bool { return !matters(id) })
	switch len(deleted) {
	case 0:
		return err
	case 1:
		return fmt.Errorf("%s has been deleted\nBring it back with `%s`", deleted[0], a.Command("repair"))
	}
	return fmt.Errorf("%s have been deleted\nBring them back with `%s`", object.DescribeIDs(deleted), a.Command("repair"))
}

func anyWorkload(object.ID) bool { return true }
