package installer

import (
	"context"

	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/state"
)

// Amend changes what a record says of its instance, such as why it is there, and nothing in the cluster.
func (in *Installer) Amend(ctx context.Context, place installed.Place, name string, change func(*state.Record)) (*state.Record, error) {
	inst, err := installed.LoadPresent(ctx, in.store, place, name)
	if err != nil {
		return nil, err
	}
	return inst.Record, in.amend(ctx, inst.Record, change)
}

func (in *Installer) amend(ctx context.Context, record *state.Record, change func(*state.Record)) error {
	reason, held, paused, syncer := record.Reason, record.Held, record.Paused, record.Sync
	change(record)
	if reason == record.Reason && held == record.Held && paused == record.Paused && syncer == record.Sync {
		return nil
	}
	return in.store.Save(ctx, record)
}
