package maintain

import (
	"context"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/installer/reconcile"
	"kpkg.dev/kpkg/internal/sync"
)

func newSync(a *cli.App) *cobra.Command {
	var (
		flags     cli.ChangeFlags
		files     cli.FileFlags
		frozen    bool
		atomic    bool
		movedFrom string
	)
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
first, each in a transaction of its own.`,
		Example: `  kpkg sync -f packages.yaml

  # Two entries, both or neither
  kpkg sync shop search --atomic

  # In CI: show the differences, and exit with 3 if there are any
  kpkg sync --frozen --check

  # With one cluster's overrides
  kpkg sync -f packages.yaml -f prod.yaml --frozen -y

  # Once, after the file has moved
  kpkg sync -f deploy/packages.yaml --moved-from packages.yaml`,
		RunE: func(command *cobra.Command, names []string) error {
			job, err := a.OpenFiles(command.Context(), files, flags.AllowNative)
			if err != nil {
				return a.ReportNoSync(&flags, err)
			}
			// These are the -f arguments that `kpkg apply` opens. A source that can move must be pinned here.
			cli.SaveSyncFiles(command.Context(), files.Paths)
			for _, notice := range job.File.Notices() {
				a.Err.Warn(notice)
			}
			job.Frozen, job.MovedFrom, job.OverwritePaused = frozen, movedFrom, flags.ForceConflicts
			flags.Preview, flags.ForceConflicts = flags.Preview || flags.DiffOnly, true
			job.Names, flags.Apart = names, !atomic
			job.Configure(&flags.Options)
			_, err = runSync(command.Context(), a, &flags, job)
			return err
		},
	}
	files.AddTo(command)
	flags.AddTo(command)
	flags.AddProgramFlags(command, true)
	command.Flags().BoolVar(&flags.DiffOnly, "check", false, "show a diff, and exit with 3 if there is one")
	command.Flags().BoolVar(&frozen, "frozen", false, "fail if the lock lacks a version")
	command.Flags().BoolVar(&atomic, "atomic", false, "make all of the changes, or none")
	flags.AddAdoptFlag(command)
	flags.AddSharingFlag(command)
	command.Flags().StringVar(&movedFrom, "moved-from", "", "take over from the file that was at this `path`")
	command.Flags().Lookup("force-conflicts").Usage = "change a paused instance, and lose its hand edits"
	return cli.Savable(command)
}

// runSync returns what has become of each instance, also beside an error. There may be none if the file failed as a whole.
func runSync(ctx context.Context, a *cli.App, flags *cli.ChangeFlags, job *sync.Job) ([]reconcile.Outcome, error) {
	job.AddPins(cli.SavedPins(ctx))
	return a.TransactSync(ctx, flags, cli.Sync{
		Plan: func(ctx context.Context, t *cli.Target, settled []reconcile.Outcome) (*reconcile.Plan, error) {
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
