package choose

import (
	"context"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/hop"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/pkgformat"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

const restoreAdvice = "A backup from before the upgrade can be restored into a new instance"

// DataRelease returns the release of a package that an instance's data last ran under: the
// installed one, or the last of a removed instance that has left data. It is nil if there is none.
func DataRelease(c *txn.Change, pkg string) *instance.Release {
	rel := c.Current
	if rel == nil && c.LeftData() {
		rel = c.LastRun
	}
	if rel == nil || rel.Package != pkg {
		return nil
	}
	return rel
}

// boundaryBetween is [pkgformat.OneWayBetween], with all that the target's repository declares.
func (ch Chooser) boundaryBetween(ctx context.Context, from pkgformat.Manifest, target repoindex.Build) (boundary string, crosses bool) {
	var others []repoindex.Build
	isBareChart := target.Release == 0
	if target.Origin.Repository != "" && !isBareChart && from.Version != target.Version {
		// With the repository out of reach, the two releases still speak for themselves.
		others, _ = ch.Catalog.BuildsAt(ctx, target.Origin, target.Name, "")
	}
	return pkgformat.OneWayBetween(from, target.Manifest, repoindex.Manifests(others)...)
}

// checkMove refuses a target that the instance's data may not be taken to. It goes by the package itself, whatever an index says of it.
func (ch Chooser) checkMove(ctx context.Context, goal *Goal, target repoindex.Build) error {
	if goal.ReplacesData {
		return nil
	}
	if err := checkNotPastReturn(goal.Change, target.Manifest); err != nil {
		return err
	}
	from := DataRelease(goal.Change, target.Name)
	if from == nil {
		return nil
	}
	name, command := goal.Key.Name, "kpkg upgrade "+goal.Key.Name
	subject := name + " is at " + from.Version
	if goal.Current == nil {
		subject, command = name+" has left data of "+from.Version, "kpkg install --name "+name+" "+target.Name
	}
	boundary, crosses := ch.boundaryBetween(ctx, from.Manifest(), target)
	resumes := goal.Unfinished != nil && goal.Unfinished.Version == target.Version
	switch needs := hop.Needs(from.Version, target.Manifest); {
	case crosses && pkgformat.CompareVersions(target.Version, from.Version) < 0:
		return fmt.Errorf("%s, and can't go back to %s: the upgrade to %s is one-way\n%s", subject, target.Version, boundary, waysBack(goal.Change, from))
	case crosses && !goal.MayCross && !resumes:
		return fmt.Errorf("%s, and %s is past the one-way boundary at %s, which kpkg crosses only if you ask\nTo cross it: %s@%[2]s", subject, target.Version, boundary, command)
	case len(needs) > 0 && !goal.routed[target.Tag()]:
		return fmt.Errorf("%s, and must run a release in %s before %s\nGo there first: %s@'%[2]s'", subject, needs[0], target.Version, command)
	}
	return nil
}

func waysBack(c *txn.Change, from *instance.Release) string {
	if c.Current == nil {
		return fmt.Sprintf("To take the data back, install %s@%s; to start afresh, choose another --name, or first run `kpkg remove --purge %s%s`",
			from.Package, from.Version, c.Key.Name, c.Key.NamespaceFlag())
	}
	if from.Handles(protocol.EntryUndo) {
		return fmt.Sprintf("To have the package undo the upgrade, if it can, find a revision in `kpkg status %s` and run `kpkg rollback %[1]s REVISION`. %s", c.Key.Name, restoreAdvice)
	}
	return restoreAdvice
}

// checkNotPastReturn refuses to replace an upgrade that has crossed a boundary for good, though it hasn't committed, with a release from before that.
func checkNotPastReturn(c *txn.Change, target pkgformat.Manifest) error {
	if !canOnlyGoOn(c) || c.Unfinished.Package != target.Name || pkgformat.CompareVersions(target.Version, c.Unfinished.Version) >= 0 {
		return nil
	}
	if _, crosses := pkgformat.OneWayBetween(c.Unfinished.Manifest(), target); !crosses {
		return nil
	}
	return fmt.Errorf("%s has passed the point of no return of a one-way upgrade, and can't go back to %s\nTo finish the upgrade, run `kpkg upgrade %[1]s@%[3]s`",
		c.Key.Name, target.Version, c.Unfinished.Version)
}

// checkRollback refuses to go back across a one-way boundary, unless the package has steps to undo and code for that.
// Without them a rollback would only start the old version on the new one's data.
func checkRollback(c *txn.Change, number int) error {
	if err := checkNotPastReturn(c, c.Target.Manifest()); err != nil {
		return err
	}
	boundary, crosses := pkgformat.OneWayBetween(c.Current.Manifest(), c.Target.Manifest())
	// A rollback that was cut short may have undone all of its steps already.
	resumes := c.Record.Pending != nil && c.Record.Pending.Operation == state.OpRollback && c.Record.Pending.Restores == number
	if !crosses || resumes || pkgformat.CompareVersions(c.Target.Version, c.Current.Version) > 0 {
		return nil
	}
	hasSteps := slices.ContainsFunc(c.Record.StepsAfter(number), func(step state.Step) bool { return step.Scope == "" && !step.Hook })
	if hasSteps && c.Current.Handles(protocol.EntryUndo) {
		return nil
	}
	return fmt.Errorf("%s is at %s, and can't be rolled back to %s: the upgrade to %s is one-way, and the package has nothing to undo it with\n%s",
		c.Key.Name, c.Current.Version, c.Target.Version, boundary, restoreAdvice)
}

// crossings has a warning for each change that takes data up across a one-way boundary.
func (ch Chooser) crossings(ctx context.Context, changes []*txn.Change) map[state.Key]string {
	warnings := map[state.Key]string{}
	for _, c := range changes {
		if c.Target == nil {
			continue
		}
		from := DataRelease(c, c.Target.Package)
		if from == nil || pkgformat.CompareVersions(c.Target.Version, from.Version) <= 0 {
			continue
		}
		if boundary, crosses := ch.boundaryBetween(ctx, from.Manifest(), c.Target.Build()); crosses {
			warnings[c.Key] = fmt.Sprintf("this upgrade is one-way: once at %s or later, the data can't be downgraded to %s. Have a backup", boundary, from.Version)
		}
	}
	return warnings
}
