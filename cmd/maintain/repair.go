package maintain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/cmd/view"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/event"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/internal/agent"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/internal/probes"
	"kpkg.dev/kpkg/state"
)

type repairFlags struct {
	installer.Options
	all, yes             bool
	watch, pause, resume bool
	namespaces           []string
	healthAddress        string
	output               format.Output
}

func newRepair(a *cli.App) *cobra.Command {
	var flags repairFlags
	command := &cobra.Command{
		Use:   "repair [NAME...]",
		Short: "Restore edited and deleted objects from the record",
		Long: `Restore what verify finds, from the record in the cluster. No package is fetched
and no code runs. An instance that is paused is repaired only if it is named.

With --watch, keep doing so as things change, without asking, until stopped.`,
		Example: `  kpkg repair caddy
  kpkg repair --watch -A

  # Edit by hand for a while
  kpkg repair --pause caddy
  kpkg repair --resume caddy`,
		RunE: func(command *cobra.Command, names []string) error {
			ctx := command.Context()
			setsPause := flags.pause || flags.resume
			switch {
			case setsPause && len(names) == 0:
				return cli.Usagef("name the instances to pause or resume")
			case flags.pause:
				return a.Amend(ctx, names, "is paused: only `kpkg repair NAME` repairs it", func(r *state.Record) { r.Paused = true })
			case flags.resume:
				return a.Amend(ctx, names, "is no longer paused", func(r *state.Record) { r.Paused = false })
			case flags.Timeout <= 0:
				return cli.ErrNoTimeout
			case flags.watch:
				return runWatch(ctx, a, flags, names)
			case len(flags.namespaces) > 0 || flags.healthAddress != "":
				return cli.Usagef("--namespaces and --health-address are for --watch")
			}
			t, err := a.Connect(ctx, flags.Options)
			if err != nil {
				return err
			}
			return installer.Replan(
				func() error { return runRepair(ctx, a, t, flags, names) },
				func(error) { a.Err.Line(terminal.Yellow(instance.ErrStale.Error() + "; looking again")) },
			)
		},
	}
	set := command.Flags()
	cli.AddAllNamespaces(command, &flags.all)
	set.BoolVarP(&flags.yes, "yes", "y", false, "don't ask before changing the cluster")
	set.BoolVar(&flags.Preview, "dry-run", false, "show what would be restored, and change nothing")
	set.BoolVar(&flags.NoWait, "no-wait", false, "don't wait until the objects are ready")
	set.DurationVar(&flags.Timeout, "timeout", cli.DefaultTimeout, "limit for each wait: lock or rollout")
	set.BoolVar(&flags.Recreate, "recreate", false, "replace objects whose immutable fields differ")
	cli.AddAllowClusterWide(command, &flags.AllowClusterWide)
	set.BoolVar(&flags.watch, "watch", false, "keep repairing")
	set.StringSliceVar(&flags.namespaces, "namespaces", nil, "with --watch, look in these `namespaces`")
	set.StringVar(&flags.healthAddress, "health-address", "", "with --watch, serve /healthz, /readyz and /metrics at `ADDR`")
	set.BoolVar(&flags.pause, "pause", false, "keep the named instances from being repaired")
	set.BoolVar(&flags.resume, "resume", false, "end the pause")
	flags.output.AddTo(command)
	for _, other := range []string{"dry-run", "output", "recreate"} {
		command.MarkFlagsMutuallyExclusive("watch", "pause", "resume", other)
	}
	command.MarkFlagsMutuallyExclusive("all-namespaces", "namespaces", "pause", "resume")
	return command
}

func runRepair(ctx context.Context, a *cli.App, t *cli.Target, flags repairFlags, names []string) error {
	instances, err := installed.Present(ctx, t.Installer.Store(), t.Place, flags.all, names)
	if err != nil {
		return err
	}
	out := a.ScreenFor(flags.output)
	instances = slices.DeleteFunc(instances, func(s state.Summary) bool {
		if s.Paused && len(names) == 0 {
			out.Line(s.Name, " is paused, and is left as it is")
		}
		return s.Paused && len(names) == 0
	})
	results, err := inspectAll(ctx, t, instances, false)
	if err != nil {
		return err
	}
	results = slices.DeleteFunc(results, func(v view.Verified) bool { return !v.Differs() && !v.Incomplete() })
	work := slices.ContainsFunc(results, func(v view.Verified) bool { return len(v.Repairable()) > 0 })
	if work {
		t.Introduce(out, "\n")
	}
	var left atomic.Bool
	for _, v := range results {
		view.Inspection(out, v, flags.all)
		if v.Incomplete() || v.Unfinished != "" || len(v.Repairable()) < len(v.Drift) {
			left.Store(true)
		}
	}
	if work && !flags.Preview {
		if !flags.yes {
			if err := a.Confirm(ctx); err != nil {
				return err
			}
		}
		failures := make([]error, len(results))
		_ = parallel.Each(ctx, results, func(i int, v view.Verified) error { // one failure must not stop the others
			failed, err := v.Repair(ctx, v.Repairable())
			for _, err := range failed {
				left.Store(true)
				a.Err.Line(terminal.Bold(v.Name+": "), terminal.Red(err.Error()))
			}
			if err != nil {
				failures[i] = fmt.Errorf("%s: %w", v.Name, err)
			}
			return nil
		})
		if err := errors.Join(failures...); err != nil {
			return err
		}
	}
	if flags.output != "" {
		err = format.Emit(a.Out, flags.output, results)
	}
	switch {
	case left.Load():
		return errors.New("not everything can be repaired; the reasons are above\nIf they name no command, see `kpkg status NAME`; `kpkg reinstall NAME` runs the package's code again")
	case !work:
		out.Line("Nothing to do.")
	case flags.Preview:
		out.Line("This was a dry run: nothing was changed.")
	default:
		out.Line(terminal.Green("Complete!"))
	}
	return err
}

func runWatch(ctx context.Context, a *cli.App, flags repairFlags, names []string) error {
	t, err := a.Connect(ctx, agent.InstallerOptions)
	if err != nil {
		return err
	}
	for _, namespace := range flags.namespaces {
		if err := cli.CheckNamespace(namespace); err != nil {
			return err
		}
	}
	inspector := t.Installer.Inspector()
	inspector.Report.Sink = func(event.Event) {}
	options := agent.Options{Namespaces: flags.namespaces, Names: names, Log: logTo(a)}
	if len(options.Namespaces) == 0 && !flags.all {
		options.Namespaces = []string{t.Place.Namespace}
	}
	if len(names) > 0 && len(flags.namespaces) == 0 {
		instances, err := installed.Present(ctx, t.Installer.Store(), t.Place, flags.all, names)
		if err != nil {
			return err
		}
		if !flags.all && slices.ContainsFunc(instances, func(s state.Summary) bool { return s.Cluster }) {
			options.Namespaces = append(options.Namespaces, state.SystemNamespace)
		}
	}
	if flags.healthAddress != "" {
		options.Health, err = probes.Listen(ctx, flags.healthAddress)
		if err != nil {
			return err
		}
	}
	return agent.Run(ctx, inspector, t.Cluster, options)
}

// logTo returns the log of a command that runs until it is stopped.
func logTo(a *cli.App) func(text string) {
	return func(text string) { a.Err.Line(terminal.Dim(time.Now().Format(time.DateTime)), " ", text) }
}
