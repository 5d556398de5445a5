package txn

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/installer/binding"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/prune"
	"kpkg.dev/kpkg/state"
)

// Pass does one change's work against one backend: on paper for the plan, and again for real.
type Pass interface {
	// Perform does the work, up to the point where the objects are ready.
	Perform(ctx context.Context) error
	// Prune deletes what the result doesn't hold, and returns why it has kept objects whose kind doesn't say.
	Prune(ctx context.Context) (keptFor map[object.ID]string, err error)
	// Result is what the instance consists of afterwards.
	Result() *instance.Product
}

// worker is what going forward and unwinding have in common.
type worker struct {
	env     Env
	change  *Change
	journal *instance.Journal
	backend Backend
	runner  *effects.Runner
}

func newWorker(env Env, c *Change, journal *instance.Journal, backend Backend, providers binding.Providers) worker {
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

// finder returns what finds the objects that the instance doesn't want, with nothing wanted yet.
func (w worker) finder() (prune.Finder, error) {
	installed, err := w.change.InstalledIDs()
	return prune.Finder{
		Instance: &w.change.Instance, Journal: w.journal, View: w.backend, Cluster: w.env.Cluster,
		Wanted: &object.Inventory{}, Installed: sets.New(installed...),
	}, err
}

// deleteFirst deletes what one of the finder's methods finds: what must be gone before a change is undone.
func (w worker) deleteFirst(ctx context.Context, find func(prune.Finder, context.Context) ([]object.Live, error)) error {
	finder, err := w.finder()
	if err != nil {
		return err
	}
	objects, err := find(finder, ctx)
	if err != nil || len(objects) == 0 {
		return err
	}
	return w.backend.ForRestore().Delete(ctx, objects, true)
}
