package installer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/state"
)

// sharing is what a transaction does about who may read the summaries of cluster-scoped instances.
type sharing struct{ createRole, share, unshare bool }

// planSharing shares the summaries with every authenticated user, but not on GKE unless asked: there that is anyone with a Google account.
func (in *Installer) planSharing(ctx context.Context, p *Plan) error {
	clusterScoped := func(m *member) bool { return m.key.ClusterScoped() }
	if !slices.ContainsFunc(p.changing, clusterScoped) {
		return nil
	}
	isFirst := slices.ContainsFunc(p.changing, func(m *member) bool { return clusterScoped(m) && !m.record.Stored() })
	onGKE, err := in.Cluster.IsGKE(ctx)
	if err != nil {
		return err
	}
	p.sharing.createRole = isFirst || in.ShareSummaries
	if !onGKE || in.ShareSummaries {
		p.sharing.share = p.sharing.createRole
		return nil
	}
	shared, asked, err := in.store.SummariesShared(ctx)
	if err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	p.sharing.unshare = shared && !asked
	if p.sharing.unshare {
		p.Notices = append(p.Notices, fmt.Sprintf("The RoleBinding %s in %s loses the group %s, which on GKE is any Google account.", state.SummariesRole, state.SystemNamespace, state.Everyone))
	}
	if p.sharing.unshare || isFirst && !shared {
		p.Notices = append(p.Notices, "On GKE, users of one namespace don't see the cluster-scoped instances. "+sharingAdvice+", or add --share-summaries for any Google account.")
	}
	return nil
}

const sharingAdvice = "To let them, bind the Role " + state.SummariesRole + " in " + state.SystemNamespace + " to their group"

// applySharing goes on past a refusal, as hardened clusters forbid the binding, and nothing but other users' view depends on it.
func (tx *transaction) applySharing(ctx context.Context) error {
	var err error
	if tx.plan.sharing.createRole {
		err = tx.store.CreateSummariesRole(ctx)
	}
	if err == nil && tx.plan.sharing.share {
		err = tx.store.ShareSummaries(ctx, tx.ShareSummaries)
	}
	if _, refused := errors.AsType[*apierrors.StatusError](err); refused {
		tx.report(EventWarning, "", fmt.Sprintf("users of one namespace won't see the cluster-scoped instances, as the cluster refuses to share their summaries: %v\n%s", err, sharingAdvice))
		err = nil
	}
	if err == nil && tx.plan.sharing.unshare {
		err = tx.store.UnshareSummaries(ctx)
	}
	if err != nil {
		return fmt.Errorf("setting who may read the summaries in %s: %w", state.SystemNamespace, err)
	}
	return nil
}
