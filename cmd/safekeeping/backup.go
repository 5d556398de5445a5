package safekeeping

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/backups/archive"
	"kpkg.dev/kpkg/backups/location"
	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/cmd/view"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/backup"
	"kpkg.dev/kpkg/internal/gcpace"
)

type backupFlags struct {
	cli.ChangeFlags
	to         string
	recipients []string
	keep       int
	overwrite  bool
	// skipUnavailable is the default on a schedule, whose rights end at its namespace.
	skipUnavailable bool
}

func newBackup(a *cli.App) *cobra.Command {
	var f backupFlags
	command := &cobra.Command{
		Use:   "backup [NAME...] --to FILE|FOLDER|s3://BUCKET/PREFIX",
		Short: "Save instances with their data, encrypted",
		Long: `Save instances, or with no name all of the namespace, in one encrypted file: their
packages, settings, steps and generated secrets, their data, and the data that
their providers hold for them. A package with no backup code, such as a chart,
has the files of its claims copied.

The key is the passphrase in KPKG_BACKUP_PASSPHRASE, or an age public key. S3 is
reached with the usual AWS_* variables. In a folder or under a prefix, the file
is named by its instances and the time. To run this on a schedule, install the
package kpkg-backup.`,
		Example: `  export KPKG_BACKUP_PASSPHRASE=...
  kpkg backup shop --to shop.backup

  # The whole namespace, and only the newest seven such backups are kept
  kpkg backup --to s3://backups/prod --recipient age1ql3z7hjy54... --keep 7`,
		RunE: func(command *cobra.Command, names []string) error { return runBackup(command.Context(), a, &f, names) },
	}
	flags := command.Flags()
	flags.StringVar(&f.to, "to", "", "a file, a folder or s3://BUCKET/PREFIX: the `place`")
	flags.StringArrayVarP(&f.recipients, "recipient", "r", nil, "encrypt to this age public `key`, or file of them")
	flags.IntVar(&f.keep, "keep", 0, "then delete all but this `number` of such backups")
	flags.BoolVar(&f.overwrite, "overwrite", false, "replace the file, once the new one is whole")
	flags.BoolVar(&f.skipUnavailable, "skip-unavailable", os.Getenv(scheduleVariable) != "", "leave out data that other namespaces can't give you")
	flags.DurationVar(&f.Timeout, "timeout", cli.DefaultTimeout, "limit for each wait, but not for a copy")
	flags.BoolVarP(&f.Yes, "yes", "y", false, "has no effect: a backup asks nothing")
	addHelperImage(command, &f.HelperImage)
	cli.AddAllowNative(command, &f.AllowNative)
	f.AddProgramFlags(command, false)
	f.Output.AddTo(command)
	return command
}

func (f *backupFlags) destination(ctx context.Context) (place location.Place, err error) {
	switch {
	case f.Timeout <= 0:
		return place, cli.ErrNoTimeout
	case f.to == "":
		return place, cli.Usagef("say where the backup goes, as in --to shop.backup or --to s3://BUCKET/PREFIX")
	case f.keep < 0:
		return place, cli.Usagef("--keep must be 1 or more, or 0 to delete none")
	}
	place, err = location.Parse(f.to)
	if err != nil || place.Name == "" {
		return place, err
	}
	if f.keep > 0 {
		return place, cli.Usagef("--keep needs a folder or a prefix, and %s names a file: for a new folder, end it with a slash", f.to)
	}
	exists, err := place.Exists(ctx)
	if exists && !f.overwrite {
		err = fmt.Errorf("%s is there already\nChoose another name, or a folder; or add --overwrite", place)
	}
	return place, err
}

func runBackup(ctx context.Context, a *cli.App, f *backupFlags, names []string) error {
	place, err := f.destination(ctx)
	if err != nil {
		return err
	}
	key, err := encryptionKey(ctx, a, f.recipients)
	if err != nil {
		return err
	}
	begun, err := archive.Begin(key)
	if err != nil {
		return err
	}
	spareMemory(a)
	t, err := a.ConnectForChange(ctx, &f.ChangeFlags)
	if err != nil {
		return err
	}
	to := destination{place: place, series: location.SeriesOf(t.Place.Namespace, names), archive: begun}
	in := withCopies(ctx, a, t)
	var contents *backup.Contents
	err = installer.Replan(func() (err error) {
		contents, err = in.Backup(ctx, t.Place, installer.BackupRequest{Names: names, SkipUnavailable: f.skipUnavailable}, to.write)
		return err
	}, func(error) {})
	if err != nil && to.written.Name == "" {
		return fmt.Errorf("%w\nNo backup was made", err)
	}
	if err != nil {
		return err
	}
	saved := view.SavedOf(to.written.String(), contents)
	if f.keep > 0 {
		saved.Deleted, err = location.Retain(ctx, to.written, f.keep)
	}
	if err != nil {
		return fmt.Errorf("the backup %s is whole, but older ones can't be deleted: %w", saved.Address, err)
	}
	if f.Output != "" {
		return format.Emit(a.Out, f.Output, saved)
	}
	view.Backup(a.Out, saved)
	return nil
}

// spareMemory trades CPU time for a lower peak, in a command that streams data.
func spareMemory(a *cli.App) {
	a.Programs().SpareMemory()
	gcpace.SpareMemory()
}

// destination is where a backup goes. If the place has no name, the series gives one.
type destination struct {
	place   location.Place
	series  location.Series
	archive *archive.Begun
	// written is set once the backup is whole.
	written location.Place
}

// write is an [installer.BackupWriter].
func (d *destination) write(ctx context.Context, fill func(*archive.Writer) error) (string, error) {
	file, isEarlier := d.place, func(name string) bool { return name == d.place.Name }
	if file.Name == "" {
		file.Name, isEarlier = d.series.FileName(time.Now()), d.series.Has
	}
	file.Sweep(ctx, isEarlier)
	err := file.Create(ctx, file.Name, func(out io.Writer) error { return d.archive.Write(out, fill) })
	if err != nil {
		return "", err
	}
	d.written = file
	return file.String(), nil
}

func newBackups(a *cli.App) *cobra.Command {
	var output format.Output
	command := &cobra.Command{
		Use:     "backups FOLDER|s3://BUCKET/PREFIX",
		Short:   "List the backups in a folder or a bucket",
		Long:    "List the files that end in .backup, in a folder or directly under a prefix, newest\nfirst. It opens none, and needs no key or cluster. To check one and see what it\nholds, use `kpkg restore --dry-run`.",
		Example: "  kpkg backups s3://backups/prod",
		Args:    cli.Takes(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			place, err := location.Parse(args[0])
			if err != nil {
				return err
			}
			if place.Name != "" {
				return fmt.Errorf("%s is not a folder or a prefix", args[0])
			}
			backups, err := location.List(command.Context(), place.Store)
			switch {
			case err != nil:
				return err
			case output != "":
				return format.Emit(a.Out, output, backups)
			case len(backups) == 0:
				a.Err.Line(place, " has no backup.")
			default:
				view.Backups(a.Out, backups)
			}
			return nil
		},
	}
	output.AddTo(command)
	return command
}
