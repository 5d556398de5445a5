package choose

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// ListMoves finds the builds that an instance may move to. It stays with its origin.
func (ch Chooser) ListMoves(ctx context.Context, goal *Goal, versionRange string) error {
	rel := goal.Active()
	if rel == nil {
		return installed.NotInstalledError(goal.Key)
	}
	if goal.KeepsVersion {
		// Other values may be what mends an upgrade that can only go on.
		if canOnlyGoOn(goal.Change) {
			rel = goal.Unfinished
		}
		goal.Builds = []repoindex.Build{rel.Build()}
		return nil
	}
	nothingNewer := goal.Op == state.OpUpgrade && instance.IsLocal(rel.Release)
	staysPut := goal.Op == state.OpReinstall || nothingNewer
	if versionRange == "" && staysPut {
		if nothingNewer {
			goal.Notice = fmt.Sprintf("%s is from %s, which upgrade doesn't read again. To take what is there now: kpkg install %[2]s --name %[1]s", goal.Key.Name, rel.Origin)
		}
		goal.Builds = []repoindex.Build{rel.Build()}
		return nil
	}
	if versionRange == "" && goal.Op == state.OpUpgrade {
		newer, err := ch.NewerBuilds(ctx, rel.Release)
		goal.Notice = strings.Join(newer.Notices(goal.Key.Name), "\n")
		goal.Builds = append(newer.Within, rel.Build())
		return err
	}
	goal.MayCross, goal.MayHop = true, true
	wanted := versionRange
	if wanted == "" {
		wanted = "<" + rel.Version
	}
	builds, err := ch.buildsAt(ctx, rel.Origin, rel.Package, wanted)
	if versionRange == "" && errors.Is(err, registry.ErrNoVersion) {
		return fmt.Errorf("%s is at %s, and %s has no older version of it", goal.Key.Name, rel.Version, rel.Origin)
	}
	if err != nil {
		return err
	}
	goal.Builds = slices.DeleteFunc(slices.Clone(builds), func(b repoindex.Build) bool {
		order := pkgformat.Compare(b.Manifest, rel.Manifest())
		if order < 0 {
			return goal.Op == state.OpUpgrade
		}
		return order > 0 && goal.Op == state.OpDowngrade
	})
	switch {
	case len(goal.Builds) > 0:
		return nil
	case goal.Op == state.OpUpgrade:
		return fmt.Errorf("%s is at %s, which is newer than %s\nTo go back, use `kpkg downgrade '%s'`", goal.Key.Name, rel.Version, builds[0].Version, goal.Text)
	}
	return fmt.Errorf("%s is at %s, which is older than %s\nTo go forward, use `kpkg upgrade '%s'`", goal.Key.Name, rel.Version, builds[0].Version, goal.Text)
}

// canOnlyGoOn reports whether a pending change of version has passed its point of no return.
func canOnlyGoOn(c *txn.Change) bool {
	pending := c.Record.Pending
	if c.Unfinished == nil || pending.Operation == state.OpRollback || pending.Operation.Removes() {
		return false
	}
	return pending.NoReturn != ""
}

// NewerBuilds looks up what an instance could move to.
func (ch Chooser) NewerBuilds(ctx context.Context, rel state.Release) (repoindex.Newer, error) {
	return repoindex.ListNewer(pkgformat.Manifest{Version: rel.Version, Release: rel.Release}, func(versionRange string) ([]repoindex.Build, error) {
		return ch.buildsAt(ctx, rel.Origin, rel.Package, versionRange)
	})
}
