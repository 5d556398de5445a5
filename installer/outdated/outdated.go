// Package outdated finds the instances that have newer versions, and selects those that an upgrade of many takes.
package outdated

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/event"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/pkgformat"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// Finder serves one command.
type Finder struct {
	Store   *instance.Store
	Chooser choose.Chooser
	Report  event.Reporter
}

// Upgrade says what an instance could move to.
type Upgrade struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Package   string `json:"package"`
	Version   string `json:"version"`
	// Available is the newest release that a bare upgrade would take. OneWay is the newest version of the same major
	// one that is past a one-way boundary, and NewerMajor the newest of any later. Each may be empty.
	Available  string        `json:"available,omitempty"`
	OneWay     string        `json:"oneWay,omitempty"`
	NewerMajor string        `json:"newerMajor,omitempty"`
	Held       bool          `json:"held,omitempty"`
	Summary    state.Summary `json:"-"`

	// lookupErr says why its source couldn't be asked. See [LookupErrors].
	lookupErr error
	// left tells the user of OneWay and NewerMajor.
	left []string
}

// LookupErrors returns an error that names each instance whose source couldn't be asked, or nil.
func LookupErrors(upgrades []Upgrade) error {
	var failures []error
	for _, upgrade := range upgrades {
		if upgrade.lookupErr != nil {
			failures = append(failures, fmt.Errorf("%s: %w", upgrade.Summary.Key(), upgrade.lookupErr))
		}
	}
	return errors.Join(failures...)
}

// List looks up each instance in a namespace, or in all if it is empty, that came from a repository or a registry.
// With names, it looks up only those. One whose source fails hides no other: see [LookupErrors].
func (f Finder) List(ctx context.Context, namespace string, names ...string) ([]Upgrade, error) {
	summaries, err := f.Store.Records.List(ctx, namespace)
	if err != nil {
		return nil, err
	}
	summaries = slices.DeleteFunc(summaries, func(s state.Summary) bool {
		notNamed := len(names) > 0 && !slices.Contains(names, s.Name)
		return notNamed || s.Revision == 0 || s.Operation.Removes() || instance.IsLocal(s.Release)
	})
	lookups := map[state.Release]func() (repoindex.Newer, error){}
	for _, s := range summaries {
		lookups[s.Release] = sync.OnceValues(func() (repoindex.Newer, error) { return f.Chooser.NewerBuilds(ctx, s.Release) })
	}
	upgrades := make([]Upgrade, len(summaries))
	err = parallel.Each(ctx, summaries, func(i int, s state.Summary) error {
		own := installed.ManifestOf(s)
		upgrades[i] = Upgrade{Name: s.Name, Namespace: s.Namespace, Package: own.Name, Version: own.FullVersion(), Held: s.Held, Summary: s}
		newer, err := lookups[s.Release]()
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil && s.Cluster:
			// Every namespace sees it, and most users have no reason to know its repository.
			f.Report.Warn(s.Name, "can't look for upgrades: "+err.Error())
		case err != nil:
			upgrades[i].lookupErr = err
		}
		if len(newer.Within) > 0 && pkgformat.Compare(newer.Within[0].Manifest, own) > 0 {
			upgrades[i].Available = newer.Within[0].FullVersion()
		}
		if len(newer.OneWay) > 0 {
			upgrades[i].OneWay = newer.OneWay[0].Version
		}
		if len(newer.Majors) > 0 {
			upgrades[i].NewerMajor = newer.Majors[0].Version
		}
		upgrades[i].left = newer.Notices(s.Name)
		return nil
	})
	return upgrades, err
}
