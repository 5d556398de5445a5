package installer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/Masterminds/semver/v3"

	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// UpgradeRequest names an instance, and the versions that it may move to.
type UpgradeRequest struct {
	Name string
	// Range is empty for the default of the command.
	Range string

	keepsVersion bool
}

// Upgrade plans to move instances, or all in the namespace if none is named, to their newest versions.
// One that is named with no range keeps its version if the command gives values or patches.
func (in *Installer) Upgrade(ctx context.Context, place Place, requests []UpgradeRequest, settings Settings) (*Plan, error) {
	if len(requests) > 0 {
		for i := range requests {
			requests[i].keepsVersion = requests[i].Range == "" && len(settings) > 0
		}
		return in.retarget(ctx, place, requests, settings, state.OpUpgrade)
	}
	upgrades, err := in.Upgrades(ctx, place.Namespace)
	if err != nil {
		return nil, err
	}
	var notices []string
	for _, upgrade := range upgrades {
		unfinished := upgrade.Summary.Operation == state.OpUpgrade
		switch {
		case upgrade.Held && upgrade.Available != "":
			notices = append(notices, fmt.Sprintf("%s is held at %s; %s is available", upgrade.Name, upgrade.Version, upgrade.Available))
		case (upgrade.Available != "" || unfinished) && in.mayManage(ctx, upgrade.Summary.Key()):
			if _, err := in.read(ctx, upgrade.Summary.Key()); state.Unreadable(err) {
				notices = append(notices, "warning: "+upgrade.Name+" is left out, as "+in.secrets.text(err.Error()))
			} else {
				requests = append(requests, UpgradeRequest{Name: upgrade.Name})
			}
			continue
		}
		if upgrade.NewerMajor != "" {
			notices = append(notices, newerMajorNotice(upgrade.Name, upgrade.NewerMajor))
		}
	}
	p, err := in.retarget(ctx, place, requests, settings, state.OpUpgrade)
	if err == nil {
		p.Notices = append(p.Notices, notices...)
	}
	return p, err
}

func newerMajorNotice(name, version string) string {
	return fmt.Sprintf("%s has a newer major version, %s. To move to it: kpkg upgrade %s@%s", name, version, name, version)
}

// Downgrade plans to move instances to the version before theirs, or to the newest in a range.
func (in *Installer) Downgrade(ctx context.Context, place Place, requests []UpgradeRequest, settings Settings) (*Plan, error) {
	return in.retarget(ctx, place, requests, settings, state.OpDowngrade)
}

// Reinstall plans to run the instances' installed programs again, even if nothing has changed.
func (in *Installer) Reinstall(ctx context.Context, place Place, requests []UpgradeRequest, settings Settings) (*Plan, error) {
	return in.retarget(ctx, place, requests, settings, state.OpReinstall)
}

func (in *Installer) retarget(ctx context.Context, place Place, requests []UpgradeRequest, settings Settings, op state.Operation) (*Plan, error) {
	wishes := make([]*wish, len(requests))
	for i, request := range requests {
		m, err := in.loadPresent(ctx, place, request.Name)
		if err != nil {
			return nil, err
		}
		m.op, wishes[i] = op, &wish{member: m, text: request.Name, keepsVersion: request.keepsVersion}
		if request.Range != "" {
			wishes[i].text += "@" + request.Range
		}
		if err := in.listMoves(ctx, wishes[i], request.Range); err != nil {
			return nil, in.secrets.error(err)
		}
	}
	return in.resolve(ctx, place, wishes, settings)
}

// listMoves finds the builds that an instance may move to. It stays with its origin.
func (in *Installer) listMoves(ctx context.Context, w *wish, versionRange string) error {
	rel := w.active()
	if rel == nil {
		return notInstalledError(w.key)
	}
	if w.keepsVersion {
		// Other values may be what mends an upgrade that can only go on.
		if w.canOnlyGoOn() {
			rel = w.unfinished
		}
		w.builds = []repoindex.Build{rel.build()}
		return nil
	}
	if versionRange == "" && (w.op == state.OpReinstall || w.op == state.OpUpgrade && local(rel.Release)) {
		w.builds = []repoindex.Build{rel.build()}
		return nil
	}
	if versionRange == "" && w.op == state.OpUpgrade {
		within, beyond, err := in.newerBuilds(ctx, rel.Release)
		if len(beyond) > 0 {
			w.notice = newerMajorNotice(w.key.Name, beyond[0].Version)
		}
		w.builds = append(within, rel.build())
		return err
	}
	wanted := versionRange
	if wanted == "" {
		wanted = "<" + rel.Version
	}
	builds, err := in.buildsAt(ctx, rel.Origin, rel.Package, wanted)
	if versionRange == "" && errors.Is(err, registry.ErrNoVersion) {
		return fmt.Errorf("%s is at %s, and %s has no older version of it", w.key.Name, rel.Version, rel.Origin)
	}
	if err != nil {
		return err
	}
	w.builds = slices.DeleteFunc(slices.Clone(builds), func(b repoindex.Build) bool {
		order := pkgformat.Compare(b.Manifest, rel.manifest())
		return order < 0 && w.op == state.OpUpgrade || order > 0 && w.op == state.OpDowngrade
	})
	switch {
	case len(w.builds) > 0:
		return nil
	case w.op == state.OpUpgrade:
		return fmt.Errorf("%s is at %s, which is newer than %s\nTo go back, use `kpkg downgrade '%s'`", w.key.Name, rel.Version, builds[0].Version, w.text)
	}
	return fmt.Errorf("%s is at %s, which is older than %s\nTo go forward, use `kpkg upgrade '%s'`", w.key.Name, rel.Version, builds[0].Version, w.text)
}

// canOnlyGoOn reports whether a pending change of version has passed its point of no return.
func (m *member) canOnlyGoOn() bool {
	pending := m.record.Pending
	if m.unfinished == nil || pending.Operation == state.OpRollback || pending.Operation.Removes() {
		return false
	}
	return pending.NoReturn != ""
}

// newerBuilds returns what a release's origin has from that release on: within its major version, and beyond.
func (in *Installer) newerBuilds(ctx context.Context, rel state.Release) (within, beyond []repoindex.Build, err error) {
	major, err := repoindex.SameMajor(rel.Version)
	if err != nil {
		return nil, nil, err
	}
	// A registry gives only its newest few in a range, so each part is asked for by itself.
	within, err = in.buildsAt(ctx, rel.Origin, rel.Package, major)
	if err != nil && !errors.Is(err, registry.ErrNoVersion) {
		return nil, nil, err
	}
	own := pkgformat.Manifest{Version: rel.Version, Release: rel.Release}
	within = slices.DeleteFunc(within, func(b repoindex.Build) bool { return pkgformat.Compare(b.Manifest, own) < 0 })
	version, err := semver.NewVersion(rel.Version)
	if err != nil {
		return nil, nil, err
	}
	beyond, err = in.buildsAt(ctx, rel.Origin, rel.Package, fmt.Sprintf(">=%d", version.Major()+1))
	if errors.Is(err, registry.ErrNoVersion) {
		err = nil
	}
	return within, beyond, err
}

// Upgrade says what an instance could move to.
type Upgrade struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Package   string `json:"package"`
	Version   string `json:"version"`
	// Available is the newest release within the major version, and NewerMajor the newest version beyond. Each may be empty.
	Available  string        `json:"available,omitempty"`
	NewerMajor string        `json:"newerMajor,omitempty"`
	Held       bool          `json:"held,omitempty"`
	Summary    state.Summary `json:"-"`
}

// Upgrades looks up each instance in a namespace, or in all if it is empty, that came from a repository or a registry.
func (in *Installer) Upgrades(ctx context.Context, namespace string) ([]Upgrade, error) {
	summaries, err := in.store.List(ctx, namespace)
	if err != nil {
		return nil, err
	}
	summaries = slices.DeleteFunc(summaries, func(s state.Summary) bool { return s.Revision == 0 || s.Operation.Removes() || local(s.Release) })
	upgrades := make([]Upgrade, len(summaries))
	err = parallel.Each(ctx, summaries, func(i int, s state.Summary) error {
		own := manifestOf(s)
		upgrades[i] = Upgrade{Name: s.Name, Namespace: s.Namespace, Package: own.Name, Version: own.FullVersion(), Held: s.Held, Summary: s}
		within, beyond, err := in.newerBuilds(ctx, s.Release)
		if err != nil && s.Cluster && ctx.Err() == nil {
			// Every namespace sees it, and most users have no reason to know its repository.
			in.report(EventWarning, s.Name, "can't look for upgrades: "+err.Error())
		} else if err != nil {
			return fmt.Errorf("%s: %w", s.Name, err)
		}
		if len(within) > 0 && pkgformat.Compare(within[0].Manifest, own) > 0 {
			upgrades[i].Available = within[0].FullVersion()
		}
		if len(beyond) > 0 {
			upgrades[i].NewerMajor = beyond[0].Version
		}
		return nil
	})
	return upgrades, err
}
