package installer

import (
	"context"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/schedule"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/state"
)

// updateCopies follows a transaction. It only warns, as that has committed.
func (in *Installer) updateCopies(ctx context.Context, p *plan.Plan) {
	if in.config.Disposable {
		return
	}
	var namespaces []string
	for _, m := range p.Members {
		if !m.Change.Key.ClusterScoped() && slices.ContainsFunc([]*instance.Release{m.Change.Current, m.Change.Target}, bearsOnCopies) {
			namespaces = collect.Union(namespaces, []string{m.Change.Key.Namespace})
		}
	}
	for _, namespace := range namespaces {
		keeper := schedule.Keeper{
			Client: in.config.Cluster, Namespace: namespace, CopyOf: in.copyOf,
			Installed: func(ctx context.Context) ([]state.Summary, error) { return in.store.Records.List(ctx, namespace) },
		}
		if err := keeper.Update(ctx); err != nil {
			in.report.Warn("", fmt.Sprintf("the scheduled backups of namespace %s may lack a package, as it can't be copied for them: %v", namespace, err))
		}
	}
}

func bearsOnCopies(release *instance.Release) bool {
	return release != nil && (schedule.NeedsCopy(release.Release) || release.Package == schedule.Package)
}

func (in *Installer) copyOf(ctx context.Context, key state.Key) (schedule.Copy, error) {
	inst, err := in.store.Read(ctx, key)
	if err != nil {
		return schedule.Copy{}, err
	}
	if inst.Current == nil {
		return schedule.Copy{}, instance.ErrStale
	}
	pkg, err := in.config.programs().Find(ctx, inst.Current)
	if err != nil {
		return schedule.Copy{}, err
	}
	archive, err := pkg.Archive(ctx)
	if err == nil && (archive == nil || pkg.Version != inst.Current.Version) {
		err = fmt.Errorf("%s %s can't be had from %s", inst.Current.Package, inst.Current.Version, inst.Current.Origin)
	}
	return schedule.Copy{Archive: archive, ImageMap: pkg.ImageMap}, err
}
