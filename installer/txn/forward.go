package txn

import (
	"context"
	"errors"
	"sync"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/binding"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/phase"
	"kpkg.dev/kpkg/installer/prune"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/installer/serve"
	"kpkg.dev/kpkg/state"
)

// Forward is the pass of any change but an abandonment.
type Forward struct {
	worker
	providers *providerLinks
	server    *serve.Server
	// plan is what the plan's pass found. It is nil in that pass itself.
	plan *Outcome

	result instance.Product
	// cutShort says that a plan couldn't follow the program to its end.
	cutShort bool
	// exportsUnknown says that the instance changes as well, so that its installed exports can't stand in.
	exportsUnknown bool

	// mu lets one dependent at a time ask for an offer.
	mu sync.Mutex
	// unchecked says why the check came to no verdict, if it didn't.
	unchecked string
}

// NewForward returns a pass that has done nothing yet. Plan is nil for a plan's own pass. Call [Link] before [Forward.Perform].
func NewForward(env Env, c *Change, journal *instance.Journal, backend Backend, plan *Outcome) *Forward {
	providers := &providerLinks{Stored: binding.Stored{Store: env.Store, Instance: &c.Instance}, dependent: c, backend: backend}
	f := &Forward{worker: newWorker(env, c, journal, backend, providers), providers: providers, plan: plan}
	f.server = &serve.Server{
		Provider: &c.Instance, Release: c.Serving(), Op: c.Op, NoHooks: env.Options.NoHooks,
		Journal: journal, Backend: backend, Runner: f.runner, Exports: f.exports,
	}
	if c.Op == state.OpRollback {
		f.runner.RollbackTo = c.Target.Version
	}
	return f
}

// Result implements [Pass].
func (f *Forward) Result() *instance.Product { return &f.result }

// CutShort notes that a plan couldn't follow the program to its end. Changes says whether the instance changes all the same.
func (f *Forward) CutShort(changes bool) { f.cutShort, f.exportsUnknown = true, changes }

// Perform implements [Pass].
func (f *Forward) Perform(ctx context.Context) error {
	c := f.change
	if c.Procedure != nil {
		return f.performProcedure(ctx)
	}
	if err := f.secureSecrets(ctx); err != nil {
		return err
	}
	var err error
	switch {
	case c.Op.Removes():
		return f.uninstall(ctx)
	case c.Op == state.OpBind:
		if err := f.RestoreInstalled(ctx, func(object.ID) bool { return false }); err != nil {
			return err
		}
		return f.bindKnown(ctx)
	case c.Op == state.OpRun:
		err = f.runAction(ctx)
	case c.Op == state.OpRollback:
		err = f.rollBack(ctx)
	default:
		err = f.install(ctx, f.runner, f.InstallCall())
	}
	if err != nil {
		return err
	}
	// A dependent's code may need its provider running, even if the user doesn't wait.
	if !f.env.Options.NoWait || len(f.server.Dependents) > 0 {
		if err := f.backend.Await(ctx, cluster.Readiness(f.result.Objects.Items())); err != nil {
			return err
		}
	}
	return f.bindKnown(ctx)
}

// RestoreInstalled makes the installed revision the result, and applies those of its objects that are wanted.
func (f *Forward) RestoreInstalled(ctx context.Context, wanted func(object.ID) bool) (err error) {
	f.result, err = f.runner.Restore(ctx, f.change.Current.Output, wanted)
	return err
}

func (f *Forward) secureSecrets(ctx context.Context) error {
	c := f.change
	if phase.Of(f.journal.Record()) == phase.Purging {
		return nil
	}
	lost, err := f.storeRecoveredSecrets(ctx)
	// A removal keeps the data, which would be of no use without them.
	if len(lost) > 0 && c.Op == state.OpRemove && c.Current != nil {
		return &secret.LostError{Key: c.Key, Specs: lost}
	}
	return err
}

// InstallCall returns the call that installs the change's target, or upgrades to it.
func (f *Forward) InstallCall() effects.Call {
	c := f.change
	start := protocol.Start{Entry: protocol.EntryInstall}
	if c.Current != nil {
		start.Entry, start.From = protocol.EntryUpgrade, c.Current.Previous()
	}
	return effects.Call{Release: c.Target, Start: start, Exports: f.runner.LastExports(c.Target)}
}

func (f *Forward) install(ctx context.Context, runner *effects.Runner, call effects.Call) (err error) {
	f.result, err = runner.Run(ctx, call)
	if err != nil {
		return err
	}
	if err := f.backend.ApproveResult(&f.result.Objects); err != nil {
		return err
	}
	return f.inheritDataID(ctx)
}

// runOnce runs an entry point of the installed release whose steps last for this change only.
func (f *Forward) runOnce(ctx context.Context, start protocol.Start) (instance.Product, error) {
	current := f.change.Current
	return f.runner.Run(ctx, effects.Call{Release: current, Start: start, Steps: state.ScopeRun, Exports: current.Output.Exports})
}

func (f *Forward) uninstall(ctx context.Context) error {
	c, pending := f.change, f.journal.Pending()
	if pending.Pruning {
		return nil
	}
	if c.Unfinished != nil && pending.NoReturn == "" {
		if err := f.deleteFirst(ctx, prune.Finder.UnfinishedJobs); err != nil {
			return err
		}
		if _, err := f.runner.Undo(ctx, f.pendingSteps(""), c.Unfinished, c.Current); err != nil {
			return err
		}
	}
	if c.Current != nil && !f.env.Options.NoHooks && c.Current.Handles(protocol.EntryUninstall) {
		if _, err := f.runOnce(ctx, protocol.Start{Entry: protocol.EntryUninstall}); err != nil {
			return effects.WithHint(ctx, err, "--no-hooks", "To remove it without running its code, add --no-hooks")
		}
	}
	_, err := f.runner.RunHooks(ctx, c.Current, object.PreDelete)
	return err
}

// runAction runs an action, and then restores the installed objects that it wrote.
func (f *Forward) runAction(ctx context.Context) (err error) {
	var made instance.Product
	if f.change.Current.HasOwnAction(f.change.Action.Name) {
		made, err = f.runOnce(ctx, protocol.Start{Entry: protocol.EntryAction, Action: f.change.Action})
	} else {
		_, err = f.runner.RunHooks(ctx, f.change.Current, object.TestEvent)
	}
	if err != nil {
		return err
	}
	renewed := f.journal.Pending().Renewed
	if len(renewed) > 0 {
		if err := f.journal.PassNoReturn(ctx, "it has renewed a secret"); err != nil {
			return err
		}
		if err := f.backend.SaveRenewed(ctx, renewed); err != nil {
			return err
		}
	}
	touched := f.journal.Touched()
	f.result, err = f.against(f.backend.ForRestore()).runner.Restore(ctx, f.change.Current.Output, func(id object.ID) bool {
		mayHoldRenewed := len(renewed) > 0 && object.KindOf(id) == object.KindSecret
		return touched.Has(id) || mayHoldRenewed
	})
	f.result.Notes = made.Notes
	return err
}

// CheckError is a package's own finding that its application doesn't work.
type CheckError struct {
	Instance state.Key
	cause    error
}

func (e *CheckError) Error() string { return "the check failed: " + e.cause.Error() }
func (e *CheckError) Unwrap() error { return e.cause }

// Check asks the target's program whether the app really works.
func (f *Forward) Check(ctx context.Context) error {
	c, options := f.change, f.env.Options
	if c.Target == nil || options.NoWait || options.NoHooks || !c.Target.Handles(protocol.EntryCheck) {
		return nil
	}
	if c.Op == state.OpRollback && !f.hasPackage(ctx, c.Target) {
		f.backend.Warn("the check of " + c.Target.Version + " is skipped, as its program can't be found")
		return nil
	}
	f.backend.Progress("checking")
	call := effects.Call{Release: c.Target, Start: protocol.Start{Entry: protocol.EntryCheck}, Steps: state.ScopeRun, Exports: f.result.Exports}
	_, err := f.against(f.backend.ForCheck()).runner.Run(ctx, call)
	if unchecked, ok := errors.AsType[*cluster.UncheckedError](err); ok {
		f.unchecked = unchecked.Error()
		f.backend.Warn(f.unchecked + "\nThe change stands, unchecked. To try again: kpkg verify " + c.Key.Name)
		return nil
	}
	if err != nil && !cluster.Interrupted(ctx, err) {
		return &CheckError{c.Key, err}
	}
	return err
}

// awaitHTTPS comes after the check, so that no certificate is waited for in vain.
func (f *Forward) awaitHTTPS(ctx context.Context) error {
	if f.change.Target == nil || f.env.Options.NoWait {
		return nil
	}
	for _, item := range f.result.Objects.Items() {
		if !cluster.IsServedCertificate(item.Manifest) {
			continue
		}
		err := f.backend.AwaitHTTPS(ctx, item.Target)
		// A restore and a rollback are how one gets out of trouble, so a CA's refusal doesn't take them back.
		isRescue := f.change.Backup != "" || f.change.Op == state.OpRollback
		if err != nil && isRescue && ctx.Err() == nil {
			f.backend.Warn(err.Error())
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (f *Forward) hasPackage(ctx context.Context, rel *instance.Release) bool {
	_, err := f.env.Programs.Load(ctx, rel)
	return !errors.Is(err, effects.ErrNoPackage)
}
