package operate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

// lostWorkload is an object of the installed revision that may make pods, and that is gone or no longer the instance's own.
type lostWorkload struct {
	id object.ID
	// fate goes on from the object's name.
	fate string
	// repairable says that `kpkg repair` brings it back.
	repairable bool
}

// lostWorkloads returns those that matter, and are known to be lost. During a change there are none, as that may have deleted them itself.
func (a *App) lostWorkloads(ctx context.Context, matters func(object.ID) bool) ([]lostWorkload, error) {
	if a.Instance.Current == nil || a.Instance.Record.Pending != nil {
		return nil, nil
	}
	ids, err := a.Instance.Current.IDs()
	if err != nil {
		return nil, err
	}
	ids = slices.DeleteFunc(slices.Clone(ids), func(id object.ID) bool { return !object.MayMakePods(id) || !matters(id) })
	targets := cluster.LocateReachable(ctx, a.Client, a.Instance.Scope, ids)
	found, err := a.Client.Lookup(ctx, targets, a.Instance.Selector())
	if err != nil {
		return nil, err
	}
	var lost []lostWorkload
	for _, id := range object.IDsOf(targets) {
		live := found[id].Object
		if live == nil {
			// Of the other kinds, a Job may have been cleared away, and a custom resource may never have had pods.
			if isRolled(id) && !found[id].Forbidden {
				lost = append(lost, lostWorkload{id, "has been deleted", true})
			}
			continue
		}
		switch a.Instance.TieOf(live, true) {
		case object.Unmarked:
			lost = append(lost, lostWorkload{id, "has lost kpkg's mark, so its pods are left out", true})
		case object.TakenOver:
			lost = append(lost, lostWorkload{id, "now belongs to the instance " + object.OwnerOf(live).String(), false})
		case object.Own, object.Unrelated:
		}
	}
	return lost, nil
}

// checkNotLost fails if a workload that matters is lost, and says how to get it back.
func (a *App) checkNotLost(ctx context.Context, matters func(object.ID) bool) error {
	lost, err := a.lostWorkloads(ctx, matters)
	if len(lost) == 0 {
		return err
	}
	var lines []string
	for _, workload := range lost {
		lines = append(lines, workload.id.String()+" "+workload.fate)
	}
	advice := "Bring them back with `" + a.Command("repair") + "`"
	switch {
	case slices.ContainsFunc(lost, func(workload lostWorkload) bool { return !workload.repairable }):
		advice = "See what differs with `" + a.Command("verify") + "`"
	case len(lost) == 1:
		advice = "Bring it back with `" + a.Command("repair") + "`"
	}
	return fmt.Errorf("%s\n%s", strings.Join(lines, "\n"), advice)
}

// warnOfLost tells a user who has asked for all pods that some are not among them.
func (a *App) warnOfLost(ctx context.Context, choice Choice) {
	if choice.Pod != "" {
		return
	}
	if err := a.checkNotLost(ctx, anyWorkload); err != nil && ctx.Err() == nil {
		a.Report.Warn(a.Name(), err.Error())
	}
}

func anyWorkload(object.ID) bool { return true }

// isRolled reports whether an object is a Deployment, a StatefulSet or a DaemonSet.
func isRolled(id object.ID) bool {
	return slices.Contains([]string{object.KindDeployment, object.KindStatefulSet, object.KindDaemonSet}, object.KindOf(id))
}
