package installer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/pkgformat"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// maxRecoveryBuilds bounds the versions that a recovery tries on each side of a one-way boundary.
const maxRecoveryBuilds = 20

// startRecovery makes a member's install one that rebuilds its record, with the bindings that it had.
func (in *Installer) startRecovery(ctx context.Context, c *txn.Change, serves state.Consent) error {
	objects, err := in.store.AllMarkedObjects(ctx, c.Key)
	if err != nil {
		return err
	}
	c.Recovery = &txn.Recovery{Objects: objects}
	if c.Key.ClusterScoped() {
		if i := slices.IndexFunc(objects, func(o state.KeptObject) bool { return o.Namespace != "" }); i >= 0 {
			c.Namespace = objects[i].Namespace
		}
		return nil
	}
	return in.recoverBindings(ctx, c, serves)
}

// recoverInPassing follows a plan that met a lost record. If the command asks for just what is running, as when a file
// is synced again, it rebuilds the record as `kpkg recover` would. Otherwise it returns the error, which names that command.
func (in *Installer) recoverInPassing(ctx context.Context, request choose.Request, lost *instance.LostRecordError) (*plan.Plan, error) {
	i := slices.IndexFunc(request.Goals, func(goal *choose.Goal) bool { return goal.Key == lost.Key && goal.Installs() && goal.Recovery == nil })
	if i < 0 {
		return nil, lost
	}
	goal := request.Goals[i]
	serves := slices.Clone(goal.Overrides.Serve)
	if len(goal.Builds) > 0 {
		serves = append(serves, servesIn(request.Settings, goal.Key, goal.Builds[0].Name)...)
	}
	if err := in.startRecovery(ctx, goal.Change, serves); err != nil {
		return nil, err
	}
	p, err := in.settle(ctx, request)
	if err == nil && in.config.Adopt && !p.Member(lost.Key).Mismatch().Exact() {
		if err := checkSideIsKnown(p.Member(lost.Key).Change, goal.Builds); err != nil {
			return nil, err
		}
	}
	if _, another := errors.AsType[*instance.LostRecordError](err); in.config.Adopt || another {
		return p, err
	}
	if err != nil || len(p.Problems) > 0 || !p.Member(lost.Key).Mismatch().Exact() {
		return nil, lost
	}
	return p, nil
}

// Lost returns the instance that a name means, and whether its record is gone, damaged or half rebuilt.
func (in *Installer) Lost(ctx context.Context, place installed.Place, name string) (state.Key, bool, error) {
	summary, err := installed.Locate(ctx, in.store, place, name)
	if lost, ok := errors.AsType[*instance.LostRecordError](err); ok {
		return lost.Key, true, nil
	}
	if err != nil {
		return in.findLost(ctx, place, name, err)
	}
	c, err := in.store.Read(ctx, summary.Key())
	if err == nil && c.Record.Pending != nil && c.Record.Pending.Recovers {
		return c.Key, true, nil
	}
	if fault, ok := errors.AsType[*state.UnreadableError](err); ok && fault.Status() == state.StatusDamaged {
		return summary.Key(), true, nil
	}
	return summary.Key(), summary.Status == state.StatusDamaged, in.redact(err)
}

// findLost looks through every kind for an instance that wasn't found. If that fails too, it returns notFound.
func (in *Installer) findLost(ctx context.Context, place installed.Place, name string, notFound error) (state.Key, bool, error) {
	for _, namespace := range []string{place.Namespace, state.SystemNamespace} {
		key := state.Key{Namespace: namespace, Name: name}
		if objects, err := in.store.AllMarkedObjects(ctx, key); err == nil && len(objects) > 0 {
			return key, true, nil
		}
	}
	return state.Key{}, false, notFound
}

// Recover plans to rebuild a lost or damaged record, from the version of a package that best accounts for the live objects.
func (in *Installer) Recover(ctx context.Context, place installed.Place, key state.Key, request choose.InstallRequest, settings instance.Settings) (*plan.Plan, error) {
	builds, err := in.recoveryBuilds(ctx, request)
	if err != nil {
		return nil, fmt.Errorf("%w\nName the package that it was installed from, with its values: `kpkg recover %s PACKAGE --set …`", err, key.Name)
	}
	if instance.KeyFor(builds[0].Manifest, place.Namespace, key.Name) != key {
		return nil, fmt.Errorf("%s can't be an instance of %s, which has another scope", key.Name, builds[0].Name)
	}
	c, err := in.loadForRecovery(ctx, key, place, servesIn(settings, key, builds[0].Name))
	if err != nil {
		return nil, err
	}
	var plans []*plan.Plan
	var firstErr error
	for _, side := range bySide(builds) {
		p, err := in.closestRecovery(ctx, place, c, side, request, settings)
		if err != nil {
			firstErr = cmp.Or(firstErr, err)
			continue
		}
		plans = append(plans, p)
	}
	if len(plans) == 0 {
		return nil, effects.WithHint(ctx, firstErr, "kpkg recover", "The values went with the record: give those that it had, with --set or -f")
	}
	compare := func(a, b *plan.Plan) int { return a.Member(key).Mismatch().Compare(b.Member(key).Mismatch()) }
	slices.SortStableFunc(plans, compare)
	best := plans[0]
	tied := len(plans) > 1 && compare(best, plans[1]) == 0
	// With no --adopt, an inexact match is refused by its plan, which shows what differs.
	guessed := in.config.Adopt && !best.Member(key).Mismatch().Exact()
	if guessed || (tied && best.Err() == nil) {
		return best, checkSideIsKnown(best.Member(key).Change, builds)
	}
	return best, nil
}

// bySide divides builds, which are newest first, at the one-way boundaries.
func bySide(builds []repoindex.Build) [][]repoindex.Build {
	var sides [][]repoindex.Build
	var series pkgformat.Series
	for i, build := range builds {
		if _, crosses := series.Boundary(build.Manifest); crosses || i == 0 {
			series, sides = pkgformat.SeriesOf(build.Manifest, repoindex.Manifests(builds)...), append(sides, nil)
		}
		sides[len(sides)-1] = append(sides[len(sides)-1], build)
	}
	return sides
}

// checkSideIsKnown is for a recovery whose objects don't show their version. A wrong guess must not cross a one-way boundary.
func checkSideIsKnown(c *txn.Change, candidates []repoindex.Build) error {
	series := pkgformat.SeriesOf(c.Target.Manifest(), repoindex.Manifests(candidates)...)
	for _, other := range candidates {
		if boundary, crosses := series.Boundary(other.Manifest); crosses {
			return fmt.Errorf("the objects of %s don't show on which side of the one-way boundary at %s it is\nName the version that it ran: kpkg recover %[1]s %[3]s@VERSION",
				c.Key.Name, boundary, c.Target.Package)
		}
	}
	return nil
}

// closestRecovery returns the plan of the build that best accounts for the live objects, or the first error if none has a plan.
func (in *Installer) closestRecovery(ctx context.Context, place installed.Place, c *txn.Change, builds []repoindex.Build, request choose.InstallRequest, settings instance.Settings) (*plan.Plan, error) {
	var best *plan.Plan
	var firstErr error
	for _, build := range builds[:min(len(builds), maxRecoveryBuilds)] {
		goal := &choose.Goal{Change: new(*c), Builds: []repoindex.Build{build}, Opened: request.Package, Named: true}
		goal.Secrets = in.store.New(c.Record).Secrets // what one version would have generated is not another's
		p, err := in.resolve(ctx, place, []*choose.Goal{goal}, settings)
		if err != nil {
			firstErr = cmp.Or(firstErr, err)
			continue
		}
		found := p.Member(c.Key).Mismatch()
		if best == nil || found.Compare(best.Member(c.Key).Mismatch()) < 0 {
			best = p
		}
		if found.Compare(plan.Mismatch{}) == 0 {
			break
		}
	}
	if best == nil {
		return nil, firstErr
	}
	return best, nil
}

func (in *Installer) recoveryBuilds(ctx context.Context, request choose.InstallRequest) ([]repoindex.Build, error) {
	if request.Package != nil {
		return []repoindex.Build{repoindex.BuildOf(request.Package)}, nil
	}
	return in.config.Catalog.Named(ctx, request.Spec, in.config.Prereleases)
}

func (in *Installer) loadForRecovery(ctx context.Context, key state.Key, place installed.Place, serves state.Consent) (*txn.Change, error) {
	halfRebuilt, err := in.store.Load(ctx, key)
	switch {
	case state.Unreadable(err):
	case err != nil:
		return nil, err
	case halfRebuilt.Record.Pending != nil && halfRebuilt.Record.Pending.Recovers:
		c := txn.NewChange(halfRebuilt)
		return c, in.startRecovery(ctx, c, serves)
	case halfRebuilt.Record.Stored():
		return nil, fmt.Errorf("%s has a record again: see `kpkg status %[1]s`", key.Name)
	}
	record, err := in.store.Records.Blank(ctx, key)
	if err != nil {
		return nil, err
	}
	c := txn.NewChange(in.store.New(record))
	c.Reason = state.ReasonUser
	c.Untidy = true // parts of the old record may be left
	if key.ClusterScoped() {
		c.Namespace = key.Name
	}
	err = in.startRecovery(ctx, c, serves)
	if key.ClusterScoped() && place.Explicit && place.Namespace != state.SystemNamespace {
		c.Namespace = place.Namespace
	}
	return c, err
}
