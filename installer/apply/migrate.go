package apply

import (
	"context"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/crds"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/internal/parallel"
)

// migration is a CRD's, with the manifest that the CRD ends up with.
type migration struct {
	*crds.Migration
	final *object.Object
}

// withMigration returns the write for a decision. A CRD that needs a migration is written even if it is unchanged, as an earlier run may have got no further.
func withMigration(w ssa.Write, action ssa.Action) decided {
	planned := crds.PlanMigration(w.Live, w.Desired)
	if planned == nil || action == ssa.Recreate {
		return decided{Write: w, action: action}
	}
	write := decided{Write: w, action: action, migration: &migration{planned, w.Desired}}
	write.Desired = planned.Interim
	if action == ssa.Unchanged {
		write.action = ssa.Update
	}
	return write
}

// journalMigration makes a migration a point of no return, as an adopted CRD couldn't be given back once objects are stored in a version that it lacked.
func (b *Backend) journalMigration(ctx context.Context, tier []decided) error {
	if !slices.ContainsFunc(tier, func(w decided) bool { return w.migration != nil }) {
		return nil
	}
	return b.journal.PassNoReturn(ctx, "it has begun to migrate stored objects")
}

// migrate finishes the migrations of a tier's CRDs, once those are written.
func (b *Backend) migrate(ctx context.Context, tier []decided) error {
	return parallel.Each(ctx, tier, func(_ int, w decided) error {
		if w.migration == nil {
			return nil
		}
		b.Progress(w.migration.String())
		if err := b.runMigration(ctx, w.Write, w.migration); err != nil {
			return fmt.Errorf("%s: %w", w.ID(), err)
		}
		return nil
	})
}

func (b *Backend) runMigration(ctx context.Context, w ssa.Write, m *migration) error {
	waiting, cancel := cluster.WithTimeout(ctx, b.timeout)
	defer cancel()
	err := m.AwaitStorage(waiting, b.config.Client)
	if err == nil {
		err = m.Run(ctx, b.config.Client, cluster.WriteOptions{Manager: b.inst.PatchManager()})
	}
	if err != nil || len(m.Dropped) == 0 {
		return err
	}
	w.Desired = m.final
	w.Live, err = b.Get(ctx, w.Target)
	if err == nil {
		_, err = b.send(ctx, w)
	}
	return err
}
