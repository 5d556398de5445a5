package sync

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/internal/sync/lockfile"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// ownPin returns the release that an entry's `pin` names. It counts only while the range starts at that version:
// once someone has rewritten the range, it must not take the lock back to a release that it has long left.
func (e *entry) ownPin() (release pkgformat.Manifest, counts bool) {
	start, _, _ := strings.Cut(strings.TrimLeft(e.versions, "^~>= "), " ")
	if start == "" || e.local() {
		return release, false
	}
	release = pkgformat.Manifest{Name: pkgformat.NameFrom(path.Base(e.spec.Location)), Version: start}
	release.Release, _ = strconv.Atoi(strings.TrimPrefix(e.pin, start+"-")) // a chart has no release number
	return release, release.FullVersion() == e.pin
}

// withOwnPin returns the lock's pins for an entry, less those from before the entry's own, and with that one first.
func (e *entry) withOwnPin(pins []lockfile.Pin) []lockfile.Pin {
	own, counts := e.ownPin()
	if !counts {
		return pins
	}
	pins = slices.DeleteFunc(pins, func(p lockfile.Pin) bool { return pkgformat.Compare(p.Manifest(), own) < 0 })
	return firstThose(pins, func(p lockfile.Pin) bool { return pkgformat.Compare(p.Manifest(), own) == 0 })
}

// firstCandidates returns the one build that an entry with a pin of its own starts at, unless a later one in its range runs.
func (c *chooser) firstCandidates(e *entry, start pkgformat.Manifest, running []state.Release) ([]repoindex.Build, error) {
	for _, release := range running {
		runs := pkgformat.Manifest{Name: release.Package, Version: release.Version, Release: release.Release}
		_, outOfRange := repoindex.Select(e.source, []repoindex.Build{{Manifest: runs}}, e.versions, false)
		if outOfRange == nil && pkgformat.Compare(runs, start) > 0 {
			start = runs
		}
	}
	spec := e.spec
	spec.Range = "=" + start.Version
	builds, err := c.buildsOf(spec, true)
	if err != nil {
		return nil, e.pinGone(start, err)
	}
	pin := lockfile.Pin{Name: builds[0].Name, Version: start.Version, Release: start.Release, Source: builds[0].Origin.Repository}
	i := slices.IndexFunc(builds, pin.IsVersionOf)
	if i < 0 {
		i = slices.IndexFunc(builds, pin.IsEarlierReleaseOf)
	}
	if i < 0 {
		return nil, e.pinGone(start, registry.NoVersionError(e.source+"@"+start.FullVersion(), repoindex.Manifests(builds)))
	}
	return builds[i : i+1], nil
}

func (e *entry) pinGone(start pkgformat.Manifest, cause error) error {
	if !errors.Is(cause, registry.ErrNoVersion) {
		return cause
	}
	return fmt.Errorf("%s is pinned to %s: %w\nTo take the newest in its range, run `kpkg lock --upgrade`", e.name, start.FullVersion(), cause)
}

// buildsOf lists what a name or an oci:// address has in its range, newest first.
func (c *chooser) buildsOf(spec repoindex.Spec, prereleases bool) ([]repoindex.Build, error) {
	if spec.Indexed() {
		return c.Catalog.Named(c.ctx, spec, prereleases)
	}
	builds, err := c.Catalog.BuildsAt(c.ctx, registry.Origin{Reference: spec.Location}, path.Base(spec.Location), spec.Range)
	if err != nil {
		return nil, err
	}
	return repoindex.Select(spec.Location, builds, spec.Range, prereleases)
}
