package installer

import (
	"context"

	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/rotate"
	"kpkg.dev/kpkg/installer/txn"
)

// Rotate plans to renew an instance's generated secrets or, if dependent is set, those of that one's binding.
func (in *Installer) Rotate(ctx context.Context, place installed.Place, name, dependent string, secrets []string) (*plan.Plan, error) {
	inst, err := installed.LoadPresent(ctx, in.store, place, name)
	if err != nil {
		return nil, err
	}
	request := rotate.Request{Dependent: dependent, Secrets: secrets, NoWait: in.config.NoWait, Timeout: in.config.Timeout}
	c, err := rotate.Change(inst, in.config.Cluster, request)
	if err != nil {
		return nil, err
	}
	p, err := in.planner().Plan(ctx, []*txn.Change{c})
	return p, in.redact(err)
}
