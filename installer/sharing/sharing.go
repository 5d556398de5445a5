// Package sharing sets who may read the summaries of cluster-scoped instances.
package sharing

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/installer/event"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/state"
)

const advice = "To let them, bind the Role " + state.SummariesRole + " in " + state.SystemNamespace + " to their group"

// Change is what a transaction does about the summaries' readers. Its zero value does nothing.
type Change struct{ createRole, share, unshare, asked bool }

// Decide shares the summaries with every authenticated user, but not on GKE unless asked: there that is anyone with a Google account.
// IsFirst says that a cluster-scoped instance gets its first record.
func Decide(ctx context.Context, store *instance.Store, isFirst, asked bool) (c Change, notices []string, err error) {
	onGKE, err := store.Cluster.IsGKE(ctx)
	if err != nil {
		return c, nil, err
	}
	c.createRole, c.asked = isFirst || asked, asked
	if !onGKE || asked {
		c.share = c.createRole
		return c, nil, nil
	}
	shared, wasAsked, err := store.Records.SummariesShared(ctx)
	if err != nil && !apierrors.IsForbidden(err) {
		return c, nil, err
	}
	c.unshare = shared && !wasAsked
	if c.unshare {
		notices = append(notices, fmt.Sprintf("The RoleBinding %s in %s loses the group %s, which on GKE is any Google account.", state.SummariesRole, state.SystemNamespace, state.Everyone))
	}
	startsUnshared := isFirst && !shared
	if c.unshare || startsUnshared {
		notices = append(notices, "On GKE, users of one namespace don't see the cluster-scoped instances. "+advice+", or add --share-summaries for any Google account.")
	}
	return c, notices, nil
}

// Apply goes on past a refusal, as hardened clusters forbid the binding, and nothing but other users' view depends on it.
func (c Change) Apply(ctx context.Context, records *state.Store, report event.Reporter) error {
	var err error
	if c.createRole {
		err = records.CreateSummariesRole(ctx)
	}
	if err == nil && c.share {
		err = records.ShareSummaries(ctx, c.asked)
	}
	if _, refused := errors.AsType[*apierrors.StatusError](err); refused {
		report.Warn("", fmt.Sprintf("users of one namespace won't see the cluster-scoped instances, as the cluster refuses to share their summaries: %v\n%s", err, advice))
		err = nil
	}
	if err == nil && c.unshare {
		err = records.UnshareSummaries(ctx)
	}
	if err != nil {
		return fmt.Errorf("setting who may read the summaries in %s: %w", state.SystemNamespace, err)
	}
	return nil
}
