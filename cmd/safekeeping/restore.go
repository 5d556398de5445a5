package safekeeping

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/backups/archive"
	"kpkg.dev/kpkg/backups/location"
	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/cmd/view"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/restore"
	"kpkg.dev/kpkg/installer/txn"
)

// RestoreFlags are those of `restore` that undoing a restore takes too.
type RestoreFlags struct {
	cli.ChangeFlags
	identity, undoTo string
	noUndo           bool
}

// AddTo defines the flags.
func (f *RestoreFlags) AddTo(command *cobra.Command) {
	f.ChangeFlags.AddTo(command)
	flags := command.Flags()
	flags.StringVarP(&f.identity, "identity", "i", "", "open a backup with the age key in this `file`")
	flags.StringVar(&f.undoTo, "undo-to", "", "save the data that a restore replaces in this `place`")
	flags.BoolVar(&f.noUndo, "no-undo", false, "don't save the data that a restore replaces")
	command.MarkFlagsMutuallyExclusive("undo-to", "no-undo")
	addHelperImage(command, &f.HelperImage)
}

// restoration is one command's work.
type restoration struct {
	app   *cli.App
	flags *RestoreFlags
	key   func() (archive.Key, error)
}

func newRestoration(ctx context.Context, a *cli.App, flags *RestoreFlags) restoration {
	spareMemory(a)
	return restoration{a, flags, sync.OnceValues(func() (archive.Key, error) { return decryptionKey(ctx, a, flags.identity) })}
}

func newRestore(a *cli.App) *cobra.Command {
	var (
		flags  RestoreFlags
		values cli.ValueFlags
		prove  bool
	)
	command := &cobra.Command{
		Use:   "restore BACKUP [NAME...]",
		Short: "Bring instances back from a backup",
		Long: `Bring back what a backup holds, or only the named instances with their providers'
data for them. It needs nothing but the backup, and works on an empty cluster.
Given a folder or s3://BUCKET/PREFIX, it takes the newest backup there.

The whole file is checked first. Then the command shows a plan, and asks. Live
data that it replaces is first saved beside the backup, so that a failure is
undone, and so that ` + "`kpkg history undo`" + ` can bring it back.

The instances go to the current namespace, or to the one that -n names.`,
		Example: `  kpkg restore shop.backup

  # A copy, under another host
  kpkg restore shop.backup -n staging --set shop:host=staging.example.com

  # One app, from the newest backup of its namespace
  kpkg restore s3://backups/prod shop --identity key.txt

  # Would it work? This restores into a scratch namespace, and deletes that
  kpkg restore s3://backups/prod --prove`,
		Args: cli.Takes(1, -1),
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			if flags.Timeout <= 0 {
				return cli.ErrNoTimeout
			}
			if prove && (flags.Preview || a.Overrides.Context.Namespace != "") {
				return cli.Usagef("--prove restores into a namespace of its own, so it goes with neither -n nor --dry-run")
			}
			r := newRestoration(ctx, a, &flags)
			from, err := openSource(ctx, a, args[0], r.key)
			if err != nil {
				return err
			}
			defer func() { _ = from.Close() }() // only read
			request := r.request(from)
			request.Names = args[1:]
			request.Settings, err = readSettings(a, &values, request)
			if err != nil {
				return err
			}
			if prove {
				return r.prove(ctx, request)
			}
			return r.restoreOrUndo(ctx, from, request)
		},
	}
	command.Flags().BoolVar(&prove, "prove", false, "restore into a scratch namespace, and delete it")
	values.AddTo(command)
	values.AddRelationFlags(command)
	flags.AddTo(command)
	flags.AddProvidedFlag(command)
	flags.AddSharingFlag(command)
	flags.AddProgramFlags(command, false)
	return command
}

// readSettings gives values that name no instance to the app, if just one is restored.
func readSettings(a *cli.App, values *cli.ValueFlags, request restore.Request) (instance.Settings, error) {
	apps := slices.Clone(request.Names)
	for _, saved := range request.Contents.Instances {
		if len(request.Names) == 0 && saved.Whole != nil {
			apps = append(apps, saved.Key.Name)
		}
	}
	settings, err := values.Read(a, len(apps))
	if bare, given := settings[""]; given {
		settings[apps[0]] = bare.Then(settings[apps[0]])
		delete(settings, "")
	}
	return settings, err
}

func (r restoration) request(from *source) restore.Request {
	provided := restore.Provided(from.contents)
	maps.Copy(provided, r.flags.Provided)
	r.flags.Provided = provided
	return restore.Request{Archive: from.archive, Contents: from.contents, Address: from.place.String(), OpenPackage: r.app.Registry().AddArchive}
}

// run plans and executes a restore, and returns its transaction if that has begun.
func (r restoration) run(ctx context.Context, from *source, request restore.Request, flags cli.ChangeFlags) (transaction string, err error) {
	undoPlace := location.Place{Store: from.place.Store}
	if r.flags.undoTo != "" {
		undoPlace, err = location.Parse(r.flags.undoTo)
	}
	if err != nil {
		return "", err
	}
	if undoPlace.Name != "" {
		return "", cli.Usagef("--undo-to needs a folder or a prefix: for a new folder, end it with a slash")
	}
	undoCopy, err := archive.Begin(from.key)
	if err != nil {
		return "", err
	}
	err = r.app.Transact(ctx, &flags, func(ctx context.Context, t *cli.Target) (*plan.Plan, error) {
		if !r.flags.noUndo {
			to := destination{place: undoPlace, series: location.UndoSeries(t.Place.Namespace), archive: undoCopy}
			request.SaveUndo, request.UndoPlace = to.write, undoPlace.String()
		}
		p, err := t.Installer.Restore(ctx, t.Place, request)
		if err == nil {
			transaction = p.ID
		}
		return p, err
	})
	return transaction, err
}

// restoreOrUndo brings the live data back if the restore fails after it has begun to replace that.
func (r restoration) restoreOrUndo(ctx context.Context, from *source, request restore.Request) error {
	transaction, failure := r.run(ctx, from, request, r.flags.ChangeFlags)
	unfinished, isUnfinished := errors.AsType[*txn.UnfinishedError](failure)
	if !isUnfinished || r.flags.KeepFailed || cluster.Interrupted(ctx, failure) {
		return failure
	}
	t, err := r.app.Connect(ctx, r.flags.Options)
	if err != nil {
		return failure
	}
	_, err = t.Installer.Undo(ctx, t.Place, transaction)
	way, hasCopy := errors.AsType[*restore.Way](err)
	if !hasCopy {
		return failure
	}
	r.app.Err.Line(terminal.Yellow("The restore has failed, so the data from before it is brought back."))
	flags := r.flags.ChangeFlags
	// A short --timeout must not fail the way back too.
	flags.Yes, flags.Output, flags.Timeout = true, "", max(flags.Timeout, cli.DefaultTimeout)
	if err := r.undo(ctx, way, flags); err != nil {
		return fmt.Errorf("%w\nUndoing the restore failed too: %w", unfinished.Cause, err)
	}
	return fmt.Errorf("%w\nThe restore was undone. To look into such a failure where it happened, add --keep-failed", unfinished.Cause)
}

// UndoRestore brings back what a restore has replaced.
func UndoRestore(ctx context.Context, a *cli.App, flags *RestoreFlags, way *restore.Way) error {
	return newRestoration(ctx, a, flags).undo(ctx, way, flags.ChangeFlags)
}

func (r restoration) undo(ctx context.Context, way *restore.Way, flags cli.ChangeFlags) error {
	from, err := openSource(ctx, r.app, way.Copy, r.key)
	if err != nil {
		return fmt.Errorf("transaction %s is a restore, which is undone from the copy that it made: %w", way.Transaction, err)
	}
	defer func() { _ = from.Close() }() // only read
	request := r.request(from)
	way.Apply(&request)
	flags.Provided = r.flags.Provided
	_, err = r.run(ctx, from, request, flags)
	return err
}

// prove asks nothing, as it touches nothing that was there.
func (r restoration) prove(ctx context.Context, request restore.Request) error {
	a, flags, namespace := r.app, r.flags.ChangeFlags, restore.ScratchName()
	a.Overrides.Context.Namespace = namespace
	flags.Yes, flags.NoWait, flags.Disposable, request.Proof = true, false, true, true
	t, err := a.Connect(ctx, flags.Options)
	if err != nil {
		return err
	}
	keep := func(err error) bool { return err != nil && flags.KeepFailed }
	err = restore.InScratch(ctx, t.Cluster, namespace, keep, func() error {
		return a.Transact(ctx, &flags, func(ctx context.Context, t *cli.Target) (*plan.Plan, error) {
			return t.Installer.Restore(ctx, t.Place, request)
		})
	})
	switch {
	case keep(err):
		return fmt.Errorf("%w\nThe proof has failed. When you have looked, run `kubectl delete namespace %s`", err, namespace)
	case err != nil:
		return fmt.Errorf("%w\nThe proof has failed. To keep its namespace and look, add --keep-failed", err)
	}
	a.ScreenFor(flags.Output).Line(terminal.Green(request.Address+" is proved:"), " its data was loaded, its pods got ready, and no check failed. The namespace ", namespace, " is being deleted.")
	for _, saved := range request.Contents.Instances {
		if saved.Whole != nil && len(saved.Whole.Skipped) > 0 && (len(request.Names) == 0 || slices.Contains(request.Names, saved.Key.Name)) {
			a.ScreenFor(flags.Output).Line(terminal.Yellow(fmt.Sprintf("Not proved: what %s kept in %s, which the backup lacks.", saved.Key.Name, view.KeysText(saved.Whole.Skipped))))
		}
	}
	return nil
}
