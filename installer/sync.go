package installer

import (
	"context"
	"slices"

	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/reconcile"
	"kpkg.dev/kpkg/state"
)

// ListInstalled lists what is installed, wholly or in part, in every namespace that the user may look in.
// It includes the instances whose records are unreadable.
func (in *Installer) ListInstalled(ctx context.Context, place installed.Place) (installed.Set, error) {
	set, err := installed.List(ctx, in.store, place, true)
	set.Summaries = slices.DeleteFunc(set.Summaries, func(s state.Summary) bool { return !installed.IsPresent(s) && !s.Status.Unreadable() })
	return set, err
}

// Sync plans to bring the cluster to a file. Present is from [Installer.ListInstalled].
func (in *Installer) Sync(ctx context.Context, place installed.Place, desired reconcile.Desired, present []state.Summary) (*reconcile.Plan, error) {
	tolerant := *in
	tolerant.keepGoing = true
	env := reconcile.Env{Store: in.store, Chooser: in.chooser(), Inspector: in.Inspector(), Plan: tolerant.settle}
	return env.Sync(ctx, place, desired, present)
}
