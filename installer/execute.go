package installer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/installer/apart"
	"kpkg.dev/kpkg/installer/apply"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/state"
)

// Result is what a transaction did.
type Result struct {
	// Transaction is empty if there was nothing to do, or if there were several.
	Transaction string `json:"transaction,omitempty"`
	Notes       []Note `json:"notes,omitempty"`
	// Unchecked holds the reason for each check that couldn't reach its app, and so neither passed nor failed.
	Unchecked []Note `json:"unchecked,omitempty"`
	// Records holds the members' records as they now are, after a failure too.
	Records []*state.Record `json:"-"`
	// Fates says how each member's change has ended.
	Fates map[state.Key]apart.Fate `json:"-"`
}

// Note is a package's closing word to the user.
type Note struct {
	Instance string `json:"instance"`
	// Namespace is set only where the name alone is ambiguous.
	Namespace string `json:"namespace,omitempty"`
	Text      string `json:"text"`
}

// Label names the note's instance.
func (n Note) Label() string { return path.Join(n.Namespace, n.Instance) }

func noteOf(p *plan.Plan, c *txn.Change, text string) Note {
	note := Note{Instance: c.Key.Name, Text: text}
	if p.Graph.IsAmbiguous(c) {
		note.Namespace = c.Key.Namespace
	}
	return note
}

// Execute carries out a plan. The result is never nil. The error wraps [instance.ErrStale] if the plan must be made again.
// With [Options.Apart] it is [apart.ErrSomeFailed] if the result says what has failed, and the rest is done.
func (in *Installer) Execute(ctx context.Context, p *plan.Plan) (*Result, error) {
	run := apart.New(p, in.config.Apart, in.config.TransactionPrefix, in.store)
	err := in.along(p.Routes).execute(ctx, p, run)
	if err == nil || errors.Is(err, apart.ErrSomeFailed) {
		in.updateCopies(ctx, p)
	}
	result := &Result{Transaction: run.OnlyTransaction(), Fates: run.Fates()}
	for _, m := range p.Members {
		fate := result.Fates[m.Change.Key]
		result.Records = append(result.Records, cmp.Or(fate.Record, m.Change.Record))
		if fate.Unchecked != "" {
			result.Unchecked = append(result.Unchecked, noteOf(p, m.Change, fate.Unchecked))
		}
		notes := fate.Notes
		if fate.End == apart.Committed {
			notes = slices.Concat(notes, in.lateAdvice(ctx, p, m, fate.Record))
		}
		for _, text := range notes {
			result.Notes = append(result.Notes, noteOf(p, m.Change, text))
		}
	}
	return result, in.redact(err)
}

func (in *Installer) execute(ctx context.Context, p *plan.Plan, run *apart.Run) error {
	if err := p.Err(); err != nil {
		return err
	}
	// No record may name a package whose only copy could be evicted.
	for _, m := range p.Members {
		if err := in.config.programs().Pin(ctx, m.Change.Target); err != nil {
			return err
		}
	}
	if locked := changesToLock(p); len(locked) > 0 {
		err := parallel.Each(ctx, p.Namespaces, func(_ int, name string) error { return in.config.Cluster.CreateNamespace(ctx, name) })
		if err != nil {
			return fmt.Errorf("creating a namespace: %w", err)
		}
		err = in.store.Lock(ctx, lockKeys(locked), func(ctx context.Context) error { return in.runLocked(ctx, p, locked, run) })
		if err != nil && len(run.Fates()) == 0 {
			return in.removeFromTerminating(ctx, p, err)
		}
		if err != nil {
			return err
		}
	}
	if len(p.Changes) == 0 {
		in.tidyAbandoned(ctx, p)
	}
	return run.AwaitUnchanged(ctx, in.awaitUnchanged)
}

// changesToLock includes a provider that stays as it is, which must not be removed under a dependent that arrives.
// It also includes an absent instance that is unbound, which must not have arrived meanwhile. One with no record may have no namespace to be locked in.
func changesToLock(p *plan.Plan) []*txn.Change {
	changes := func(c *txn.Change) bool { return p.Member(c.Key).Changes }
	var locked []*txn.Change
	for _, m := range p.Members {
		isUnbound := m.Change.AlreadyRemoved() && m.Change.Record.Stored() && slices.ContainsFunc(p.Graph.Providers(m.Change), changes)
		if m.Changes || m.Change.Untidy || isUnbound || slices.ContainsFunc(p.Graph.Dependents(m.Change), changes) {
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

func (in *Installer) runLocked(ctx context.Context, p *plan.Plan, locked []*txn.Change, run *apart.Run) error {
	records := make([]*state.Record, len(locked))
	for i, c := range locked {
		records[i] = c.Record
	}
	var checks errgroup.Group
	checks.Go(func() error { return in.store.CheckUnchanged(ctx, records...) })
	checks.Go(func() error { return in.checkAssumptions(ctx, p) })
	if err := checks.Wait(); err != nil {
		return err
	}
	err := parallel.Each(ctx, p.Members, func(_ int, m *plan.Member) error {
		if !m.Change.Untidy || m.Changes {
			return nil
		}
		return in.store.Tidy(ctx, m.Change.Record)
	})
	if err != nil || len(p.Changes) == 0 {
		return err
	}
	if err := p.Sharing.Apply(ctx, in.store.Records, in.report); err != nil {
		return err
	}
	return in.runTransactions(ctx, p, run)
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

func (in *Installer) runTransactions(ctx context.Context, p *plan.Plan, run *apart.Run) error {
	kinds := cluster.NewKinds(in.config.Cluster)
	return run.Transact(ctx, txn.Transaction{
		Env:    txn.Env{Store: in.store, Cluster: kinds, Programs: in.config.programs(), Options: in.config.transaction()},
		Report: in.report,
		NewBackend: func(c *txn.Change, journal *instance.Journal) txn.Backend {
			return apply.New(in.backendConfig(p.Member(c.Key), journal, kinds))
		},
	})
}

func (in *Installer) backendConfig(m *plan.Member, journal *instance.Journal, kinds *cluster.Kinds) apply.Config {
	policy := in.config.policy()
	policy.Backward = m.Change.Op == state.OpRollback
	return apply.Config{
		Instance: &m.Change.Instance, Release: m.Change.Serving(), Journal: journal, Client: in.config.Cluster, Kinds: kinds, Report: in.report.As(m.Label),
		Policy: policy, Timeout: in.config.Timeout,
		Approval: m.Approval, Planned: m.Result.Objects, Warned: m.Warnings, Unguarded: in.config.Disposable,
	}
}

// awaitUnchanged waits for an instance that had nothing to change, if the user wants it ready.
func (in *Installer) awaitUnchanged(ctx context.Context, m *plan.Member) error {
	if !m.Change.Awaited || in.config.NoWait {
		return nil
	}
	backend := apply.New(in.backendConfig(m, instance.NewMemoryJournal(m.Change.Record), cluster.NewKinds(in.config.Cluster)))
	return backend.Await(ctx, cluster.Readiness(m.Result.Objects.Items()))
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
