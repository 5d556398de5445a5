package plan

import (
	"cmp"
	"context"
	"errors"
	"time"

	"kpkg.dev/kpkg/charts/rendering"
	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/event"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/overlay"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/state"
)

// recorder is the [txn.Backend] of a plan. It reads the cluster, and writes only to the overlay and its findings.
type recorder struct {
	change   *txn.Change
	journal  *instance.Journal
	options  Options
	report   event.Reporter
	redactor *secret.Redactor
	// live is the cluster as it is, without the overlay.
	live      *cluster.Kinds
	readAhead readAhead
	server    cluster.DryRunner
	overlay   *overlay.Overlay
	applier   *ssa.Applier
	found     *findings
	timeline  *timeline
	timeout   time.Duration
}

func (pl Planner) newRecorder(ctx context.Context, c *txn.Change, journal *instance.Journal, live *cluster.Kinds, shared *overlay.Overlay) *recorder {
	found, policy := newFindings(), pl.Options.Policy
	policy.Backward = c.Op == state.OpRollback
	return &recorder{
		change: c, journal: journal, options: pl.Options, report: pl.Report, redactor: pl.Store.Redactor,
		live: live, readAhead: startReadAhead(ctx, live, c), server: pl.Server, overlay: shared, found: found, timeline: &timeline{},
		timeout: pl.Store.Timeout,
		applier: c.NewApplier(c.Serving(), policy, live, pl.Store.Redactor, found.warn),
	}
}

func (rec *recorder) ForCheck() txn.Backend {
	check := *rec
	check.timeline = &timeline{}
	return &check
}

func (rec *recorder) ForUnwind() txn.Backend {
	unwind := *rec
	unwind.applier = rec.applier.WithPolicy(rec.options.Policy.ForUnwind())
	return &unwind
}

func (rec *recorder) ForRestore() txn.Backend { return rec }

func (rec *recorder) Get(ctx context.Context, target object.Target) (*object.Object, error) {
	if obj, written := rec.overlay.Get(target.ID()); written {
		return obj, nil
	}
	if bare := rec.overlay.BareNamespace(target.ID()); bare != nil {
		return bare, nil
	}
	return rec.live.Get(ctx, target.Resource, target.Namespace, target.Name)
}

func (rec *recorder) List(ctx context.Context, query cluster.Query) ([]*object.Object, error) {
	live, err := rec.live.List(ctx, query)
	return rec.overlay.Over(query, live), err
}

func (rec *recorder) Lookup(ctx context.Context, targets []object.Target) (map[object.ID]cluster.Found, error) {
	found, err := rec.lookupLive(ctx, targets)
	for _, target := range targets {
		if obj, written := rec.overlay.Get(target.ID()); written {
			found[target.ID()] = cluster.Found{Object: obj}
		}
	}
	return found, err
}

func (rec *recorder) Facts(ctx context.Context) (protocol.Facts, error) {
	return cluster.Facts(ctx, rec.live, rec.List, rec.change.Scope)
}

func (rec *recorder) Capabilities(ctx context.Context) (rendering.Capabilities, error) {
	return rec.live.Capabilities(ctx)
}

func (rec *recorder) Offline() bool { return false }

func (rec *recorder) LookedUp(what string) {
	rec.found.locked(func() { rec.found.lookups = collect.Union(rec.found.lookups, []string{what}) })
}

// BeforeAccess notes that a read may find something else in the real run.
func (rec *recorder) BeforeAccess(access effects.Access) error {
	if !access.Reveals {
		return nil
	}
	if t := rec.timeline; t.skipped != "" && t.unforeseen == "" {
		t.unforeseen = "what the cluster holds after it has " + t.skipped
	}
	// The server gives a real object fields that a dry run can't know, such as its UID or a Service's address.
	target := access.Target
	if planned, _ := rec.overlay.Get(target.ID()); planned != nil {
		rec.DependsOn("what the server makes of " + target.ID().String())
	}
	listed := cluster.Query{Resource: target.Resource, Namespace: target.Namespace, Labels: access.Labels}
	if target.Name == "" && len(rec.overlay.Over(listed, nil)) > 0 {
		rec.DependsOn("what the server makes of the " + target.Resource.Kind + " objects")
	}
	return nil
}

func (rec *recorder) Denied(cause error) error {
	if rec.options.DiffOnly {
		// Whoever makes the change may well be able to read it.
		return rec.Unforeseen("what you may not read")
	}
	return effects.Forbidden(cause)
}

func (rec *recorder) Unforeseen(what string) error {
	rec.timeline.unforeseen = cmp.Or(rec.timeline.unforeseen, what)
	return effects.ErrUnforeseen
}

func (rec *recorder) DependsOn(what string) {
	rec.timeline.dependsOn = cmp.Or(rec.timeline.dependsOn, what)
}

func (rec *recorder) Provisional() bool { return rec.timeline.provisional() }

// tolerateUnknown allows for a program that fails for want of what a Job, which a plan doesn't run, would have made.
func (rec *recorder) tolerateUnknown(err error) error {
	if failure, ok := errors.AsType[*effects.ProgramError](err); ok && rec.timeline.unforeseen != "" {
		rec.Warn("with that unknown, the program stopped in the plan: " + failure.Message)
		return effects.ErrUnforeseen
	}
	return err
}

func (rec *recorder) Work(text string) {
	rec.timeline.work = collect.Union(rec.timeline.work, []string{text})
	rec.found.locked(func() { rec.found.hasWork = true })
}

func (rec *recorder) Warn(text string) { rec.found.warn(text) }
func (rec *recorder) Progress(string)  {}
func (rec *recorder) Log(string)       {}

func (rec *recorder) CallOut(_ context.Context, warning string) error {
	rec.found.callOut(warning)
	return nil
}

func (rec *recorder) Milestone(what string) error {
	rec.found.locked(func() { rec.found.approval.Milestones.Insert(what) })
	return nil
}

func (rec *recorder) ApproveResult(*object.Inventory) error {
	rec.found.locked(rec.found.approval.RequireUpdates)
	return nil
}

func (rec *recorder) ApproveDeletion([]object.Live) error { return nil }

func (rec *recorder) DeleteRemade(context.Context, []object.Live) error { return nil }

func (rec *recorder) StoreSecret(_ context.Context, name string, recovered bool) error {
	rec.Work(secret.StoringWork(name, recovered))
	return nil
}

func (rec *recorder) SaveRenewed(context.Context, map[string]string) error { return nil }

func (rec *recorder) DeleteSecrets(_ context.Context, prefix string) error {
	if prefix == "" {
		rec.show(state.GeneratedID(rec.change.Key), ssa.Delete, nil, nil)
	}
	return nil
}

// MustOwn leaves the verdict to checkOwned, as the program may yet apply the object.
func (rec *recorder) MustOwn(_ context.Context, id object.ID, refusal error) error {
	rec.found.mustOwn[id] = cmp.Or(rec.found.mustOwn[id], refusal)
	return nil
}

// checkOwned refuses the use of any Secret that the instance turns out not to own.
func (rec *recorder) checkOwned(ctx context.Context) {
	for id, refusal := range rec.found.mustOwn {
		if shown := rec.found.byID[id]; shown != nil && shown.Action != ssa.Delete {
			continue
		}
		if own, err := cluster.OwnsLive(ctx, rec.live, rec.change.Scope, id); !own {
			rec.found.refuse(cmp.Or(err, refusal))
		}
	}
}
