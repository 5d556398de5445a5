package installer

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// Present returns the instances that the names mean. With none it returns those that the user may manage, in the namespace or everywhere.
func (in *Installer) Present(ctx context.Context, place Place, everywhere bool, names []string) ([]state.Summary, error) {
	namespace := place.Namespace
	if everywhere {
		namespace = ""
	}
	summaries, err := in.store.List(ctx, namespace)
	if err != nil {
		return nil, err
	}
	summaries = slices.DeleteFunc(summaries, func(s state.Summary) bool { return s.Status == state.StatusRemoved })
	if len(names) == 0 {
		return slices.DeleteFunc(summaries, func(s state.Summary) bool { return !everywhere && !in.mayManage(ctx, s.Key()) }), nil
	}
	var named []state.Summary
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		matches := slices.DeleteFunc(slices.Clone(summaries), func(s state.Summary) bool { return s.Name != name })
		if !everywhere || len(matches) == 0 {
			summary, err := in.Locate(ctx, place, name)
			if err == nil && summary.Status == state.StatusRemoved {
				err = notInstalledError(summary.Key())
			}
			if err != nil {
				return nil, err
			}
			matches = []state.Summary{summary}
		}
		named = append(named, matches...)
	}
	return named, nil
}

// Repairable returns the drift that a repair can undo.
func (i *Inspection) Repairable() []Drift {
	return slices.DeleteFunc(slices.Clone(i.Drift), func(d Drift) bool { return d.Obstacle != "" })
}

// Repair restores objects from the record, and waits until they are ready. One that can't be restored
// is among the failures, and stops no other. The error is [ErrStale] if the record has changed since the inspection.
func (i *Inspection) Repair(ctx context.Context, drift []Drift) (failures map[object.ID]error, err error) {
	if failures = map[object.ID]error{}; len(drift) == 0 {
		return failures, nil
	}
	e := i.pass
	byID := map[object.ID]Drift{}
	var items []item
	for _, d := range drift {
		byID[d.ObjectID] = d
		if d.ObjectID != state.GeneratedID(e.key) {
			items = append(items, d.item)
		}
	}
	awaitRepaired := func(ctx context.Context) error {
		return e.await(ctx, readiness(slices.DeleteFunc(slices.Clone(items), func(it item) bool { return !e.changed[it.ID()] })))
	}
	// Only a wait that deletes needs the lock.
	deletesPods := len(e.planned.podsToDelete) > 0
	err = e.in.underLock(ctx, []*member{e.member}, func(ctx context.Context) error {
		// The vault holds nothing unsaved but what the inspection recovered.
		if err := e.saveSecrets(ctx, nil); err != nil {
			return err
		}
		if err := i.restore(ctx, items, byID, failures); err != nil || !deletesPods {
			return err
		}
		return awaitRepaired(ctx)
	})
	if err == nil && !e.in.NoWait {
		err = awaitRepaired(ctx)
	}
	return failures, e.in.secrets.error(err)
}

// restore writes objects as the record has them, and adds to failures those that the server refuses.
func (i *Inspection) restore(ctx context.Context, items []item, drift map[object.ID]Drift, failures map[object.ID]error) error {
	e := i.pass
	note := func(it item, err error) error {
		if err == nil || cluster.Interrupted(ctx, err) {
			return err
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		failures[it.ID()] = e.in.secrets.error(err)
		return nil
	}
	err := e.inTiers(ctx, items, func(it item) error {
		return note(it, e.write(ctx, it, e.desired(it), drift[it.ID()].live, e.result.made.items()))
	})
	var patches []state.ObjectPatch
	for _, output := range e.recordedOutputs() {
		patches = append(patches, output.Patches...)
	}
	for _, it := range items {
		if err == nil && failures[it.ID()] == nil {
			err = note(it, e.repeatPatches(ctx, patches, []item{it}))
		}
	}
	return err
}

// HasCheck reports whether the instance's package can say if the app works.
func (i *Inspection) HasCheck() bool {
	return i.pass != nil && i.pass.current.handles(protocol.EntryCheck)
}

// ErrCheckWrites says that a check was stopped before a Job, as [Options.RunJobs] is not set.
var ErrCheckWrites = errors.New("it has to write")

// Check runs the package's check, and deletes any Jobs that it was let run. The verdict is empty if it passes.
func (i *Inspection) Check(ctx context.Context) (verdict string, err error) {
	e := i.pass
	pkg, err := e.in.findPackage(ctx, e.current)
	if err == nil {
		_, err = e.in.program(pkg)
	}
	if err != nil {
		return "", e.in.secrets.error(err)
	}
	e.checking = true
	_, failure := e.call(ctx, e.current, protocol.Start{Entry: protocol.EntryCheck}, state.ScopeRun)
	ranJobs := slices.DeleteFunc(slices.Collect(maps.Keys(e.ranJobs)), e.result.made.has)
	cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	jobs, err := e.leavings(cleanup, ranJobs, nil)
	if err == nil && len(jobs) > 0 {
		err = e.in.mustOwnNoData(cleanup, jobs...)
	}
	if err == nil && len(jobs) > 0 {
		err = e.delete(cleanup, jobs, false)
	}
	_, secretsLost := errors.AsType[*lostSecretsError](failure)
	switch {
	case failure == nil:
	case secretsLost || cluster.Interrupted(ctx, failure) || apierrors.IsForbidden(failure) || errors.Is(failure, errNoRight) || errors.Is(failure, ErrCheckWrites):
		err = failure
	default:
		verdict = e.in.secrets.text(failure.Error())
	}
	return verdict, e.in.secrets.error(err)
}
