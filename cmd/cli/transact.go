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

// syncPlanner is a [planner] whose plan may also take instances over, and hold some back.
type syncPlanner func(context.Context, *Target) (*reconcile.Plan, error)

// report is what a changing command prints with -o.
type report struct {
	*plan.Plan
	*installer.Result
	TakeOvers []reconcile.TakeOver `json:"takeOvers,omitempty"`
	HeldBack  []string             `json:"heldBack,omitempty"`
	DryRun    bool                 `json:"dryRun,omitempty"`
	// EarlierHops are the command's transactions before this one.
	EarlierHops []report `json:"earlierHops,omitempty"`
}

// Transact plans, shows the plan, asks, and executes.
func (a *App) Transact(ctx context.Context, flags *ChangeFlags, makePlan planner) error {
	return a.TransactSync(ctx, flags, makePlan.asSync)
}

func (makePlan planner) asSync(ctx context.Context, t *Target) (*reconcile.Plan, error) {
	p, err := makePlan(ctx, t)
	return &reconcile.Plan{Plan: p}, err
}

// TransactSync is Transact for a plan that may also take instances over, and hold some back.
func (a *App) TransactSync(ctx context.Context, flags *ChangeFlags, makePlan syncPlanner) error {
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
	return a.Connect(ctx, flags.Options)
}

func (a *App) transact(ctx context.Context, t *Target, flags *ChangeFlags, makePlan syncPlanner) error {
	var sofar journey
	for {
		var p *reconcile.Plan
		err := installer.Replan(func() (err error) {
			p, err = makePlan(ctx, t)
			if err != nil {
				return err
			}
			return a.carryOut(ctx, t, flags, p, &sofar)
		}, func(stale error) { a.Err.Line(terminal.Yellow(stale.Error() + "; planning again")) })
		if err != nil || flags.Preview || len(p.Routes) == 0 {
			return sofar.explain(err)
		}
	}
}

func (a *App) carryOut(ctx context.Context, t *Target, flags *ChangeFlags, whole *reconcile.Plan, sofar *journey) error {
	out, p := a.ScreenFor(flags.Output), whole.Plan
	view.Plan(out, t.clusterName(), p, flags.Preview)
	view.SyncPlan(out, t.clusterName(), whole, flags.Preview)
	if flags.Preview && flags.Output != "" {
		p.AddDiffs()
		return errors.Join(format.Emit(a.Out, flags.Output, report{Plan: p, TakeOvers: whole.TakeOvers, HeldBack: whole.HeldBack, DryRun: true}), p.Err())
	}
	if err := p.Err(); err != nil {
		return err
	}
	if flags.Preview {
		if !whole.Differs() {
			out.Line("Nothing to do.")
		} else if flags.DiffOnly && whole.OnlyTakesOver() {
			out.Line("Nothing differs. A sync would take these over as they are.")
		} else {
			out.Line("This was a dry run: nothing was changed.")
		}
		return nil
	}
	if len(p.Changes)+len(whole.TakeOvers) > 0 && !flags.Yes && !sofar.covers(whole) {
		if err := a.Confirm(ctx); err != nil {
			return err
		}
	}
	a.rememberApproved(ctx)
	var identifying sync.WaitGroup
	identifying.Go(func() { t.Identity() })
	result, err := a.execute(ctx, t, p)
	identifying.Wait()
	t.Remember(result.Records)
	switch {
	case err != nil:
		return err
	case len(p.Routes) > 0:
		sofar.routes, sofar.hops = append(sofar.routes, p.Routes...), append(sofar.hops, report{Plan: p, Result: result, TakeOvers: whole.TakeOvers})
		view.HopResult(out, p, result)
	case flags.Output != "":
		return format.Emit(a.Out, flags.Output, report{Plan: p, Result: result, TakeOvers: whole.TakeOvers, HeldBack: whole.HeldBack, EarlierHops: sofar.hops})
	case !whole.Differs():
		out.Line("Nothing to do.")
	case len(p.Changes)+len(whole.TakeOvers) > 0:
		view.Result(out, p, result)
	}
	return nil
}
