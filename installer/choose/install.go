package choose

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// InstallRequest asks for an instance of a package.
type InstallRequest struct {
	Spec repoindex.Spec
	// Package is set, unless Spec leaves the version to be chosen from an index.
	Package *registry.Package
	// Name is the package's if empty.
	Name string
}

// Installation returns the goal of having an instance of a package.
func (ch Chooser) Installation(ctx context.Context, place installed.Place, request InstallRequest) (*Goal, error) {
	goal := &Goal{Text: request.Spec.String(), Opened: request.Package, Named: true}
	// A file or a folder is one version. An address with no range is only whatever is newest.
	isOneVersion := request.Package != nil && request.Spec.Kind != repoindex.SpecOCI
	goal.MayCross = isOneVersion || request.Spec.Range != ""
	goal.MayHop = goal.MayCross
	// The range may yet fit the repository that the instance came from, so its error waits.
	var outOfRange error
	if goal.Opened != nil {
		ch.Programs.Preload(ctx, goal.Opened)
		goal.Builds = []repoindex.Build{repoindex.BuildOf(goal.Opened)}
	} else {
		all, err := ch.Catalog.Named(ctx, repoindex.Spec{Kind: request.Spec.Kind, Location: request.Spec.Location}, true)
		if err != nil {
			return nil, err
		}
		goal.Builds, outOfRange = ch.Catalog.Named(ctx, request.Spec, ch.Options.Prereleases)
		if outOfRange != nil {
			goal.Builds = all
		}
	}
	best := goal.Builds[0]
	key := instance.KeyFor(best.Manifest, place.Namespace, cmp.Or(request.Name, best.Name))
	if key.ClusterScoped() && best.Scope != pkgformat.ScopeCluster {
		return nil, fmt.Errorf("namespace %s is kept for cluster-scoped packages; choose another with -n", key.Namespace)
	}
	inst, err := ch.Store.Load(ctx, key)
	if err != nil {
		return nil, err
	}
	goal.Change = txn.NewChange(inst)
	if goal.Reason == state.ReasonDependency {
		goal.Syncer = state.Syncer{} // the file that brought it must not remove what the user has asked for
	}
	goal.Reason, goal.Awaited = state.ReasonUser, true
	if key.ClusterScoped() {
		if err := ch.placeClusterScoped(ctx, goal.Change, place, best.Manifest, request.Name != ""); err != nil {
			return nil, err
		}
	}
	active := goal.Active()
	if active != nil && active.Package != best.Name && !bothFolders(active.Manifest(), best.Manifest) {
		return nil, fmt.Errorf("%s is an instance of %s, not of %s\nChoose another --name, or remove it first", key.Name, active.Package, best.Name)
	}
	if request.Spec.Kind == repoindex.SpecOCI && pkgformat.ValidateRange(cmp.Or(request.Spec.Range, "*")) == nil {
		goal.widen = func() ([]repoindex.Build, error) { return ch.buildsAt(ctx, best.Origin, best.Name, request.Spec.Range) }
	}
	if request.Name == "" {
		if err := checkSameFolder(ctx, goal.Current, goal.Opened); err != nil {
			return nil, err
		}
	}
	byNameAlone := goal.Opened == nil && request.Spec.Kind == repoindex.SpecName
	if byNameAlone && active != nil && active.Origin.Repository != "" && active.Origin != best.Origin {
		goal.Builds, outOfRange = ch.buildsAt(ctx, active.Origin, active.Package, request.Spec.Range)
	}
	if outOfRange != nil {
		return nil, outOfRange
	}
	if goal.Opened == nil && active != nil {
		goal.preferInstalled(byNameAlone && request.Spec.Range == "")
	}
	if active == nil && returns(goal.Change, best.Name) {
		goal.Builds = preferSeries(goal.Builds, goal.LastRun.Manifest())
	}
	if request.Spec.Range == "" {
		return goal, ch.preferHelmsVersion(ctx, goal)
	}
	return goal, nil
}

func (ch Chooser) buildsAt(ctx context.Context, origin registry.Origin, name, versionRange string) ([]repoindex.Build, error) {
	builds, err := ch.Catalog.BuildsAt(ctx, origin, name, versionRange)
	if err != nil {
		return nil, err
	}
	return repoindex.Select(name, builds, versionRange, ch.Options.Prereleases)
}

// preferInstalled keeps an instance with its version if that is among the candidates or, with evenIfGone, was ever in a repository.
func (goal *Goal) preferInstalled(evenIfGone bool) {
	for _, rel := range []*instance.Release{goal.Active(), goal.Unfinished} {
		i := slices.IndexFunc(goal.Builds, func(b repoindex.Build) bool { return rel != nil && pkgformat.Compare(b.Manifest, rel.Manifest()) == 0 })
		if i >= 0 {
			goal.Builds = slices.Concat(goal.Builds[i:i+1], goal.Builds[:i], goal.Builds[i+1:])
		} else if rel != nil && evenIfGone && rel.Origin.Repository != "" {
			goal.Builds = slices.Insert(goal.Builds, 0, rel.Build())
		}
	}
}

// placeClusterScoped settles where a cluster-scoped instance's objects go. By
// default that is a namespace of its own: whoever can run pods beside it could borrow its rights.
// A further instance comes only to a user who has given it a name.
func (ch Chooser) placeClusterScoped(ctx context.Context, c *txn.Change, place installed.Place, pkg pkgformat.Manifest, named bool) error {
	others, err := ch.Store.Records.List(ctx, state.SystemNamespace)
	if err != nil {
		return err
	}
	for _, other := range others {
		isSibling := other.Release.Package == pkg.Name && other.Name != c.Key.Name && other.Status != state.StatusRemoved
		const taken = "%s is cluster-scoped, and the cluster already has it, as %s\nChange that one with `kpkg upgrade %[2]s`"
		switch {
		case !isSibling || c.Present():
		case !pkg.SeveralInstances:
			return fmt.Errorf(taken, pkg.Name, other.Name)
		case !named:
			return fmt.Errorf(taken+", or add another with --name %[1]s", pkg.Name, other.Name)
		}
	}
	switch {
	case c.Present() && place.Explicit && place.Namespace != c.Namespace:
		return fmt.Errorf("%s is cluster-scoped, and already installed in namespace %s\nLeave out -n, or remove it first", c.Key.Name, c.Namespace)
	case place.Explicit:
		c.Namespace = place.Namespace
	case !c.Record.Stored():
		c.Namespace = c.Key.Name
	}
	return nil
}

// setTarget makes a build, with overrides over what the instance has stored, the goal's target.
func (ch Chooser) setTarget(ctx context.Context, goal *Goal, build repoindex.Build, overrides instance.Overrides) error {
	pkg, err := ch.open(ctx, goal, build)
	if err != nil {
		return err
	}
	if (pkg.Scope == pkgformat.ScopeCluster) != goal.Key.ClusterScoped() {
		return fmt.Errorf("%s %s has the scope %q, and the installed %s doesn't\nRemove it, then install the new version", pkg.Name, pkg.Version, pkg.Scope, goal.Key.Name)
	}
	if err := pkg.CheckInstanceName(goal.Key.Name); err != nil {
		return fmt.Errorf("%w\nGive the instance another name", err)
	}
	ch.Programs.Preload(ctx, pkg)
	if goal.KeepsVersion && pkg.Version != build.Version {
		return fmt.Errorf("%s %s is no longer at %s, and other values alone don't change the version\nTo move to %s, run `kpkg upgrade %s@%[4]s`; or give the package with --from PATH",
			pkg.Name, build.Version, build.Origin, pkg.Version, goal.Key.Name)
	}
	if err := checkDataIsOwn(goal.Change, pkg.Name, ch.Options.Adopt); err != nil {
		return err
	}
	if err := checkSameSort(goal, pkg, ch.Options.Adopt); err != nil {
		return err
	}
	if err := ch.checkMove(ctx, goal, repoindex.BuildOf(pkg)); err != nil {
		return err
	}
	ch.settleReach(goal, pkg)
	helmRelease, stored, err := ch.valuesFromHelm(ctx, goal, pkg, overrides.Whole)
	if err != nil {
		return err
	}
	if goal.Input != nil {
		stored = *goal.Input
	} else if keepsValues(goal.Change) {
		stored, err = ch.valuesBeforeRoute(ctx, goal, pkg, overrides)
		if err != nil {
			return err
		}
	} else if helmRelease == nil && returns(goal.Change, pkg.Name) {
		stored = goal.LastRun.Input
		goal.returnNotice = describeReturn(goal.Change, overrides.Whole)
	}
	if goal.stop != nil {
		stored, overrides = *goal.stop, instance.Overrides{}
	}
	goal.start, goal.unpatched = stored, overrides.Unpatch
	goal.Target, err = instance.NewRelease(pkg, stored, overrides, ch.Store.Redactor)
	if err == nil && helmRelease != nil && overrides.Whole {
		err = checkFileCoversRelease(helmRelease, goal.Target)
	}
	if err != nil {
		return err
	}
	switch {
	case goal.Current == nil:
		goal.Op = state.OpInstall
	case goal.Op == state.OpReinstall:
	case pkgformat.Compare(pkg.Manifest, goal.Current.Manifest()) < 0:
		goal.Op = state.OpDowngrade
	default:
		goal.Op = state.OpUpgrade
	}
	if ch.looksAhead {
		return nil
	}
	return goal.Admit()
}

// keepsValues reports whether a change starts from the active release's values.
// Those of an install that never finished may be why it didn't, so running the install again starts afresh.
func keepsValues(c *txn.Change) bool {
	if c.Current != nil || c.Unfinished == nil {
		return c.Current != nil
	}
	// If it was all but done, they may have come back with data that is no longer listed as kept.
	pending := c.Record.Pending
	programEnded := pending.Pruning || pending.Prepared
	allButDone := pending.Operation == state.OpInstall && programEnded
	return allButDone || !c.Awaited
}

// open gets a build's package. The installed one may be in the cache alone by now.
func (ch Chooser) open(ctx context.Context, goal *Goal, build repoindex.Build) (*registry.Package, error) {
	if goal.Opened != nil && goal.Opened.Digest == build.Digest {
		return goal.Opened, nil
	}
	for _, rel := range []*instance.Release{goal.Current, goal.Unfinished} {
		if rel != nil && rel.Digest == build.Digest && rel.Origin == build.Origin {
			return ch.Programs.Find(ctx, rel)
		}
	}
	return ch.Catalog.Open(ctx, build)
}

// obeyHold narrows a held instance's candidates to its own version.
func (goal *Goal) obeyHold() error {
	if !goal.Record.Held || goal.Current == nil {
		return nil
	}
	differs := func(manifest pkgformat.Manifest) bool {
		return pkgformat.Compare(manifest, goal.Current.Manifest()) != 0
	}
	goal.Builds, goal.widen = slices.DeleteFunc(goal.Builds, func(b repoindex.Build) bool { return differs(b.Manifest) }), nil
	blocked := len(goal.Builds) == 0
	if goal.Target != nil {
		blocked = differs(goal.Target.Manifest())
	}
	if blocked {
		return fmt.Errorf("%s is held at %s\nTo let it change, run `kpkg unhold %s`", goal.Key.Name, goal.Current.Version, goal.Key.Name)
	}
	return nil
}
