package cmd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/internal/agent"
	"kpkg.dev/kpkg/state"
)

type repairFlags struct {
	installer.Options
	all, yes             bool
	watch, pause, resume bool
	namespaces           []string
	healthAddress        string
	output               format
}

func newRepair(a *app) *cobra.Command {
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
				return usagef("name the instances to pause or resume")
			case flags.pause:
				return a.amend(ctx, names, "is paused: only `kpkg repair NAME` repairs it", func(r *state.Record) { r.Paused = true })
			case flags.resume:
				return a.amend(ctx, names, "is no longer paused", func(r *state.Record) { r.Paused = false })
			case flags.Timeout <= 0:
				return errNoTimeout
			case flags.watch:
				return a.watch(ctx, flags, names)
			case len(flags.namespaces) > 0 || flags.healthAddress != "":
				return usagef("--namespaces and --health-address are for --watch")
			}
			t, err := a.connect(ctx, flags.Options)
			if err != nil {
				return err
			}
			for attempt := 1; ; attempt++ {
				err = a.repair(ctx, t, flags, names)
				if !errors.Is(err, installer.ErrStale) || attempt == maxPlans {
					return err
				}
				a.err.line(yellow(installer.ErrStale.Error() + "; looking again"))
			}
		},
	}
	set := command.Flags()
	addAllNamespaces(command, &flags.all)
	set.BoolVarP(&flags.yes, "yes", "y", false, "don't ask before changing the cluster")
	set.BoolVar(&flags.Preview, "dry-run", false, "show what would be restored, and change nothing")
	set.BoolVar(&flags.NoWait, "no-wait", false, "don't wait until the objects are ready")
	set.DurationVar(&flags.Timeout, "timeout", defaultTimeout, "limit for each wait: lock or rollout")
	set.BoolVar(&flags.Recreate, "recreate", false, "replace objects whose immutable fields differ")
	set.BoolVar(&flags.watch, "watch", false, "keep repairing")
	set.StringSliceVar(&flags.namespaces, "namespaces", nil, "with --watch, look in these `namespaces`")
	set.StringVar(&flags.healthAddress, "health-address", "", "with --watch, serve /healthz and /readyz at `ADDR`")
	set.BoolVar(&flags.pause, "pause", false, "keep the named instances from being repaired")
	set.BoolVar(&flags.resume, "resume", false, "end the pause")
	flags.output.addTo(command)
	for _, other := range []string{"dry-run", "output", "recreate"} {
		command.MarkFlagsMutuallyExclusive("watch", "pause", "resume", other)
	}
	command.MarkFlagsMutuallyExclusive("all-namespaces", "namespaces", "pause", "resume")
	return command
}

func (a *app) repair(ctx context.Context, t *target, flags repairFlags, names []string) error {
	instances, err := t.Present(ctx, t.place, flags.all, names)
	if err != nil {
		return err
	}
	out := a.view(flags.output)
	instances = slices.DeleteFunc(instances, func(s state.Summary) bool {
		if s.Paused && len(names) == 0 {
			out.line(s.Name, " is paused, and is left as it is")
		}
		return s.Paused && len(names) == 0
	})
	results, err := inspect(ctx, t, instances, false)
	if err != nil {
		return err
	}
	results = slices.DeleteFunc(results, func(v verified) bool { return !v.differs() && !v.incomplete() })
	work := slices.ContainsFunc(results, func(v verified) bool { return len(v.Repairable()) > 0 })
	if work {
		t.introduce(out, "\n")
	}
	var left atomic.Bool
	for _, v := range results {
		showInspection(out, v, flags.all)
		if v.incomplete() || v.Unfinished != "" || len(v.Repairable()) < len(v.Drift) {
			left.Store(true)
		}
	}
	if work && !flags.Preview {
		if !flags.yes {
			if err := a.confirm(ctx, func(context.Context) {}); err != nil {
				return err
			}
		}
		failures := make([]error, len(results))
		_ = kube.Each(ctx, results, func(i int, v verified) error { // one failure must not stop the others
			failed, err := v.Repair(ctx, v.Repairable())
			for _, err := range failed {
				left.Store(true)
				a.err.line(bold(v.Name+": "), red(err.Error()))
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
		err = emit(a.out, flags.output, results)
	}
	switch {
	case left.Load():
		return errors.New("not everything can be repaired; the reasons are above\nIf they name no command, see `kpkg status NAME`; `kpkg reinstall NAME` runs the package's code again")
	case !work:
		out.line("Nothing to do.")
	case flags.Preview:
		out.line("This was a dry run: nothing was changed.")
	default:
		out.line(green("Complete!"))
	}
	return err
}

func (a *app) watch(ctx context.Context, flags repairFlags, names []string) error {
	t, err := a.connect(ctx, agent.InstallerOptions)
	if err != nil {
		return err
	}
	for _, namespace := range flags.namespaces {
		if err := checkNamespace(namespace); err != nil {
			return err
		}
	}
	t.Report = func(installer.Event) {}
	options := agent.Options{Namespaces: flags.namespaces, Names: names, Log: func(text string) {
		a.err.line(dim(time.Now().Format(time.DateTime)), " ", text)
	}}
	if len(options.Namespaces) == 0 && !flags.all {
		options.Namespaces = []string{t.place.Namespace}
	}
	if len(names) > 0 && len(flags.namespaces) == 0 {
		instances, err := t.Present(ctx, t.place, flags.all, names)
		if err != nil {
			return err
		}
		if !flags.all && slices.ContainsFunc(instances, func(s state.Summary) bool { return s.Cluster }) {
			options.Namespaces = append(options.Namespaces, state.SystemNamespace)
		}
	}
	if flags.healthAddress != "" {
		options.Health, err = new(net.ListenConfig).Listen(ctx, "tcp", flags.healthAddress)
		if err != nil {
			return fmt.Errorf("can't serve the health endpoint: %w\nChoose another --health-address, as in :8080", err)
		}
	}
	return agent.Run(ctx, t.Installer, options)
}
