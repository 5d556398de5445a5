package cmd

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/state"
)

// checkResult says how a package's check went.
type checkResult string

const (
	checkPassed checkResult = "passed"
	checkFailed checkResult = "failed"
	checkNotRun checkResult = "notRun"
)

// verified is an instance as `verify -o` prints it.
type verified struct {
	*installer.Inspection
	// Check is empty if the package has none, or it wasn't asked for.
	Check       checkResult `json:"check,omitempty"`
	CheckDetail string      `json:"checkDetail,omitempty"`
	// Error says why the instance couldn't be looked at.
	Error string `json:"error,omitempty"`
}

func (v verified) differs() bool {
	return len(v.Drift) > 0 || v.Unfinished != "" || v.Check == checkFailed
}

// incomplete reports whether something that was asked for is unknown.
func (v verified) incomplete() bool {
	return v.Error != "" || len(v.Unreadable) > 0 || v.Check == checkNotRun
}

func uninspected(name, namespace string, cause error) verified {
	return verified{Inspection: &installer.Inspection{Name: name, Namespace: namespace, Drift: []installer.Drift{}}, Error: cause.Error()}
}

// inspect looks at instances side by side. One that can't be read doesn't hide the others.
func inspect(ctx context.Context, t *target, instances []state.Summary, check bool) ([]verified, error) {
	results := make([]verified, len(instances))
	err := kube.Each(ctx, instances, func(i int, s state.Summary) error {
		inspection, err := t.Inspect(ctx, s.Key(), nil)
		v := &results[i]
		v.Inspection = inspection
		if err != nil {
			*v = uninspected(s.Name, s.Namespace, err)
		} else if check && inspection.HasCheck() {
			v.CheckDetail, err = inspection.Check(ctx)
			switch {
			case errors.Is(err, installer.ErrCheckWrites):
				v.Check, v.CheckDetail = checkNotRun, err.Error()+"\nTo let it, add --run-jobs"
			case err != nil:
				v.Check, v.CheckDetail = checkNotRun, err.Error()
			case v.CheckDetail != "":
				v.Check = checkFailed
			default:
				v.Check = checkPassed
			}
		}
		return context.Cause(ctx)
	})
	return results, err
}

func newVerify(a *app) *cobra.Command {
	var (
		options installer.Options
		all     bool
		output  format
	)
	command := &cobra.Command{
		Use:   "verify [NAME...]",
		Short: "Show what has been edited or deleted, and run the checks",
		Long: `Compare the instances' objects with their records, field by field, and run each
package's check. What others have added, such as defaults and sidecars, and an
autoscaler's replicas, are no drift.

It writes nothing, so a check that needs a Job runs only with --run-jobs.

The exit code is 3 for drift, a failed check or an unfinished change, and 1 if
there is none of these but something couldn't be looked at.`,
		Example: "  kpkg verify caddy\n  kpkg verify -A --no-hooks -o json",
		RunE: func(command *cobra.Command, names []string) error {
			if options.Timeout <= 0 {
				return errNoTimeout
			}
			ctx := command.Context()
			t, err := a.connect(ctx, options)
			if err != nil {
				return err
			}
			instances, err := t.Present(ctx, t.place, all, names)
			if err != nil {
				return err
			}
			lost, err := t.lostRecords(ctx, all, names)
			if err != nil {
				return err
			}
			results, err := inspect(ctx, t, instances, !options.NoHooks)
			for _, fault := range lost {
				results = append(results, uninspected(fault.Key.Name, fault.Key.Namespace, fault))
			}
			if err == nil && output != "" {
				err = emit(a.out, output, results)
			} else if err == nil {
				a.showVerified(results, all)
			}
			switch {
			case err != nil:
				return err
			case slices.ContainsFunc(results, verified.differs):
				return errDifferences
			case slices.ContainsFunc(results, func(v verified) bool { return v.Check == checkNotRun }):
				return errors.New("not everything could be verified\nTo compare the objects alone, with no need for the packages, add --no-hooks")
			case slices.ContainsFunc(results, verified.incomplete):
				return errors.New("not everything could be verified; the reasons are above")
			}
			return nil
		},
	}
	flags := command.Flags()
	addAllNamespaces(command, &all)
	flags.BoolVar(&options.NoHooks, "no-hooks", false, "don't run the packages' checks")
	flags.BoolVar(&options.RunJobs, "run-jobs", false, "let checks create their Jobs, which are deleted afterwards")
	flags.DurationVar(&options.Timeout, "timeout", 30*time.Second, "limit for each wait in a check")
	addAllowNative(command, &options.AllowNative)
	output.addTo(command)
	return command
}

func (a *app) showVerified(results []verified, qualified bool) {
	if len(results) == 0 {
		a.err.line("Nothing is installed here.")
	}
	for _, v := range results {
		showInspection(a.out, v, qualified)
	}
	if slices.ContainsFunc(results, func(v verified) bool { return len(v.Repairable()) > 0 }) {
		a.err.line("To restore what the records say, run `kpkg repair`.")
	}
}

func showInspection(out *screen, v verified, qualified bool) {
	name := v.Name
	if qualified {
		name = v.Namespace + "/" + name
	}
	verdict := green("no drift")
	switch {
	case v.Error != "":
		verdict = red(v.Error)
	case v.Unfinished != "":
		verdict = yellow("not compared, as a change is unfinished: " + v.Unfinished)
	case len(v.Drift) > 0:
		verdict = yellow(count(len(v.Drift), "object") + " drifted")
	}
	remarks := ""
	if v.Check == checkPassed {
		remarks += ", check passed"
	}
	if v.Paused {
		remarks += ", repair paused"
	}
	out.line(bold(name+": "), verdict, remarks)
	for _, d := range v.Drift {
		mark := yellow("~ edited ")
		if d.Change == installer.DriftDeleted {
			mark = red("- deleted")
		}
		out.line("  ", mark, " ", objectText(d.ObjectID, v.Namespace))
		for _, field := range d.Fields {
			by := ""
			if len(field.By) > 0 {
				by = " (by " + strings.Join(field.By, ", ") + ")"
			}
			out.line("      ", field.Path, ": ", field.Recorded, " -> ", cmp.Or(field.Live, "removed"), dim(by))
		}
		for _, pod := range d.BlockingPods {
			out.line("      ", yellow("a repair deletes Pod/"+pod+", which is not ready and would hold up the rollout"))
		}
		if d.Obstacle != "" {
			out.line("      ", yellow("can't be repaired: "+d.Obstacle))
		} else if d.LosesData() {
			out.line("      ", yellow("a repair makes it anew, without the data that it held"))
		}
	}
	for _, id := range v.Unreadable {
		out.line("  ? you may not read ", objectText(id, v.Namespace))
	}
	switch v.Check {
	case checkFailed:
		out.line(red(indented("  ! check failed: ", v.CheckDetail)))
	case checkNotRun:
		out.line(yellow(indented("  ? check not run: ", v.CheckDetail)))
	case checkPassed:
	}
}
