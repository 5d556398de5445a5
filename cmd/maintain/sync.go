package maintain

import (
	"context"
	"errors"
	"strings"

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
		movedFrom string
	)
	command := &cobra.Command{
		Use:   "sync",
		Short: "Bring the cluster to what a file says",
		Long: `Install, change and remove instances, in one transaction, until they are as the
file says. What it installed and no longer lists is removed, with its data kept.
What a person or another file installed is left alone, and is taken over only
after the plan has said so. Hand edits of objects are overwritten, unless the
instance's repair is paused.

Versions come from the lock beside the file, which gains any that it lacks. An
instance changes its major version, or crosses a one-way boundary, only if its
entry's range rules out what runs. Any versions that it must pass through come
first, each in a transaction of its own.`,
		Example: `  kpkg sync -f packages.yaml

  # In CI: show the differences, and exit with 3 if there are any
  kpkg sync --frozen --check

  # With one cluster's overrides
  kpkg sync -f packages.yaml -f prod.yaml --frozen -y

  # Once, after the file has moved
  kpkg sync -f deploy/packages.yaml --moved-from packages.yaml`,
		Args: cli.Takes(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			job, err := a.OpenFiles(command.Context(), files, flags.AllowNative)
			if err != nil {
				return err
			}
			for _, notice := range job.File.Notices() {
				a.Err.Warn(notice)
			}
			job.Frozen, job.MovedFrom, job.OverwritePaused = frozen, movedFrom, flags.ForceConflicts
			flags.Preview, flags.ForceConflicts = flags.Preview || flags.DiffOnly, true
			job.Configure(&flags.Options)
			return runSync(command.Context(), a, &flags, job)
		},
	}
	files.AddTo(command)
	flags.AddTo(command)
	flags.AddProgramFlags(command, true)
	command.Flags().BoolVar(&flags.DiffOnly, "check", false, "show a diff, and exit with 3 if there is one")
	command.Flags().BoolVar(&frozen, "frozen", false, "fail if the lock lacks a version")
	flags.AddAdoptFlag(command)
	flags.AddSharingFlag(command)
	command.Flags().StringVar(&movedFrom, "moved-from", "", "take over from the file that was at this `path`")
	command.Flags().Lookup("force-conflicts").Usage = "change a paused instance, and lose its hand edits"
	return command
}

func runSync(ctx context.Context, a *cli.App, flags *cli.ChangeFlags, job *sync.Job) error {
	var last *reconcile.Plan
	err := a.TransactSync(ctx, flags, func(ctx context.Context, t *cli.Target) (*reconcile.Plan, error) {
		p, err := job.Plan(ctx, t.Installer, t.Cluster, t.Place.Namespace)
		if err != nil {
			return nil, err
		}
		last = p
		if job.Frozen || flags.Preview || p.Err() != nil {
			return p, nil
		}
		wrote, err := job.Lock.Write()
		if wrote {
			a.Err.Line("Wrote ", job.Lock.Path, "; commit it.")
		}
		return p, err
	})
	switch {
	case err != nil:
		return err
	case flags.DiffOnly && last.Differs() && !last.OnlyTakesOver():
		return cli.ErrDifferences
	case !flags.Preview && len(last.HeldBack) > 0:
		return errors.New(strings.Join(last.HeldBack, "\n") + "\nAll else is synced")
	}
	return nil
}
