package installer

import (
	"context"
	"slices"

	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/ssa"
)

// warnOfUses names, with each change that removes an instance or deletes a class or a Gateway, the objects that it leaves unserved.
func (in *Installer) warnOfUses(ctx context.Context, p *plan.Plan) error {
	if p.Err() != nil {
		return nil
	}
	for _, change := range p.Changes {
		c := p.Member(change.Key).Change
		var deleted []object.ID
		for _, shown := range change.Objects {
			if shown.Action == ssa.Delete && installed.ServesRoutes(shown.ObjectID) {
				deleted = append(deleted, shown.ObjectID)
			}
		}
		leaves := c.Op.Removes() && c.Present()
		if !leaves && len(deleted) == 0 {
			continue
		}
		uses, err := installed.ObjectUses(ctx, in.store.Cluster, c.Instance)
		if err != nil {
			return err
		}
		uses = slices.DeleteFunc(uses, func(use installed.Use) bool {
			user := p.Member(use.User)
			userLeaves := user != nil && user.Change.Op.Removes()
			isAffected := leaves || slices.Contains(deleted, use.Through)
			return !isAffected || userLeaves || p.Ends(use)
		})
		for _, sentence := range installed.Describe(uses, change.Key) {
			change.Warnings = append(change.Warnings, "this may break what still relies on it: "+sentence)
		}
	}
	return nil
}
