package installer

import (
	"context"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// unwind takes back the pending change: its steps, newest first, and then its objects.
func (r *run) unwind(ctx context.Context) error {
	aim := r.target
	if r.op == state.OpAbandon {
		aim = r.unfinished
	}
	r.vault.unstage()
	if err := r.stopJobs(ctx); err != nil {
		return err
	}
	for _, scope := range []state.StepScope{state.ScopeRun, ""} {
		steps := slices.DeleteFunc(r.ledger.StepsAfter(r.ledger.LastRevision), func(s state.Step) bool { return s.Scope != scope })
		program, from := aim, r.current
		if scope == state.ScopeRun && r.current != nil {
			program, from = r.current, nil
		}
		if err := r.undo(ctx, steps, program, from); err != nil {
			return err
		}
	}
	r.result, r.bound, r.released = product{}, nil, nil
	if r.current == nil {
		return nil
	}
	touched := r.touched()
	for _, binding := range r.record.Bindings {
		if err := r.restore(ctx, binding.Output, func(id object.ID) bool { return touched[id] }); err != nil {
			return err
		}
	}
	return r.restore(ctx, r.current.output, func(id object.ID) bool { return touched[id] })
}

// awaitRestored waits for what unwinding has put back.
func (r *run) awaitRestored(ctx context.Context) error {
	if r.in.NoWait {
		return nil
	}
	touched := r.touched()
	return r.world.await(ctx, readiness(slices.DeleteFunc(r.result.made.items(), func(it item) bool { return !touched[it.ID()] })))
}

// rollBack undoes the steps of the revisions after the one that is restored, then restores it.
func (r *run) rollBack(ctx context.Context) error {
	for _, revision := range r.ledger.Revisions {
		if revision.Number > r.restores && revision.NoReturn != "" {
			r.world.tell(newsWarning, fmt.Sprintf("can't undo all of revision %d (%s), which passed a point of no return: %s",
				revision.Number, revision.Release.Version, revision.NoReturn))
		}
	}
	for _, name := range r.current.output.Steps {
		if step := r.ledger.Step("", name); step != nil && step.Revision == 0 && !slices.Contains(r.target.output.Steps, name) {
			r.world.tell(newsWarning, "can't undo the step "+name+": what it did stays")
		}
	}
	for _, step := range slices.Backward(r.ledger.StepsAfter(r.restores)) {
		if step.Scope != "" || step.Revision > r.ledger.LastRevision {
			continue
		}
		newer, older, err := r.releasesAround(ctx, step.Revision)
		if err != nil {
			return err
		}
		if err := r.undo(ctx, []state.Step{step}, newer, older); err != nil {
			return err
		}
	}
	if r.replays {
		return r.install(ctx)
	}
	return r.restore(ctx, r.target.output, func(object.ID) bool { return true })
}

// releasesAround returns the release of a revision, and of the one before it.
func (r *run) releasesAround(ctx context.Context, number int) (newer, older *release, err error) {
	newer = r.current
	if revision := r.record.Revision(number); revision != nil && revision != r.record.Current() {
		if newer, err = r.in.storedRelease(ctx, r.record, revision); err != nil {
			return nil, nil, err
		}
	}
	older, err = r.in.storedRelease(ctx, r.record, r.record.Revision(number-1))
	return newer, older, err
}

// stopJobs deletes the Jobs of the change that are still running, so that none works on while it is undone.
func (r *run) stopJobs(ctx context.Context) error {
	adopted, err := idsOf(r.ledger.Pending.Adopted)
	if err != nil {
		return err
	}
	jobs := slices.DeleteFunc(slices.Clone(r.ledger.Pending.Touched), func(id object.ID) bool { return !isJob(id) || slices.Contains(adopted, id) })
	targets, err := r.in.locateStored(ctx, r.member, jobs)
	if err != nil {
		return err
	}
	found, err := r.world.lookup(ctx, targets)
	var running []liveObject
	for _, target := range targets {
		if job := found[target.ID()].Object; job != nil && r.owns(job) && !object.HealthOf(job).Ready && !object.HealthOf(job).Failed {
			running = append(running, liveObject{target, job})
		}
	}
	if err != nil || len(running) == 0 {
		return err
	}
	if err := r.in.mustOwnNoData(ctx, running...); err != nil {
		return err
	}
	return r.world.delete(ctx, running, true)
}
