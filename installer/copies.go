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
	var renewed []state.Key
	for _, m := range p.Members {
		if m.Changes && m.Change.Target != nil {
			renewed = append(renewed, m.Change.Key)
		}
		if !m.Change.Key.ClusterScoped() && slices.ContainsFunc([]*instance.Release{m.Change.Current, m.Change.Target}, bearsOnCopies) {
			namespaces = collect.Union(namespaces, []string{m.Change.Key.Namespace})
		}
	}
	for _, namespace := range namespaces {
		keeper := schedule.Keeper{
			Client: in.config.Cluster, Namespace: namespace, CopyOf: in.copyOf, Renewed: renewed,
			Installed: func(ctx context.Context) ([]state.Summary, error) { return in.store.Records.List(ctx, namespace) },
		}
		if err := keeper.Update(ctx); err != nil {
			in.report.Warn("", fmt.Sprintf("the scheduled backups of namespace %s may lack a package, as it can't be copied for them:\n%v", namespace, err))
		}
	}
}

func bearsOnCopies(release *instance.Release) bool {
	return release != nil && (schedule.NeedsCopy(release.Release) || release.Package == schedule.Package)
}

// copyOf takes only the very build that is installed: a stand-in would outlast its reason.
func (in *Installer) copyOf(ctx context.Context, key state.Key) (schedule.Copy, error) {
	inst, err := in.store.Read(ctx, key)
	if err != nil {
		return schedule.Copy{}, err
	}
	release := inst.Current
	if release == nil {
		return schedule.Copy{}, instance.ErrStale
	}
	pkg := in.config.From
	if pkg == nil || pkg.Digest != release.Digest {
		pkg, err = in.config.Catalog.Reopen(ctx, release.Origin, release.Package, release.Version, release.Digest)
	}
	if err != nil || pkg.Digest != release.Digest {
		return schedule.Copy{}, fmt.Errorf("its build of %s %s is not on this machine, and can't be had from %s\nRun `kpkg reinstall %s%s` on one that has it, or add --from PATH to that",
			release.Package, release.Version, release.Origin, key.Name, key.NamespaceFlag())
	}
	archive, err := pkg.Archive(ctx)
	return schedule.Copy{Archive: archive, ImageMap: pkg.ImageMap}, err
}
