package cli

import (
	"context"
	"errors"
	"sync"

	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/cmd/view"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/reconcile"
)

var errDeclined = errors.New("nothing was changed, as you didn't say yes")

// planner makes a command's plan. It is called again if the plan goes stale.
type planner func(context.Context, *Target) (*plan.Plan, error)

// report is what a changing command prints with -o.
type report struct {
	*plan.Plan
	*installer.Result
	TakeOvers []reconcile.TakeOver `json:"takeOvers,omitempty"`
	HeldBack  []string             `json:"heldBack,omitempty"`
	DryRun    bool                 `json:"dryRun,omitempty"`
	// EarlierHops are the command's transactions before this one.
	EarlierHops []report `json:"earlierHops,omitempty"`
	// AlreadyApplied says that a saved plan had nothing left to do.
	AlreadyApplied bool `json:"alreadyApplied,omitempty"`
}

// Transact plans, shows the plan, asks, and executes.
func (a *App) Transact(ctx context.Context, flags *ChangeFlags, makePlan planner) error {
	t, err := a.ConnectForChange(ctx, flags)
	if err != nil {
		return err
	}
	return a.transact(ctx, t, flags, makePlan)
}

// ConnectForChange is [App.Connect] for a command with the flags of a change.
func (a *App) ConnectForChange(ctx context.Context, flags *ChangeFlags) (*Target, error) {
	if flags.Timeout <= 0 {
		return nil, ErrNoTimeout
	}
	if flags.from != "" {
		var err error
		flags.From, err = a.OpenPackage(ctx, flags.from, flags.AllowNative)
		if err != nil {
			return nil, err
		}
	}
	t, err := a.Connect(ctx, flags.Options)
	if saved := applyingIn(ctx); saved != nil && err == nil {
		err = saved.bind(ctx, t)
	}
	return t, err
}

func (a *App) transact(ctx context.Context, t *Target, flags *ChangeFlags, makePlan planner) error {
	var sofar journey
	for {
		var p *plan.Plan
		err := a.Replan(func() (err error) {
			p, err = makePlan(ctx, t)
			if err != nil {
				return err
			}
			return a.carryOut(ctx, t, flags, &reconcile.Plan{Plan: p}, &sofar)
		})
		if err != nil || flags.Preview || len(p.Routes) == 0 {
			return sofar.explain(err)
		}
	}
}

// Replan calls attempt again for as long as its plan goes stale.
func (a *App) Replan(attempt func() error) error {
	return installer.Replan(attempt, func(stale error) { a.Err.Line(terminal.Yellow(stale.Error() + "; planning again")) })
}

func (a *App) carryOut(ctx context.Context, t *Target, flags *ChangeFlags, whole *reconcile.Plan, sofar *journey) error {
	out, p := a.ScreenFor(flags.Output), whole.Plan
	err := a.present(ctx, t, flags, whole)
	if flags.Preview && flags.Output != "" {
		return errors.Join(format.Emit(a.Out, flags.Output, report{Plan: p, DryRun: true}), err)
	}
	if err != nil || flags.Preview {
		return err
	}
	if err := a.approve(ctx, flags, whole, sofar); err != nil {
		return err
	}
	result, err := t.remembering(func() (*installer.Result, error) { return a.execute(ctx, t, p) })
	switch {
	case err != nil:
		return err
	case len(p.Routes) > 0:
		sofar.addHop(report{Plan: p, Result: result})
		view.HopResult(out, p, result)
	case flags.Output != "":
		return format.Emit(a.Out, flags.Output, report{Plan: p, Result: result, EarlierHops: sofar.hops})
	case len(p.Changes) == 0:
		out.Line("Nothing to do.")
	default:
		view.Result(out, p, result)
	}
	return nil
}

// present shows a plan, and saves it or compares it with the saved one if the command asks for that. Its error says why the plan can't run.
func (a *App) present(ctx context.Context, t *Target, flags *ChangeFlags, whole *reconcile.Plan) error {
	out, p := a.ScreenFor(flags.Output), whole.Plan
	if saved := applyingIn(ctx); saved != nil {
		if err := saved.check(t, whole); err != nil {
			return err
		}
	}
	view.Plan(out, t.clusterName(), p, flags.Preview)
	view.SyncPlan(out, t.clusterName(), whole, flags.Preview)
	if flags.Preview && flags.Output != "" {
		p.AddDiffs()
	}
	switch request := savingIn(ctx); {
	case p.Err() != nil:
		return p.Err()
	case request != nil:
		return a.savePlan(out, t, request, whole)
	case !flags.Preview || flags.Output != "":
	case !whole.Differs():
		out.Line("Nothing to do.")
	case flags.DiffOnly && whole.OnlyTakesOver():
		out.Line("Nothing differs. A sync would take these over as they are.")
	default:
		out.Line("This was a dry run: nothing was changed.")
	}
	return nil
}

// approve asks for the user's yes, unless the plan needs none.
func (a *App) approve(ctx context.Context, flags *ChangeFlags, p *reconcile.Plan, sofar *journey) error {
	if len(p.Changes)+len(p.TakeOvers) > 0 && !flags.Yes && !sofar.covers(p) {
		if err := a.Confirm(ctx); err != nil {
			return err
		}
	}
	a.rememberApproved(ctx)
	return nil
}

// remembering calls execute, and puts the records that it leaves in this machine's mirror.
func (t *Target) remembering(execute func() (*installer.Result, error)) (*installer.Result, error) {
	var identifying sync.WaitGroup
	identifying.Go(func() { t.Identity() })
	result, err := execute()
	identifying.Wait()
	t.Remember(result.Records)
	return result, err
}
