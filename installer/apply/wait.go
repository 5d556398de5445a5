package apply

import (
	"cmp"
	"context"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

// Await implements [effects.Actor].
func (b *Backend) Await(ctx context.Context, waits []cluster.Wait) error {
	waits, selector := b.prepareWaits(waits), b.inst.Selector()
	if len(waits) == 0 {
		return nil
	}
	var fresh []object.ID
	for _, wait := range waits {
		if wait.Fresh && !wait.Gone {
			fresh = append(fresh, wait.ID())
		}
		// Only what the instance applies is sure to have its label.
		if wait.Gone || !b.config.Planned.Has(wait.ID()) {
			selector = ""
		}
	}
	if len(fresh) > 0 {
		b.Progress("waiting for " + object.DescribeIDs(fresh))
	}
	waiting, cancel := cluster.WithTimeout(ctx, b.timeout)
	defer cancel()
	if err := cmp.Or(b.config.Client.Await(waiting, waits, selector, b.reportProblem), b.stopSidecars(ctx)); err != nil {
		return err
	}
	for _, wait := range waits {
		if wait.Condition == "" {
			b.progress.setUnready(wait.ID(), false)
		}
	}
	return nil
}

func (b *Backend) prepareWaits(waits []cluster.Wait) []cluster.Wait {
	var prepared []cluster.Wait
	for _, wait := range waits {
		wait.Fresh = b.provesWrites && b.Unready(wait.ID())
		wait.JobVersion = b.progress.jobVersion(wait.ID())
		if object.IsJob(wait.ID()) && wait.Condition == "" {
			wait.OnMet = func() { b.progress.setUnready(wait.ID(), false) }
			wait.Outlived = b.onOutlived(wait.Target)
		}
		if wait.Resource == object.StatefulSets {
			wait.Unblock = b.deleteStalePods
		}
		// A Job that this run didn't start has ended long ago, and may be gone.
		if !object.IsJob(wait.ID()) || wait.Gone || wait.Fresh {
			prepared = append(prepared, wait)
		}
	}
	return prepared
}

// Unready reports whether an object has been written, and not yet seen ready.
func (b *Backend) Unready(id object.ID) bool {
	b.progress.mu.Lock()
	defer b.progress.mu.Unlock()
	return b.progress.unready.Has(id)
}

func (b *Backend) reportProblem(problem cluster.Problem) {
	b.config.Report.Problem(b.inst.Key.Name, problem)
}

// deleteStalePods deletes the pods that hold up a StatefulSet's rollout, if the plan showed them or the rollout is being taken back.
func (b *Backend) deleteStalePods(ctx context.Context, set *object.Object) error {
	approved := b.config.Approval.Pods
	failedRollout := b.clearsRollouts && b.journal.Touched().Has(object.IDOf(set))
	mayDelete := failedRollout || len(approved) > 0
	if !mayDelete || !b.inst.Owns(set) {
		return nil
	}
	pods, err := cluster.BlockingPods(ctx, b.config.Client, set, false)
	for _, pod := range pods {
		if !failedRollout && !approved.Has(pod.UID) {
			continue
		}
		stale := b.livePod(&pod)
		if err := cluster.MustOwnNoData(ctx, b.config.Kinds, stale); err != nil {
			return err
		}
		b.Progress("deleting Pod/" + pod.Name + ", which is not ready and holds up the rollout")
		if err := b.writer.Delete(ctx, object.Pods, stale.Object); err != nil {
			return err
		}
	}
	return err
}
