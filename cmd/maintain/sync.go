package maintain

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/cmd/view"
	"kpkg.dev/kpkg/installer/reconcile"
	"kpkg.dev/kpkg/internal/source"
)

type syncFlags struct {
	cli.ChangeFlags
	files          cli.FileFlags
	frozen, atomic bool
	movedFrom      string
	names          []string
}

func newSync(a *cli.App) *cobra.Command {
	var flags syncFlags
	var watch watchFlags
	command := &cobra.Command{
		Use:   "sync [NAME...]",
		Short: "Bring the cluster to what a file says",
		Long: `Install, change and remove instances until they are as the file says. What it
installed and no longer lists is removed, with its data kept. What a person or
another file installed is left alone, and is taken over only after the plan has
said so. Hand edits of objects are overwritten, unless the instance's repair is
paused.

Instances that don't depend on each other succeed or fail apart, each in a
transaction of its own. One that fails stays as it was, and those that depend on
it are skipped. With names, only those entries and what they need are synced,
and nothing is removed.

Versions come from the lock beside the file, which gains any that it lacks. An
instance changes its major version, or crosses a one-way boundary, only if its
entry's range rules out what runs. Any versions that it must pass through come
first, each in a transaction of its own.

The file may be in Git, as git+URL#REF:PATH, or in a registry, as oci://NAME:TAG.
What SOPS has encrypted is decrypted with your age keys. With --watch, the source
is synced on an interval until this is stopped, as the agent does.`,
		Example: `  kpkg sync -f packages.yaml

  # Two entries, both or neither
  kpkg sync shop search --atomic

  # In CI: show the differences, and exit with 3 if there are any
  kpkg sync --frozen --check

  # With one cluster's overrides
  kpkg sync -f packages.yaml -f prod.yaml --frozen -y

  # From Git, with no clone
  kpkg sync -f 'git+ssh://git@git.example.com/ops/fleet#main:prod'

  # Once, after the file has moved
  kpkg sync -f deploy/packages.yaml --moved-from packages.yaml`,
		RunE: func(command *cobra.Command, names []string) error {
			flags.names = names
			if err := watch.check(command, flags); err != nil {
				return err
			}
			if watch.on {
				return runPull(command.Context(), a, flags, watch)
			}
			return syncOnce(command.Context(), a, flags)
		},
	}
	flags.files.AddTo(command)
	watch.addTo(command)
	command.Flags().BoolVar(&flags.files.Confined, "confined", false, "hold a source's file to what the agent allows")
	flags.AddTo(command)
	flags.AddProgramFlags(command, true)
	command.Flags().BoolVar(&flags.DiffOnly, "check", false, "show a diff, and exit with 3 if there is one")
	command.Flags().BoolVar(&flags.frozen, "frozen", false, "fail if the lock lacks a version")
	command.Flags().BoolVar(&flags.atomic, "atomic", false, "make all of the changes, or none")
	flags.AddAdoptFlag(command)
	flags.AddSharingFlag(command)
	command.Flags().StringVar(&flags.movedFrom, "moved-from", "", "take over from the file that was at this `path`")
	command.Flags().Lookup("force-conflicts").Usage = "change a paused instance, and lose its hand edits"
	return cli.Savable(command)
}

// syncOnce also notes, for `kpkg status`, what has become of a source's commit.
func syncOnce(ctx context.Context, a *cli.App, flags syncFlags) error {
	checkout, err := a.FetchFiles(ctx, flags.files)
	if err != nil {
		return a.ReportNoSync(&flags.ChangeFlags, err)
	}
	var ranOn *cli.Target
	outcomes, err := runSync(ctx, a, flags, checkout, func(t *cli.Target, _ *reconcile.Plan) { ranOn = t })
	if checkout != nil && ranOn != nil && ctx.Err() == nil {
		if err := noteCommit(ctx, ranOn, checkout, flags, attemptOf(outcomes, err)); err != nil {
			a.Err.Warn(err)
		}
	}
	return err
}

// runSync returns what has become of each instance, also beside an error. There may be none if the file failed as a whole.
// The checkout is nil for files on this machine. It calls approved before it carries out a plan.
func runSync(ctx context.Context, a *cli.App, flags syncFlags, checkout *source.Checkout, approved func(*cli.Target, *reconcile.Plan)) ([]reconcile.Outcome, error) {
	job, err := a.OpenFetched(checkout, flags.files, flags.AllowNative)
	if err != nil {
		return nil, a.ReportNoSync(&flags.ChangeFlags, err)
	}
	paths := slices.Clone(flags.files.Paths)
	if checkout != nil {
		paths[0] = checkout.Address.Pinned(checkout.Revision).String()
		a.ScreenFor(flags.Output).Line(terminal.Bold("Commit: "), view.RevisionText(checkout.Revision, checkout.Subject))
	}
	cli.SaveSyncFiles(ctx, paths)
	for _, notice := range job.File.Notices() {
		a.Err.Warn(notice)
	}
	job.Frozen, job.MovedFrom, job.OverwritePaused, job.Names = flags.frozen, flags.movedFrom, flags.ForceConflicts, flags.names
	flags.Preview, flags.ForceConflicts, flags.Apart = flags.Preview || flags.DiffOnly, true, !flags.atomic
	job.Configure(&flags.Options)
	job.AddPins(cli.SavedPins(ctx))
	return a.TransactSync(ctx, &flags.ChangeFlags, cli.Sync{
		Approved: approved,
		Plan: func(ctx context.Context, t *cli.Target, settled reconcile.Settled) (*reconcile.Plan, error) {
			job.Settled = settled
			p, err := job.Plan(ctx, t.Installer, t.Cluster, t.Place.Namespace)
			cli.SavePins(ctx, job.AddedPins())
			return p, err
		},
		Accepted: func() error {
			if job.Frozen {
				return nil
			}
			wrote, err := job.Lock.Write()
			if wrote {
				a.Err.Line("Wrote ", job.Lock.Path, "; commit it.")
			}
			return err
		},
	})
}
