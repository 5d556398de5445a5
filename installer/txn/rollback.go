package txn

import (
	"context"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/state"
)

// rollBack undoes the steps of the revisions after the one that is restored, and then restores that.
func (f *Forward) rollBack(ctx context.Context) error {
	c := f.change
	f.warnOfWhatStays()
	record := f.journal.Record()
	for _, step := range slices.Backward(record.StepsAfter(c.Restores)) {
		if step.Scope != "" || step.Revision > record.LastRevision {
			continue
		}
		newer, older, err := f.releasesAround(ctx, step.Revision)
		if err != nil {
			return err
		}
		if _, err := f.runner.Undo(ctx, []state.Step{step}, newer, older); err != nil {
			return err
		}
	}
	if c.Replays {
		return f.install(ctx, f.runner, f.InstallCall())
	}
	return f.restoreBetweenHooks(ctx)
}

func (f *Forward) warnOfWhatStays() {
	c, record := f.change, f.journal.Record()
	for _, revision := range record.Revisions {
		if revision.Number > c.Restores && revision.NoReturn != "" {
			f.backend.Warn(fmt.Sprintf("can't undo all of revision %d (%s), which passed a point of no return: %s",
				revision.Number, revision.Release.Version, revision.NoReturn))
		}
	}
	for _, name := range c.Current.Output.Steps {
		step := record.Step("", name)
		if step != nil && step.Revision == 0 && !slices.Contains(c.Target.Output.Steps, name) {
			f.backend.Warn("can't undo the step " + name + ": what it did stays")
		}
	}
}

// releasesAround returns the release of a revision, and of the one before it.
// The installed release stands in for a revision that the record no longer keeps.
func (f *Forward) releasesAround(ctx context.Context, number int) (newer, older *instance.Release, err error) {
	record := f.change.Record
	newer = f.change.Current
	if revision := record.Revision(number); revision != nil && revision != record.Current() {
		newer, err = f.env.Store.Release(ctx, record, revision)
		if err != nil {
			return nil, nil, err
		}
	}
	older, err = f.env.Store.Release(ctx, record, record.Revision(number-1))
	return newer, older, err
}
