package maintain

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/cmd/view"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/inspect"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/state"
)

// lostRecords returns the instances whose records are lost. With names it returns none, as looking up such a name already fails.
func lostRecords(ctx context.Context, t *cli.Target, everywhere bool, names []string) ([]*instance.LostRecordError, error) {
	switch {
	case len(names) > 0:
		return nil, nil
	case everywhere:
		return t.Installer.Store().LostRecords(ctx, "")
	}
	return t.Installer.Store().LostRecords(ctx, t.Place.Namespace)
}

// inspect looks at instances side by side. One that can't be read doesn't hide the others.
func inspectAll(ctx context.Context, t *cli.Target, instances []state.Summary, check bool) ([]view.Verified, error) {
	results := make([]view.Verified, len(instances))
	err := parallel.Each(ctx, instances, func(i int, s state.Summary) error {
		inspection, err := t.Installer.Inspector().Inspect(ctx, s.Key(), nil)
		v := &results[i]
		v.Inspection = inspection
		if err == nil {
			v.Backups, err = t.Installer.Inspector().Backups(ctx, inspection)
		}
		if err != nil {
			*v = view.Uninspected(s.Name, s.Namespace, err)
		} else if check && inspection.HasCheck() {
			v.CheckDetail, err = inspection.Check(ctx)
			switch {
			case errors.Is(err, inspect.ErrCheckWrites):
				v.Check, v.CheckDetail = view.CheckNotRun, err.Error()+"\nTo let it, add --run-jobs"
			case err != nil:
				v.Check, v.CheckDetail = view.CheckNotRun, err.Error()
			case v.CheckDetail != "":
				v.Check = view.CheckFailed
			default:
				v.Check = view.CheckPassed
			}
		}
		return context.Cause(ctx)
	})
	return results, err
}

func newVerify(a *cli.App) *cobra.Command {
	var (
		options installer.Options
		all     bool
		output  format.Output
	)
	command := &cobra.Command{
		Use:   "verify [NAME...]",
		Short: "Show what has been edited or deleted, and run the checks",
		Long: `Compare the instances' objects with their records, field by field, and run each
package's check. What others have added, such as defaults and sidecars, and an
autoscaler's replicas, are no drift.

It writes nothing, so a check that needs a Job runs only with --run-jobs.

The exit code is 3 for drift, a failed check, an unfinished change or a scheduled
backup that is overdue or lacks data, and 1 if there is none of these but something
couldn't be looked at, such as an app that its check can't reach.`,
		Example: "  kpkg verify caddy\n  kpkg verify -A --no-hooks -o json",
		RunE: func(command *cobra.Command, names []string) error {
			if options.Timeout <= 0 {
				return cli.ErrNoTimeout
			}
			ctx := command.Context()
			t, err := a.Connect(ctx, options)
			if err != nil {
				return err
			}
			instances, err := installed.Present(ctx, t.Installer.Store(), t.Place, all, names)
			if err != nil {
				return err
			}
			lost, err := lostRecords(ctx, t, all, names)
			if err != nil {
				return err
			}
			results, err := inspectAll(ctx, t, instances, !options.NoHooks)
			for _, fault := range lost {
				results = append(results, view.Uninspected(fault.Key.Name, fault.Key.Namespace, fault))
			}
			if err == nil && output != "" {
				err = format.Emit(a.Out, output, results)
			} else if err == nil {
				showVerified(a, results, all)
			}
			switch {
			case err != nil:
				return err
			case slices.ContainsFunc(results, view.Verified.Differs):
				return cli.ErrDifferences
			case slices.ContainsFunc(results, func(v view.Verified) bool { return v.Check == view.CheckNotRun }):
				return errors.New("not everything could be verified\nTo compare the objects alone, with no need for the packages, add --no-hooks")
			case slices.ContainsFunc(results, view.Verified.Incomplete):
				return errors.New("not everything could be verified; the reasons are above")
			}
			return nil
		},
	}
	flags := command.Flags()
	cli.AddAllNamespaces(command, &all)
	flags.BoolVar(&options.NoHooks, "no-hooks", false, "don't run the packages' checks")
	flags.BoolVar(&options.RunJobs, "run-jobs", false, "let checks create their Jobs, which are deleted afterwards")
	flags.DurationVar(&options.Timeout, "timeout", 30*time.Second, "limit for each wait in a check")
	cli.AddAllowNative(command, &options.AllowNative)
	output.AddTo(command)
	return command
}

func showVerified(a *cli.App, results []view.Verified, qualified bool) {
	if len(results) == 0 {
		a.Err.Line("Nothing is installed here.")
	}
	for _, v := range results {
		view.Inspection(a.Out, v, qualified)
	}
	if slices.ContainsFunc(results, func(v view.Verified) bool { return len(v.Repairable()) > 0 }) {
		a.Err.Line("To restore what the records say, run `kpkg repair`.")
	}
}
