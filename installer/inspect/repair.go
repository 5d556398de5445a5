package inspect

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/installer/apply"
	"kpkg.dev/kpkg/installer/binding"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/state"
)

// Repairable returns the drift that a repair can undo.
func (i *Inspection) Repairable() []Drift {
	return slices.DeleteFunc(slices.Clone(i.Drift), func(d Drift) bool { return d.Obstacle != "" })
}

// backendConfig is for work that leaves the record as it is. Its journal is only in memory.
func (s *subject) backendConfig() (apply.Config, error) {
	record, err := s.inst.Record.Clone()
	if err != nil {
		return apply.Config{}, err
	}
	record.Pending = &state.Pending{Transaction: txn.ID(nil)}
	return apply.Config{
		Instance: s.inst, Release: s.inst.Current, Journal: instance.NewMemoryJournal(record),
		Client: s.in.Client, Kinds: s.kinds, Report: s.in.Report, Timeout: s.in.Options.Timeout, Unguarded: true,
	}, nil
}

func (s *subject) newRunner(journal *instance.Journal, backend effects.Backend) *effects.Runner {
	return &effects.Runner{
		Instance: s.inst, Journal: journal, Backend: backend, Cluster: s.kinds, Programs: s.in.Programs, Redactor: s.in.Store.Redactor,
		Providers: binding.Stored{Store: s.in.Store, Instance: s.inst},
	}
}

// Repair restores objects from the record, and waits until they are ready. One that can't be restored is among the
// failures, and stops no other. The error is [instance.ErrStale] if the record has changed since the inspection.
func (i *Inspection) Repair(ctx context.Context, drift []Drift) (failures map[object.ID]error, err error) {
	failures = map[object.ID]error{}
	if len(drift) == 0 {
		return failures, nil
	}
	s := i.subject
	config, err := s.backendConfig()
	if err != nil {
		return failures, err
	}
	config.Policy = ssa.Policy{ForceConflicts: true, OverwriteEdits: true, Recreate: s.in.Options.Recreate}
	config.QuietConflicts, config.Approval.Pods = true, sets.New[types.UID]()
	drift = slices.DeleteFunc(slices.Clone(drift), func(d Drift) bool { return d.ObjectID == state.GeneratedID(s.inst.Key) })
	for _, d := range drift {
		config.Approval.Pods.Insert(d.pods...)
	}
	backend := apply.New(config)
	awaitRepaired := func(ctx context.Context) error {
		repaired := slices.DeleteFunc(s.objects.Items(), func(item object.Item) bool { return !backend.Unready(item.ID()) })
		return backend.Await(ctx, cluster.Readiness(repaired))
	}
	err = s.in.Store.LockUnchanged(ctx, s.inst.Record, func(ctx context.Context) error {
		// The only unsaved secrets are those that the inspection has recovered.
		if err := s.inst.Secrets.Save(ctx, nil); err != nil {
			return err
		}
		// Only a wait that deletes pods needs the lock.
		if err := s.restore(ctx, backend, config.Journal, drift, failures); err != nil || len(config.Approval.Pods) == 0 {
			return err
		}
		return awaitRepaired(ctx)
	})
	if err == nil && !s.in.Options.NoWait {
		err = awaitRepaired(ctx)
	}
	return failures, s.in.Store.Redactor.Error(err)
}

// restore writes objects as the record has them, and adds to failures those that the server refuses.
func (s *subject) restore(ctx context.Context, backend *apply.Backend, journal *instance.Journal, drift []Drift, failures map[object.ID]error) error {
	var mu sync.Mutex
	tolerate := func(id object.ID, err error) error {
		if err == nil || cluster.Interrupted(ctx, err) {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		failures[id] = s.in.Store.Redactor.Error(err)
		return nil
	}
	peers := s.objects.Items()
	writes := make([]ssa.Write, len(drift))
	for i, d := range drift {
		writes[i] = ssa.Write{Target: d.item.Target, Desired: s.inst.Desired(d.item, d.live), Live: d.live, Peers: peers}
	}
	err := backend.Overwrite(ctx, writes, tolerate)
	var patches []state.ObjectPatch
	for _, output := range s.inst.RecordedOutputs() {
		patches = append(patches, output.Patches...)
	}
	runner := s.newRunner(journal, backend)
	for _, d := range drift {
		if err == nil && failures[d.ObjectID] == nil {
			err = tolerate(d.ObjectID, runner.RepeatPatches(ctx, patches, []object.Item{d.item}))
		}
	}
	return err
}
