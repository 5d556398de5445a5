package maintain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/reconcile"
	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/internal/sync"
	"kpkg.dev/kpkg/registry"
)

// fileFlags name a file of desired state, and those laid over it.
type fileFlags struct{ paths []string }

func (f *fileFlags) addTo(command *cobra.Command) {
	command.Flags().StringArrayVarP(&f.paths, "file", "f", []string{"packages.yaml"}, "the `file`; repeat to lay others over it")
}

func openFiles(a *cli.App, flags fileFlags, allowNative []string) (*sync.Job, error) {
	if slices.Contains(flags.paths, "-") {
		return nil, cli.Usagef("-f must name a file, not standard input: its lock, and the paths that it holds, are found beside it")
	}
	return sync.Open(flags.paths, a.Packages(), func(ctx context.Context, dir string) (*registry.Package, error) {
		return a.OpenPackage(ctx, dir, allowNative)
	})
}

func newSync(a *cli.App) *cobra.Command {
	var (
		flags     cli.ChangeFlags
		files     fileFlags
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
			job, err := openFiles(a, files, flags.AllowNative)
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
	files.addTo(command)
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
	case flags.DiffOnly && last.Differs():
		return cli.ErrDifferences
	case !flags.Preview && len(last.HeldBack) > 0:
		return errors.New(strings.Join(last.HeldBack, "\n") + "\nAll else is synced")
	}
	return nil
}

func newLock(a *cli.App) *cobra.Command {
	var (
		files           fileFlags
		upgrade, frozen bool
		allowNative     []string
		output          format.Output
	)
	command := &cobra.Command{
		Use:   "lock [--upgrade [PACKAGE...]]",
		Short: "Pin the versions that a file needs",
		Long: `Pin the version and digest of each package in a file, and of all that they depend
on, in a lock beside it. A pin stays until --upgrade, or until the file rules it
out. An upgrade stays within the pinned major version, and crosses no one-way
boundary. It needs no cluster.`,
		Example: `  kpkg lock
  kpkg lock --upgrade caddy

  # Add what one cluster's overrides need
  kpkg lock -f packages.yaml -f prod.yaml`,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) > 0 && !upgrade {
				return cli.Usagef("unexpected argument %q: name a file with -f, or packages after --upgrade", args[0])
			}
			job, err := openFiles(a, files, allowNative)
			if err != nil {
				return err
			}
			job.Frozen, job.Upgrade, job.Only = frozen, upgrade, args
			wrote := false
			err = job.Relock(command.Context())
			if err == nil && !frozen {
				wrote, err = job.Lock.Write()
			}
			if err != nil {
				return err
			}
			for _, notice := range job.PassedOver {
				a.Err.Line(notice)
			}
			switch {
			case output != "":
				return format.Emit(a.Out, output, append([]sync.Pin{}, job.Lock.Pins...))
			case !wrote:
				a.Out.Line(job.Lock.Path, " is up to date.")
				return nil
			}
			for _, pin := range job.Dropped {
				a.Out.Line(terminal.Red("- " + pin.String()))
			}
			for _, pin := range job.Added {
				a.Out.Line(terminal.Green("+ " + pin.String()))
			}
			a.Out.Line("Wrote ", job.Lock.Path)
			return nil
		},
	}
	files.addTo(command)
	command.Flags().BoolVar(&upgrade, "upgrade", false, "move to the newest of each major version")
	command.Flags().BoolVar(&frozen, "frozen", false, "write nothing, and fail if the lock lacks a version")
	command.Flags().StringSliceVar(&allowNative, "allow-native", nil, "let this `package`'s native source be built")
	command.MarkFlagsMutuallyExclusive("upgrade", "frozen")
	output.AddTo(command)
	return command
}

func newExport(a *cli.App) *cobra.Command {
	var (
		all, pin bool
		output   format.Output
	)
	command := &cobra.Command{
		Use:   "export [NAME...]",
		Short: "Print a packages.yaml for what is installed",
		Long: `Print a file for sync that describes the instances in the namespace and the
cluster-scoped ones, or those named. Secrets become references: secret settings,
the Secret data in patches, and any value that repeats one of them.`,
		Example: "  kpkg export -A --pin > packages.yaml",
		RunE: func(command *cobra.Command, names []string) error {
			ctx := command.Context()
			t, err := a.Connect(ctx, installer.Options{})
			if err != nil {
				return err
			}
			instances, err := installed.Present(ctx, t.Installer.Store(), t.Place, all, names)
			if err != nil {
				return err
			}
			file, err := sync.Export(ctx, t.Installer, a.Packages(), t.Place, instances)
			if err != nil {
				return err
			}
			lost, err := lostRecords(ctx, t, all, names)
			if err != nil {
				return err
			}
			for _, fault := range lost {
				file.LeaveOut(fault.Key.Name, fault)
			}
			if pin {
				file.Cluster = []string{cmp.Or(t.Identity().ID, t.Identity().Endpoint)}
			}
			for _, warning := range file.Warnings {
				a.Err.Warn(warning)
			}
			if err := printExport(a, file, output); err != nil || file.Unreadable == 0 {
				return err
			}
			return fmt.Errorf("the export lacks %s whose record can't be read; the warnings say what to do", message.Count(file.Unreadable, "instance"))
		},
	}
	cli.AddAllNamespaces(command, &all)
	command.Flags().BoolVar(&pin, "pin", false, "make the file refuse any other cluster")
	output.AddTo(command)
	return command
}

func printExport(a *cli.App, file *sync.Exported, output format.Output) error {
	if output == "json" {
		return format.Emit(a.Out, output, file)
	}
	text, err := file.YAML()
	a.Out.Data(text)
	return err
}
