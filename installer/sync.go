package installer

import (
	"context"

	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/reconcile"
	"kpkg.dev/kpkg/state"
)

// Inventory is what a sync or an export starts from.
type Inventory struct {
	// Present lists what is installed, wholly or in part. It includes the instances whose records are unreadable.
	Present []state.Summary
	// NeverInstalled lists the instances whose first install was undone.
	NeverInstalled []state.Summary
	// Unlistable is as in [installed.Set].
	Unlistable bool
}

// ListInstalled looks in every namespace that the user may look in.
func (in *Installer) ListInstalled(ctx context.Context, place installed.Place) (Inventory, error) {
	set, err := installed.List(ctx, in.store, place, true)
	found := Inventory{Unlistable: set.Unlistable}
	for _, s := range set.Summaries {
		if installed.IsPresent(s) || s.Status.Unreadable() {
			found.Present = append(found.Present, s)
		} else if s.Release.Version == "" {
			found.NeverInstalled = append(found.NeverInstalled, s)
		}
	}
	return found, err
}

// Sync plans to bring the cluster to a file. Present is from [Installer.ListInstalled].
func (in *Installer) Sync(ctx context.Context, place installed.Place, desired reconcile.Desired, present []state.Summary) (*reconcile.Plan, error) {
	tolerant := *in
	tolerant.keepGoing = true
	env := reconcile.Env{Store: in.store, Chooser: in.chooser(), Inspector: in.Inspector(), Plan: tolerant.settle}
	return env.Sync(ctx, place, desired, present)
}
