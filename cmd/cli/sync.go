package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/cmd/view"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/apart"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/reconcile"
	"kpkg.dev/kpkg/state"
)

// Sync is what [App.TransactSync] needs of a file.
type Sync struct {
	// Plan plans for all but the settled instances. It is called again after a hop or a failure, and if the plan goes stale.
	Plan func(ctx context.Context, t *Target, settled reconcile.Settled) (*reconcile.Plan, error)
	// Accepted is called for each plan that can run, before the question.
	Accepted func() error
	// Approved is called for each plan that is about to run, and with an empty one if --atomic lets nothing run.
	Approved func(t *Target, p *reconcile.Plan)
}

// syncReport is what a sync prints with -o, also if it fails.
type syncReport struct {
	report
	Outcomes []reconcile.Outcome `json:"outcomes"`
	// Retries are the plans for what another instance's failure had stopped.
	Retries []report `json:"retries,omitempty"`
	Error   string   `json:"error,omitempty"`
}

// syncRun is one sync, through all of its plans.
type syncRun struct {
	app   *App
	flags *ChangeFlags
	file  Sync

	sofar journey
	tally reconcile.Tally
	// reports has one for each plan but the hops, and last is the latest plan.
	reports []report
	last    *reconcile.Plan
	// heldBack gathers that of all plans.
	heldBack []string
}

// TransactSync is Transact for a sync. It returns what has become of each instance, also beside an error.
func (a *App) TransactSync(ctx context.Context, flags *ChangeFlags, file Sync) ([]reconcile.Outcome, error) {
	s := &syncRun{app: a, flags: flags, file: file}
	t, err := a.ConnectForChange(ctx, flags)
	if errors.Is(err, errAlreadyApplied) {
		return applyingIn(ctx).settled(), err
	}
	if err == nil {
		err = s.run(ctx, t)
	}
	err = s.finish(err)
	return s.tally.Outcomes(), err
}

// ReportNoSync prints, with -o, the report of a sync that has failed before it could plan. It returns the cause.
func (a *App) ReportNoSync(flags *ChangeFlags, cause error) error {
	return (&syncRun{app: a, flags: flags}).finish(cause)
}

func (s *syncRun) run(ctx context.Context, t *Target) error {
	if saved := applyingIn(ctx); saved != nil {
		for _, outcome := range saved.settled() {
			s.tally.Settle(outcome)
		}
	}
	for again := true; again; {
		err := s.app.Replan(func() (err error) {
			again, err = s.attempt(ctx, t)
			return err
		})
		if err != nil {
			return t.Installer.Store().Redactor.Error(err)
		}
	}
	return nil
}

// attempt makes one plan and carries it out. It reports whether there is more to plan.
func (s *syncRun) attempt(ctx context.Context, t *Target) (again bool, err error) {
	a, flags := s.app, s.flags
	p, err := s.file.Plan(ctx, t, s.tally.Settled())
	if err != nil {
		return false, err
	}
	s.tally.Planned(p)
	s.last, s.heldBack = p, p.HeldBack
	isRetry := len(s.sofar.stopped) > 0
	if isRetry && len(p.Changes) == 0 {
		return false, nil
	}
	if !isRetry {
		s.reports = nil // it was stale
	}
	s.reports = append(s.reports, report{Plan: p.Plan, TakeOvers: p.TakeOvers, HeldBack: p.HeldBack})
	if !flags.Apart && len(p.LeftOut()) > 0 && (!flags.Preview || savingIn(ctx) != nil) {
		if !flags.Preview && flags.Yes {
			s.file.Approved(t, &reconcile.Plan{Plan: plan.Empty()})
		}
		return false, errNotAll
	}
	if isRetry {
		a.ScreenFor(flags.Output).Line("\nGoing on without what has failed.")
	}
	if err := a.present(ctx, t, flags, p); err != nil || flags.Preview {
		return false, err
	}
	if err := s.file.Accepted(); err != nil {
		return false, err
	}
	if err := a.approve(ctx, flags, p, &s.sofar); err != nil {
		return false, err
	}
	s.file.Approved(t, p)
	return s.execute(ctx, t, p)
}

var errNotAll = errors.New("with --atomic, nothing was changed")

func (s *syncRun) execute(ctx context.Context, t *Target, p *reconcile.Plan) (again bool, err error) {
	a, out := s.app, s.app.ScreenFor(s.flags.Output)
	a.onBoard(func(b *view.Board, _ int) [][]terminal.Styled { b.Begin(p.Changes); return nil })
	result, err := t.remembering(func() (*installer.Result, error) { return t.Installer.Execute(ctx, p.Plan) })
	committed := func(key state.Key) bool { return result.Fates[key].End == apart.Committed }
	a.endBoard(committed)
	a.changed = a.changed || slices.ContainsFunc(p.Changes, func(c *plan.Change) bool { return committed(c.Key) })
	someFailed := errors.Is(err, apart.ErrSomeFailed)
	if someFailed {
		err = nil
	}
	s.reports[len(s.reports)-1].Result = result
	if s.tally.Ran(p, result.Fates, err == nil) && err == nil {
		again, s.sofar.stopped = true, append(s.sofar.stopped, p.Changes...)
	}
	if saved := applyingIn(ctx); saved != nil {
		saved.progress.Ran(result.Fates)
	}
	switch {
	case len(p.Routes) > 0 && err == nil:
		again = true
		hop := s.reports[len(s.reports)-1]
		s.reports = s.reports[:len(s.reports)-1]
		if !someFailed {
			s.sofar.addHop(hop)
			view.HopResult(out, p.Plan, result)
		}
	case s.flags.Output == "":
		view.Notes(out, p.Plan, result)
	}
	return again, err
}

// finish prints the summary or the report, and returns the command's error. Cause is what has ended the sync early, if anything has.
func (s *syncRun) finish(cause error) error {
	flags := s.flags
	if !flags.Preview {
		s.tally.Abandon(whyAbandoned(cause))
	}
	outcomes, err := s.tally.Outcomes(), s.sofar.explain(s.failure(cause))
	has := func(results ...reconcile.Result) bool {
		return slices.ContainsFunc(outcomes, func(o reconcile.Outcome) bool { return slices.Contains(results, o.Result) })
	}
	switch out := s.app.Out; {
	case flags.Output != "":
		if printErr := format.Emit(out, flags.Output, s.report(err)); printErr != nil {
			return errors.Join(err, printErr)
		}
	case has(reconcile.Failed), has(reconcile.Skipped) && cause == nil && !flags.Preview, has(reconcile.Changed) && cause != nil:
		view.SyncSummary(out, outcomes)
	case flags.Preview || err != nil:
	case has(reconcile.Changed):
		out.Line(terminal.Green("Complete!"))
	default:
		out.Line("Nothing to do.")
	}
	if err == nil && flags.DiffOnly && s.last.Differs() && !s.last.OnlyTakesOver() {
		return ErrDifferences
	}
	return err
}

func whyAbandoned(cause error) string {
	if errors.Is(cause, errNotAll) {
		return "with --atomic it is all or nothing"
	}
	return "the sync ended before it"
}

// failure puts together the instances' failures, what is held back, and the cause of an early end.
func (s *syncRun) failure(cause error) error {
	errs := []error{s.tally.Err()}
	if !s.flags.Preview && len(s.heldBack) > 0 {
		errs = append(errs, errors.New(strings.Join(s.heldBack, "\n")))
	}
	// A transaction's error is also the reason of those in it that have failed.
	repeats := cause != nil && slices.ContainsFunc(s.tally.Outcomes(), func(o reconcile.Outcome) bool {
		return o.Result == reconcile.Failed && strings.HasSuffix(cause.Error(), o.Reason)
	})
	if !repeats {
		errs = append(errs, cause)
	}
	return errors.Join(errs...)
}

func (s *syncRun) report(err error) syncReport {
	whole := syncReport{report: report{Plan: plan.Empty()}, Outcomes: s.tally.Outcomes()}
	if len(s.reports) > 0 {
		whole.report, whole.Retries = s.reports[0], s.reports[1:]
	}
	whole.DryRun, whole.EarlierHops = s.flags.Preview, s.sofar.hops
	for _, o := range whole.Outcomes {
		if o.Result == reconcile.Failed && o.Transaction == "" {
			whole.Problems = append(whole.Problems, o.Name+": "+o.Reason)
		}
	}
	if err != nil {
		whole.Error = err.Error()
	}
	return whole
}
