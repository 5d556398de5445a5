package installer

import (
	"context"

	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/internal/parallel"
)

// Install plans to bring instances to the given packages, with all that they
// depend on. One that is already there converges.
func (in *Installer) Install(ctx context.Context, place installed.Place, requests []choose.InstallRequest, settings instance.Settings) (*plan.Plan, error) {
	goals := make([]*choose.Goal, len(requests))
	err := parallel.Each(ctx, requests, func(i int, request choose.InstallRequest) (err error) {
		goals[i], err = in.chooser().Installation(ctx, place, request)
		return err
	})
	if err != nil {
		return nil, in.redact(err)
	}
	return in.resolve(ctx, place, goals, settings)
}
