package operate

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer/operate"
)

func newRestart(a *cli.App) *cobra.Command {
	var options cli.ChangeFlags
	command := &cobra.Command{
		Use:   "restart NAME [WORKLOAD...]",
		Short: "Replace an instance's pods, and wait for the new ones",
		Long: `Roll an instance's Deployments, StatefulSets and DaemonSets, or the named ones,
and wait until the new pods are ready. It is no change of the instance: it makes
no revision, and leaves no drift.

If something will be down meanwhile, as a database is, it asks first.`,
		Example: `  kpkg restart shop
  kpkg restart shop deployment/shop-worker
  kpkg restart postgresql -y`,
		Args: cli.Takes(1, -1),
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			t, err := a.ConnectForChange(ctx, &options)
			if err != nil {
				return err
			}
			return a.Replan(func() error { return restart(ctx, a, t, &options, args[0], args[1:]) })
		},
	}
	flags := command.Flags()
	flags.BoolVarP(&options.Yes, "yes", "y", false, "don't ask before taking something down")
	flags.BoolVar(&options.Preview, "dry-run", false, "say what would be restarted, and change nothing")
	flags.BoolVar(&options.NoWait, "no-wait", false, "don't wait until the new pods are ready")
	flags.DurationVar(&options.Timeout, "timeout", cli.DefaultTimeout, "limit for each wait: lock or rollout")
	options.Output.AddTo(command)
	return command
}

// restartReport is what restart prints with -o.
type restartReport struct {
	*operate.Restart
	DryRun bool `json:"dryRun,omitempty"`
}

func restart(ctx context.Context, a *cli.App, t *cli.Target, options *cli.ChangeFlags, name string, workloads []string) error {
	plan, err := a.Operator(t).PlanRestart(ctx, t.Place, name, workloads)
	if err != nil {
		return err
	}
	out := a.ScreenFor(options.Output)
	t.Introduce(out, "")
	showRestart(out, plan)
	if len(plan.Rollouts) == 0 {
		return fmt.Errorf("nothing was restarted, as %s has no workload that replaces its pods", name)
	}
	if plan.HasDowntime() && !options.Yes && !options.Preview {
		if err := a.Confirm(ctx); err != nil {
			return err
		}
	}
	if !options.Preview {
		if err := plan.Run(ctx, !options.NoWait); err != nil {
			return err
		}
	}
	switch {
	case options.Output != "":
		return format.Emit(a.Out, options.Output, restartReport{plan, options.Preview})
	case options.Preview:
		out.Line("This was a dry run: nothing was changed.")
	default:
		out.Line(terminal.Green("Complete!"))
	}
	return nil
}

func showRestart(out *terminal.Screen, plan *operate.Restart) {
	terminal.Section(out, "Restarting", plan.Rollouts, func(rollout operate.Rollout) []string {
		effect := cmp.Or(rollout.Downtime, "stays up")
		if len(rollout.Deletes) > 0 {
			effect += "; deletes the unready " + strings.Join(rollout.Deletes, ", ")
		}
		return []string{rollout.String(), effect}
	})
	terminal.Section(out, "Not restarting", plan.Skipped, func(skipped operate.Skipped) []string {
		return []string{skipped.String(), skipped.Reason}
	})
	out.Line()
	switch {
	case plan.HasDowntime() && len(plan.Dependents) > 0:
		out.Warn(plan.Name, " will have downtime, and these use it: ", strings.Join(plan.Dependents, ", "))
	case plan.HasDowntime():
		out.Warn(plan.Name, " will have downtime")
	}
}
