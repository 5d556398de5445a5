package maintain

import (
	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/internal/source"
	"kpkg.dev/kpkg/internal/sync/lockfile"
)

func newLock(a *cli.App) *cobra.Command {
	var (
		files           cli.FileFlags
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
			if source.IsAddress(files.Paths[0]) && !frozen {
				return cli.Usagef("a lock can't be written to a source: run this in a clone, and commit the lock; --frozen only checks it")
			}
			job, err := a.OpenFiles(command.Context(), files, allowNative)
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
				return format.Emit(a.Out, output, append([]lockfile.Pin{}, job.Lock.Pins...))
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
	files.AddTo(command)
	command.Flags().BoolVar(&upgrade, "upgrade", false, "move to the newest of each major version")
	command.Flags().BoolVar(&frozen, "frozen", false, "write nothing, and fail if the lock lacks a version")
	command.Flags().StringSliceVar(&allowNative, "allow-native", nil, "let this `package`'s native source be built")
	command.MarkFlagsMutuallyExclusive("upgrade", "frozen")
	output.AddTo(command)
	return command
}
