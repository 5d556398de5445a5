package installer

import (
	"context"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/backups/archive"
	"kpkg.dev/kpkg/installer/backup"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/restore"
	"kpkg.dev/kpkg/installer/schedule"
	"kpkg.dev/kpkg/state"
)

// BackupWriter has fill write an archive, and returns its address once it is whole.
type BackupWriter func(ctx context.Context, fill func(*archive.Writer) error) (address string, err error)

// BackupRequest says what to save.
type BackupRequest struct {
	// Names are the instances. None means all of the namespace.
	Names []string
	// SkipUnavailable is [backup.Skip.Unavailable].
	SkipUnavailable bool
}

func (in *Installer) saver() backup.Saver {
	c := in.config
	return backup.Saver{Store: in.store, Client: c.Cluster, Programs: c.programs(), Report: in.report, Timeout: c.Timeout, HelperImage: c.HelperImage}
}

// Backup saves instances, with their data. The error wraps [instance.ErrStale] if it must be called again.
func (in *Installer) Backup(ctx context.Context, place installed.Place, request BackupRequest, write BackupWriter) (*backup.Contents, error) {
	contents := &backup.Contents{Namespace: place.Namespace}
	selection, err := in.selectForBackup(ctx, place, request, contents)
	if err != nil {
		return nil, in.redact(err)
	}
	return contents, in.redact(in.store.Lock(ctx, selection.Keys(), func(ctx context.Context) error {
		for _, subject := range selection {
			if err := in.store.CheckUnchanged(ctx, subject.Record); err != nil {
				return err
			}
		}
		address, err := write(ctx, func(to *archive.Writer) error { return in.saver().Save(ctx, to, selection, contents) })
		if err != nil {
			return err
		}
		if len(request.Names) == 0 {
			in.saver().WarnOfUnsavedClaims(ctx, selection, contents)
		}
		for _, subject := range selection {
			if !subject.Whole {
				continue
			}
			subject.Record.LastBackup = state.BackupMark{Time: contents.Time, To: address, Skipped: subject.Skipped}
			if err := in.store.Records.Save(ctx, subject.Record); err != nil {
				return fmt.Errorf("the backup %s is whole, but that can't be noted in the record of %s: %w", address, subject.Key.Name, err)
			}
		}
		return nil
	}))
}

func (in *Installer) selectForBackup(ctx context.Context, place installed.Place, request BackupRequest, contents *backup.Contents) (backup.Selection, error) {
	summaries, err := installed.Present(ctx, in.store, place, false, request.Names)
	if err == nil && len(request.Names) == 0 {
		summaries, contents.Schedules, err = in.wholeNamespace(ctx, place.Namespace, summaries)
	}
	if err != nil {
		return nil, err
	}
	keys := make([]state.Key, len(summaries))
	for i, summary := range summaries {
		keys[i] = summary.Key()
	}
	return backup.Select(ctx, keys, backup.Skip{Unavailable: request.SkipUnavailable}, func(ctx context.Context, key state.Key) (instance.Instance, error) {
		inst, err := in.store.Load(ctx, key)
		if err == nil && inst.Record.Pending != nil {
			err = fmt.Errorf("no backup is made of data that is half changed: %w", &instance.UnfinishedError{Key: key, Pending: inst.Record.Pending})
		}
		return inst, err
	})
}

// wholeNamespace leaves out what is cluster-scoped, first installs that haven't finished, and schedules: restored elsewhere, one would delete the original's backups.
func (in *Installer) wholeNamespace(ctx context.Context, namespace string, present []state.Summary) (_ []state.Summary, schedulers []string, err error) {
	lost, err := in.store.LostRecords(ctx, namespace)
	if err != nil {
		return nil, nil, err
	}
	if len(lost) > 0 {
		return nil, nil, lost[0]
	}
	schedules, err := schedule.List(ctx, in.config.Cluster, namespace)
	if err != nil {
		return nil, nil, err
	}
	for _, s := range schedules {
		if s.Owner.Name != "" {
			schedulers = append(schedulers, s.Owner.Name)
		}
	}
	present = slices.DeleteFunc(present, func(s state.Summary) bool {
		neverInstalled := s.Revision == 0 && s.Operation != ""
		return s.Cluster || neverInstalled || slices.Contains(schedulers, s.Name)
	})
	if len(present) == 0 {
		return nil, nil, fmt.Errorf("namespace %s has no instance to back up: name another with -n", namespace)
	}
	return present, schedulers, nil
}

// Restore plans to bring back what a backup holds.
func (in *Installer) Restore(ctx context.Context, place installed.Place, request restore.Request) (*plan.Plan, error) {
	restorer := &restore.Restorer{Request: request, Saver: in.saver(), Chooser: in.chooser(), Place: place}
	chosen, err := restorer.Choose(ctx)
	if err != nil {
		return nil, in.redact(err)
	}
	for {
		p, err := in.attempt(ctx, chosen)
		if learnOptionals(chosen.Optionals, p, err) {
			continue
		}
		if err == nil {
			p.Notices = append(restorer.Notices(), p.Notices...)
		}
		return p, in.redact(err)
	}
}
