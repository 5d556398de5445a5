package prune

import (
	"context"
	"slices"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/health"
	"kpkg.dev/kpkg/installer/object"
)

// written returns the objects that the pending change has written and not adopted, and that match.
func (f Finder) written(match func(object.ID) bool) ([]object.ID, error) {
	pending := f.Journal.Pending()
	adopted, err := object.DecodeIDs(pending.Adopted)
	return slices.DeleteFunc(slices.Clone(pending.Touched), func(id object.ID) bool { return !match(id) || slices.Contains(adopted, id) }), err
}

// UnfinishedJobs returns the pending change's Jobs that are still running, or have failed.
func (f Finder) UnfinishedJobs(ctx context.Context) ([]object.Live, error) {
	ids, err := f.written(object.IsJob)
	if err != nil {
		return nil, err
	}
	targets, err := cluster.Locate(ctx, f.Cluster, f.Instance.Scope, ids)
	if err != nil {
		return nil, err
	}
	found, err := f.View.Lookup(ctx, targets)
	if err != nil {
		return nil, err
	}
	var jobs []object.Live
	for _, target := range targets {
		job := object.Live{Target: target, Object: found[target.ID()].Object}
		if job.Object == nil || !f.Instance.Owns(job.Object) || health.OfJob(job.Object).Ready {
			continue
		}
		refusal := cluster.MustOwnNoData(ctx, f.Cluster, job)
		failed := health.OfJob(job.Object).Failed
		switch {
		case failed && (refusal != nil || object.IsData(job.ID(), job.Object)):
			// It does no harm where it is.
		case refusal != nil:
			return nil, refusal
		default:
			jobs = append(jobs, job)
		}
	}
	return jobs, nil
}

// InTheWay returns the pending change's new objects that hold a port or the like which the installed revision needs back.
func (f Finder) InTheWay(ctx context.Context) ([]object.Live, error) {
	ids, err := f.written(func(id object.ID) bool { return !f.Installed.Has(id) })
	if err != nil || len(ids) == 0 {
		return nil, err
	}
	installed, err := object.DecodeStored(f.Instance.Current.Output.Objects)
	touched := f.Journal.Touched()
	var needed []object.Scarce
	for _, obj := range installed {
		if touched.Has(object.IDOf(obj)) {
			needed = append(needed, object.ScarceOf(obj)...)
		}
	}
	if err != nil || len(needed) == 0 {
		return nil, err
	}
	f.Policy.Removes = true
	candidates, err := f.Find(ctx, ids)
	return slices.DeleteFunc(candidates.Disposable, func(live object.Live) bool {
		return len(object.Contested(object.ScarceOf(live.Object), needed)) == 0
	}), err
}
