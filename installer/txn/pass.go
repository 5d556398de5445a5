package txn

import (
	"context"
	"slices"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// Pass does one change's work against one backend: on paper for the plan, and again for real.
type Pass interface {
	// Perform does the work, up to the point where the objects are ready.
	Perform(ctx context.Context) error
	// Prune deletes what the result doesn't hold, and returns why it has kept objects whose kind doesn't say.
	Prune(ctx context.Context) (keptFor map[object.ID]string, err error)
	// Result is what the instance consists of afterwards.
	Result() *effects.Product
}

// worker is what going forward and unwinding have in common.
type worker struct {
	env     Env
	change  *Change
	journal *instance.Journal
	backend Backend
	runner  *effects.Runner
}

func newWorker(env Env, c *Change, journal *instance.Journal, backend Backend, providers effects.Providers) worker {
	runner := &effects.Runner{
		Instance: &c.Instance, Journal: journal, Backend: backend, Cluster: env.Cluster, Programs: env.Programs, Providers: providers,
		Redactor: env.Store.Redactor, Target: c.Target, Relations: c.Relations, NoHooks: env.Options.NoHooks, NoWait: env.Options.NoWait,
		Adopt: env.Options.Adopt, ForceConflicts: env.Options.ForceConflicts,
	}
	return worker{env: env, change: c, journal: journal, backend: backend, runner: runner}
}

// against returns a worker that differs only in its backend.
func (w worker) against(backend Backend) worker {
	runner := *w.runner
	runner.Backend = backend
	w.backend, w.runner = backend, &runner
	return w
}

// storeRecoveredSecrets stores the generated secrets that only live Secrets still hold, before the change replaces or deletes those.
func (w worker) storeRecoveredSecrets(ctx context.Context) (lost []state.SecretSpec, err error) {
	c := w.change
	_, lost, err = c.RecoverSecrets(ctx, w.env.Cluster)
	if err != nil {
		return nil, err
	}
	for _, spec := range c.ReliedOnSecrets() {
		if !c.Secrets.IsRecovered(spec.Name) {
			continue
		}
		if err := w.runner.UseSecret(ctx, spec); err != nil {
			return nil, err
		}
	}
	return lost, nil
}

// pendingSteps returns the steps of one scope that the pending change has begun.
func (w worker) pendingSteps(scope state.StepScope) []state.Step {
	record := w.journal.Record()
	return slices.DeleteFunc(record.StepsAfter(record.LastRevision), func(step state.Step) bool { return step.Scope != scope })
}

// stopJobs deletes the change's Jobs that are still running, so that none works on while the change is undone.
func (w worker) stopJobs(ctx context.Context) error {
	pending := w.journal.Pending()
	adopted, err := object.DecodeIDs(pending.Adopted)
	if err != nil {
		return err
	}
	jobs := slices.DeleteFunc(slices.Clone(pending.Touched), func(id object.ID) bool { return !object.IsJob(id) || slices.Contains(adopted, id) })
	targets, err := cluster.Locate(ctx, w.env.Cluster, w.change.Scope, jobs)
	if err != nil {
		return err
	}
	found, err := w.backend.Lookup(ctx, targets)
	var running []object.Live
	for _, target := range targets {
		job := found[target.ID()].Object
		if job == nil || !w.change.Owns(job) {
			continue
		}
		if health := object.HealthOf(job); !health.Ready && !health.Failed {
			running = append(running, object.Live{Target: target, Object: job})
		}
	}
	if err != nil || len(running) == 0 {
		return err
	}
	if err := cluster.MustOwnNoData(ctx, w.env.Cluster, running...); err != nil {
		return err
	}
	return w.backend.ForRestore().Delete(ctx, running, true)
}
