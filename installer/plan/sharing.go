package plan

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/state"
)

// Sharing is what a transaction does about who may read the summaries of cluster-scoped instances.
type Sharing struct{ CreateRole, Share, Unshare bool }

// planSharing shares the summaries with every authenticated user, but not on GKE unless asked: there that is anyone with a Google account.
func (pl Planner) planSharing(ctx context.Context, p *Plan) error {
	clusterScoped := func(m *Member) bool { return m.Change.Key.ClusterScoped() }
	if !slices.ContainsFunc(p.Changing(), clusterScoped) {
		return nil
	}
	isFirst := slices.ContainsFunc(p.Changing(), func(m *Member) bool { return clusterScoped(m) && !m.Change.Record.Stored() })
	onGKE, err := pl.Store.Cluster.IsGKE(ctx)
	if err != nil {
		return err
	}
	p.Sharing.CreateRole = isFirst || pl.Options.ShareSummaries
	if !onGKE || pl.Options.ShareSummaries {
		p.Sharing.Share = p.Sharing.CreateRole
		return nil
	}
	shared, asked, err := pl.Store.Records.SummariesShared(ctx)
	if err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	p.Sharing.Unshare = shared && !asked
	if p.Sharing.Unshare {
		p.Notices = append(p.Notices, fmt.Sprintf("The RoleBinding %s in %s loses the group %s, which on GKE is any Google account.", state.SummariesRole, state.SystemNamespace, state.Everyone))
	}
	startsUnshared := isFirst && !shared
	if p.Sharing.Unshare || startsUnshared {
		p.Notices = append(p.Notices, "On GKE, users of one namespace don't see the cluster-scoped instances. "+SharingAdvice+", or add --share-summaries for any Google account.")
	}
	return nil
}

// SharingAdvice says how to let users of one namespace see the cluster-scoped instances.
const SharingAdvice = "To let them, bind the Role " + state.SummariesRole + " in " + state.SystemNamespace + " to their group"
