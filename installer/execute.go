package installer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/installer/apply"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/state"
)

// Result is what a transaction did.
type Result struct {
	// Transaction is empty if there was nothing to do.
	Transaction string `json:"transaction,omitempty"`
	Notes       []Note `json:"notes,omitempty"`
	// Unchecked holds the reason for each check that couldn't reach its app, and so neither passed nor failed.
	Unchecked []Note `json:"unchecked,omitempty"`
	// Records holds the members' records as they now are, after a failure too.
	Records []*state.Record `json:"-"`
}

// Note is a package's closing word to the user.
type Note struct {
	Instance string `json:"instance"`
	Text     string `json:"text"`
}

// Execute carries out a plan. The result is never nil. The error wraps [instance.ErrStale] if the plan must be made again.
func (in *Installer) Execute(ctx context.Context, p *plan.Plan) (*Result, error) {
	ran, err := in.along(p.Routes).execute(ctx, p)
	if err == nil {
		in.updateCopies(ctx, p)
	}
	result := &Result{}
	for _, m := range p.Members {
		outcome, ok := ran[m.Change]
		if !ok {
			result.Records = append(result.Records, m.Change.Record)
			continue
		}
		result.Transaction, result.Records = p.ID, append(result.Records, outcome.Record)
		if outcome.Unchecked != "" {
			result.Unchecked = append(result.Unchecked, Note{m.Change.Key.Name, outcome.Unchecked})
		}
		notes := outcome.Notes
		if err == nil {
			notes = slices.Concat(notes, in.lateAdvice(ctx, p, m, outcome.Record))
		}
		for _, text := range notes {
			result.Notes = append(result.Notes, Note{m.Change.Key.Name, text})
		}
	}
	return result, in.redact(err)
}

func (in *Installer) execute(ctx context.Context, p *plan.Plan) (ran map[*txn.Change]txn.Result, err error) {
	if err := p.Err(); err != nil {
		return nil, err
	}
	// No record may name a package whose only copy could be evicted.
	for _, m := range p.Members {
		if err := in.config.programs().Pin(ctx, m.Change.Target); err != nil {
			return nil, err
		}
	}
	if locked := changesToLock(p); len(locked) > 0 {
		err := parallel.Each(ctx, p.Namespaces, func(_ int, name string) error { return in.config.Cluster.CreateNamespace(ctx, name) })
		if err != nil {
			return nil, fmt.Errorf("creating a namespace: %w", err)
		}
		err = in.store.Lock(ctx, lockKeys(locked), func(ctx context.Context) (err error) {
			ran, err = in.runLocked(ctx, p, locked)
			return err
		})
		if err != nil && ran == nil {
			return nil, in.removeFromTerminating(ctx, p, err)
		}
		if err != nil {
			return ran, err
		}
	}
	if len(p.Changes) == 0 {
		in.tidyAbandoned(ctx, p)
	}
	return ran, in.awaitUnchanged(ctx, p)
}

// changesToLock includes a provider that stays as it is, which must not be removed under a dependent that arrives.
func changesToLock(p *plan.Plan) []*txn.Change {
	changes := func(c *txn.Change) bool { return p.Member(c.Key).Changes }
	var locked []*txn.Change
	for _, m := range p.Members {
		if m.Changes || m.Change.Untidy || slices.ContainsFunc(p.Graph.Dependents(m.Change), changes) {
			locked = append(locked, m.Change)
		}
	}
	return locked
}

// lockKeys adds the lock under its package's name for a new cluster-scoped instance, so that two names can't both be the first.
func lockKeys(changes []*txn.Change) []state.Key {
	keys := txn.Keys(changes)
	for _, c := range changes {
		if c.Key.ClusterScoped() && c.Op == state.OpInstall {
			keys = collect.Union(keys, []state.Key{{Namespace: state.SystemNamespace, Name: c.Target.Package}})
		}
	}
	return keys
}

func (in *Installer) runLocked(ctx context.Context, p *plan.Plan, locked []*txn.Change) (map[*txn.Change]txn.Result, error) {
	records := make([]*state.Record, len(locked))
	for i, c := range locked {
		records[i] = c.Record
	}
	var checks errgroup.Group
	checks.Go(func() error { return in.store.CheckUnchanged(ctx, records...) })
	checks.Go(func() error { return in.checkAssumptions(ctx, p) })
	if err := checks.Wait(); err != nil {
		return nil, err
	}
	err := parallel.Each(ctx, p.Members, func(_ int, m *plan.Member) error {
		if !m.Change.Untidy || m.Changes {
			return nil
		}
		return in.store.Tidy(ctx, m.Change.Record)
	})
	if err != nil || len(p.Changes) == 0 {
		return nil, err
	}
	if err := in.applySharing(ctx, p.Sharing); err != nil {
		return nil, err
	}
	return in.runTransaction(ctx, p)
}

// checkAssumptions returns [instance.ErrStale] if what the plan took for granted about other instances no longer holds.
func (in *Installer) checkAssumptions(ctx context.Context, p *plan.Plan) error {
	if len(p.Changes) == 0 || p.Assumptions == nil {
		return nil
	}
	if err := p.Assumptions.Check(ctx, in.store); err != nil {
		return err
	}
	return in.planner().RecheckUses(ctx, p)
}

func (in *Installer) runTransaction(ctx context.Context, p *plan.Plan) (map[*txn.Change]txn.Result, error) {
	kinds := cluster.NewKinds(in.config.Cluster)
	tx := txn.Transaction{
		Env:    txn.Env{Store: in.store, Cluster: kinds, Programs: in.config.programs(), Options: in.config.transaction()},
		Intent: txn.Intent{Transaction: p.ID, User: in.store.User(), Started: time.Now().UTC().Truncate(time.Millisecond)},
		Graph:  p.Graph, Planned: map[*txn.Change]*txn.Outcome{}, Creates: map[*txn.Change][]object.ID{}, Report: in.report,
	}
	for _, m := range p.Members {
		tx.Planned[m.Change] = m.Outcome
		if m.Changes {
			tx.Changes, tx.Creates[m.Change] = append(tx.Changes, m.Change), m.Creates()
		}
	}
	tx.Intent.Members = txn.Keys(tx.Changes)
	// Of two runs that hold different locks, each stores its intent and then looks for the other's, so at least one sees it.
	if p.Assumptions != nil && p.Assumptions.CrossesLocks() {
		tx.Recheck = func(ctx context.Context) error { return p.Assumptions.Check(ctx, in.store) }
	}
	tx.NewBackend = func(c *txn.Change, journal *instance.Journal) txn.Backend {
		return apply.New(in.backendConfig(p.Member(c.Key), journal, kinds))
	}
	return txn.Run(ctx, tx)
}

func (in *Installer) backendConfig(m *plan.Member, journal *instance.Journal, kinds *cluster.Kinds) apply.Config {
	policy := in.config.policy()
	policy.Backward = m.Change.Op == state.OpRollback
	return apply.Config{
		Instance: &m.Change.Instance, Release: m.Change.Serving(), Journal: journal, Client: in.config.Cluster, Kinds: kinds, Report: in.report,
		Policy: policy, Timeout: in.config.Timeout,
		Approval: m.Approval, Planned: m.Result.Objects, Warned: m.Warnings, Unguarded: in.config.Disposable,
	}
}

// awaitUnchanged waits for the instances that the user wants ready, and that had nothing to change.
func (in *Installer) awaitUnchanged(ctx context.Context, p *plan.Plan) error {
	return parallel.Each(ctx, p.Members, func(_ int, m *plan.Member) error {
		if !m.Change.Awaited || m.Changes || in.config.NoWait {
			return nil
		}
		backend := apply.New(in.backendConfig(m, instance.NewMemoryJournal(m.Change.Record), cluster.NewKinds(in.config.Cluster)))
		return backend.Await(ctx, cluster.Readiness(m.Result.Objects.Items()))
	})
}

// tidyAbandoned is for the rerun of a command that was killed once it had committed.
// With nothing to do, its plan leaves out the providers whose locks the killed run held too.
func (in *Installer) tidyAbandoned(ctx context.Context, p *plan.Plan) {
	namespaces := sets.New[string]()
	for _, m := range p.Members {
		namespaces.Insert(m.Change.Key.Namespace)
	}
	for namespace := range namespaces {
		in.store.TidyAbandoned(ctx, namespace)
	}
}

// applySharing goes on past a refusal, as hardened clusters forbid the binding, and nothing but other users' view depends on it.
func (in *Installer) applySharing(ctx context.Context, sharing plan.Sharing) error {
	records := in.store.Records
	var err error
	if sharing.CreateRole {
		err = records.CreateSummariesRole(ctx)
	}
	if err == nil && sharing.Share {
		err = records.ShareSummaries(ctx, in.config.ShareSummaries)
	}
	if _, refused := errors.AsType[*apierrors.StatusError](err); refused {
		in.report.Warn("", fmt.Sprintf("users of one namespace won't see the cluster-scoped instances, as the cluster refuses to share their summaries: %v\n%s", err, plan.SharingAdvice))
		err = nil
	}
	if err == nil && sharing.Unshare {
		err = records.UnshareSummaries(ctx)
	}
	if err != nil {
		return fmt.Errorf("setting who may read the summaries in %s: %w", state.SystemNamespace, err)
	}
	return nil
}
