package maintain

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/installer/reconcile"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/internal/probes"
	"kpkg.dev/kpkg/internal/pull"
	"kpkg.dev/kpkg/internal/source"
)

// watchFlags are those of `sync --watch`.
type watchFlags struct {
	on                             bool
	interval                       time.Duration
	statusNamespace, healthAddress string
}

func (w *watchFlags) addTo(command *cobra.Command) {
	flags := command.Flags()
	flags.BoolVar(&w.on, "watch", false, "keep syncing a source; implies --confined")
	flags.DurationVar(&w.interval, "interval", time.Minute, "with --watch, the time between syncs")
	flags.StringVar(&w.statusNamespace, "status-namespace", "", "with --watch, note commits in this `namespace`")
	flags.StringVar(&w.healthAddress, "health-address", "", "with --watch, serve probes and /metrics at `ADDR`")
}

func (w *watchFlags) check(command *cobra.Command, flags syncFlags) error {
	given := command.Flags().Changed
	switch {
	case !w.on && slices.ContainsFunc([]string{"interval", "status-namespace", "health-address"}, given):
		return cli.Usagef("--interval, --status-namespace and --health-address are for --watch")
	case !w.on:
		return nil
	case len(flags.names) > 0 || flags.Output != "" || flags.movedFrom != "":
		return cli.Usagef("--watch syncs a whole source and prints a log, so it takes no names, no -o and no --moved-from")
	case !flags.Yes && !flags.DiffOnly && !flags.Preview:
		return cli.Usagef("--watch can't ask: add -y to apply each commit, or --check only to plan")
	case w.interval < time.Second:
		return cli.Usagef("--interval must be a second or more, as in --interval 5m")
	case flags.Timeout <= 0:
		return cli.ErrNoTimeout
	}
	return nil
}

// runPull syncs a source on an interval. Each sync starts afresh, as a command would.
func runPull(ctx context.Context, a *cli.App, flags syncFlags, watch watchFlags) error {
	flags.files.Confined, flags.DiffOnly = true, flags.DiffOnly || flags.Preview
	address, err := flags.files.Source()
	if err != nil {
		return err
	}
	t, err := a.Connect(ctx, installer.Options{})
	if err != nil {
		return err
	}
	namespace := cmp.Or(watch.statusNamespace, t.Place.Namespace)
	if err := cli.CheckNamespace(namespace); err != nil {
		return err
	}
	rounds := &pullRounds{app: a, flags: flags}
	loop := &pull.Loop{
		Interval: watch.interval, PlanOnly: flags.DiffOnly, Store: pull.Store{Client: t.Cluster},
		Fetch: rounds.fetch, Sync: rounds.sync, Log: logTo(a),
	}
	if watch.healthAddress != "" {
		listener, err := probes.Listen(ctx, watch.healthAddress)
		if err != nil {
			return err
		}
		go probes.Serve(ctx, listener, loop, loop.Log)
	}
	return loop.Run(ctx, pull.NewStatus(*address, flags.files.Paths[1:], namespace))
}

// pullRounds runs the syncs of a loop, and keeps those that bring no news out of the log.
type pullRounds struct {
	app   *cli.App
	flags syncFlags
	last  pull.Attempt
}

func (r *pullRounds) fetch(ctx context.Context) (*source.Checkout, error) {
	a := r.app.Fresh(r.app.Out, r.app.Err)
	defer a.Close()
	return a.FetchFiles(ctx, r.flags.files)
}

func (r *pullRounds) sync(ctx context.Context, checkout *source.Checkout, begin func()) pull.Attempt {
	log := &heldLog{to: r.app.Err}
	screen := terminal.NewScreen(log)
	a := r.app.Fresh(screen, screen)
	defer a.Close()
	outcomes, err := runSync(ctx, a, r.flags, checkout, func(_ *cli.Target, p *reconcile.Plan) {
		if len(p.Changes)+len(p.TakeOvers) > 0 {
			log.release()
			begin()
		}
	})
	attempt := attemptOf(outcomes, err)
	// Nobody can add a flag here.
	attempt.Revision, attempt.Failure = checkout.Revision, strings.ReplaceAll(attempt.Failure, txn.KeepFailedAdvice, "")
	if !reflect.DeepEqual(attempt, r.last) {
		log.release()
	}
	r.last = attempt
	return attempt
}

// heldLog holds back what is written to it until it is released.
type heldLog struct {
	to       io.Writer
	mu       sync.Mutex
	held     bytes.Buffer
	released bool
}

func (l *heldLog) Write(text []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.released {
		return l.to.Write(text)
	}
	return l.held.Write(text)
}

func (l *heldLog) release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.released = true
	_, _ = l.held.WriteTo(l.to) // the screen notes its own failure
}

// attemptOf takes what a sync has returned.
func attemptOf(outcomes []reconcile.Outcome, err error) pull.Attempt {
	var attempt pull.Attempt
	if err != nil && !errors.Is(err, cli.ErrDifferences) {
		attempt.Failure = kube.Explain(err).Error()
	}
	for _, o := range outcomes {
		// A check that finds no difference may still plan to take an instance over as it is.
		instance := pull.Instance{Name: o.Name, Namespace: o.Namespace, Differs: o.Result == reconcile.Planned && err != nil}
		if o.Result == reconcile.Failed || o.Result == reconcile.Skipped {
			instance.Failure = cmp.Or(o.Reason, string(o.Result))
			// A saved plan leaves an entry out with no error, and the commit is still not applied.
			attempt.Failure = cmp.Or(attempt.Failure, o.Name+": "+instance.Failure)
		}
		attempt.Instances = append(attempt.Instances, instance)
	}
	return attempt
}

// noteCommit stores the status of a source that was synced by hand, in a namespace of its instances. With no news, it writes nothing.
func noteCommit(ctx context.Context, t *cli.Target, checkout *source.Checkout, flags syncFlags, attempt pull.Attempt) error {
	attempt.Revision, attempt.Subject, attempt.Partial = checkout.Revision, checkout.Subject, len(flags.names) > 0
	namespaces := make([]string, len(attempt.Instances))
	for i, instance := range attempt.Instances {
		namespaces[i] = instance.Namespace
	}
	namespace := t.Place.Namespace
	if len(namespaces) > 0 && !slices.Contains(namespaces, namespace) {
		namespace = slices.Min(namespaces)
	}
	return pull.Store{Client: t.Cluster}.Note(ctx, pull.NewStatus(checkout.Address, flags.files.Paths[1:], namespace), attempt)
}
