package cmd

import (
	"bufio"
	"context"
	"errors"
	"strings"
	"sync"

	"kpkg.dev/kpkg/installer"
)

// maxPlans bounds how often a command plans again because another run got there first.
const maxPlans = 20

var errDeclined = errors.New("nothing was changed, as you didn't say yes")

// planner makes a command's plan. It is called again if the plan goes stale.
type planner func(context.Context, *target) (*installer.Plan, error)

// report is what a changing command prints with -o.
type report struct {
	*installer.Plan
	*installer.Result
	TakeOvers []installer.TakeOver `json:"takeOvers,omitempty"`
	HeldBack  []string             `json:"heldBack,omitempty"`
	DryRun    bool                 `json:"dryRun,omitempty"`
}

// transact plans, shows the plan, asks, and executes.
func (a *app) transact(ctx context.Context, flags *changeFlags, plan planner) error {
	return a.transactSync(ctx, flags, func(ctx context.Context, t *target) (*installer.SyncPlan, error) {
		p, err := plan(ctx, t)
		return &installer.SyncPlan{Plan: p}, err
	})
}

// transactSync is transact for a plan that may also take instances over, and hold some back.
func (a *app) transactSync(ctx context.Context, flags *changeFlags, plan func(context.Context, *target) (*installer.SyncPlan, error)) error {
	if flags.Timeout <= 0 {
		return errNoTimeout
	}
	if flags.from != "" {
		var err error
		flags.From, err = a.openPackage(ctx, flags.from, flags.AllowNative)
		if err != nil {
			return err
		}
	}
	t, err := a.connect(ctx, flags.Options)
	if err != nil {
		return err
	}
	for attempt := 1; ; attempt++ {
		p, err := plan(ctx, t)
		if err != nil {
			return err
		}
		err = a.carryOut(ctx, t, flags, p)
		if !errors.Is(err, installer.ErrStale) || attempt == maxPlans {
			return err
		}
		a.err.line(yellow(err.Error() + "; planning again"))
	}
}

func (a *app) carryOut(ctx context.Context, t *target, flags *changeFlags, whole *installer.SyncPlan) error {
	out, p := a.view(flags.output), whole.Plan
	showPlan(out, t.clusterName(), p, flags.Preview)
	showSyncPlan(out, t.clusterName(), whole, flags.Preview)
	if flags.Preview && flags.output != "" {
		p.AddDiffs()
		return errors.Join(emit(a.out, flags.output, report{Plan: p, TakeOvers: whole.TakeOvers, HeldBack: whole.HeldBack, DryRun: true}), p.Err())
	}
	if err := p.Err(); err != nil {
		return err
	}
	if flags.Preview {
		if !whole.Differs() {
			out.line("Nothing to do.")
		} else {
			out.line("This was a dry run: nothing was changed.")
		}
		return nil
	}
	if len(p.Changes)+len(whole.TakeOvers) > 0 && !flags.yes {
		if err := a.confirm(ctx, func(ctx context.Context) { t.Warm(ctx, p) }); err != nil {
			return err
		}
	}
	var identifying sync.WaitGroup
	identifying.Go(func() { t.identity() })
	result, err := a.execute(ctx, t, p)
	identifying.Wait()
	t.remember(result.Records)
	switch {
	case err != nil:
		return err
	case flags.output != "":
		return emit(a.out, flags.output, report{Plan: p, Result: result, TakeOvers: whole.TakeOvers, HeldBack: whole.HeldBack})
	case !whole.Differs():
		out.line("Nothing to do.")
	case len(p.Changes)+len(whole.TakeOvers) > 0:
		showResult(out, p, result)
	}
	return nil
}

// confirm asks the user, and calls meanwhile until they answer.
func (a *app) confirm(ctx context.Context, meanwhile func(context.Context)) error {
	if a.outputError() != nil {
		return errPlanNotShown
	}
	if !isTerminal(a.stdin) {
		return errors.New("standard input is not a terminal to ask on, and there is no -y, so nothing was changed\nAdd -y to go ahead without the question, or --dry-run only to look")
	}
	waiting, stop := context.WithCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer stop()
	background.Go(func() { meanwhile(waiting) })

	a.err.print("Is this ok [y/N]: ")
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(a.stdin).ReadString('\n') // the end of input is a no
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		if a.footer != nil {
			a.footer.answered()
		}
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
		a.err.line()
	}
	return errDeclined
}
