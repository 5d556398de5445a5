package plan

import (
	"context"
	"slices"

	"kpkg.dev/kpkg/installer/sharing"
)

// planSharing decides who may read the summaries, if a cluster-scoped instance changes.
func (pl Planner) planSharing(ctx context.Context, p *Plan) error {
	clusterScoped := func(m *Member) bool { return m.Change.Key.ClusterScoped() }
	if !slices.ContainsFunc(p.Changing(), clusterScoped) {
		return nil
	}
	isFirst := slices.ContainsFunc(p.Changing(), func(m *Member) bool { return clusterScoped(m) && !m.Change.Record.Stored() })
	change, notices, err := sharing.Decide(ctx, pl.Store, isFirst, pl.Options.ShareSummaries)
	p.Sharing, p.Notices = change, append(p.Notices, notices...)
	return err
}
