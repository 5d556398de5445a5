package installer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/pkgformat"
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
func (in *Installer) Upgrade(ctx context.Context, place installed.Place, requests []UpgradeRequest, settings instance.Settings) (*plan.Plan, error) {
	if len(requests) > 0 {
		for i := range requests {
			requests[i].keepsVersion = requests[i].Range == "" && len(settings) > 0
		}
		return in.retarget(ctx, place, requests, settings, state.OpUpgrade)
	}
	upgrades, err := in.Upgrades(ctx, place.Namespace)
	if err := cmp.Or(err, LookupErrors(upgrades)); err != nil {
		return nil, err
	}
	var notices []string
	for _, upgrade := range upgrades {
		due, said := in.isDue(ctx, upgrade)
		if due {
			requests = append(requests, UpgradeRequest{Name: upgrade.Name})
		}
		notices = append(notices, said...)
	}
	p, err := in.retarget(ctx, place, requests, settings, state.OpUpgrade)
	if err == nil {
		p.Notices = append(p.Notices, notices...)
	}
	return p, err
}

// isDue reports whether an upgrade that names no instance takes this one. If not, the notices say what it passes over.
func (in *Installer) isDue(ctx context.Context, upgrade Upgrade) (due bool, notices []string) {
	key := upgrade.Summary.Key()
	hasWork := upgrade.Available != "" || upgrade.Summary.Operation == state.OpUpgrade
	switch {
	case upgrade.Held && upgrade.Available != "":
		notices = []string{fmt.Sprintf("%s is held at %s; %s is available", upgrade.Name, upgrade.Version, upgrade.Available)}
	case hasWork && installed.MayManage(ctx, in.store, key):
		return in.isReadable(ctx, key)
	}
	return false, append(notices, upgrade.left...)
}

func (in *Installer) isReadable(ctx context.Context, key state.Key) (readable bool, notices []string) {
	if _, err := in.store.Read(ctx, key); state.Unreadable(err) {
		return false, []string{in.leftOut(key, err)}
	}
	return true, nil
}

func (in *Installer) leftOut(key state.Key, cause error) string {
	return "warning: " + key.Name + " is left out, as " + in.store.Redactor.Text(cause.Error())
}

// Downgrade plans to move instances to the version before theirs, or to the newest in a range.
func (in *Installer) Downgrade(ctx context.Context, place installed.Place, requests []UpgradeRequest, settings instance.Settings) (*plan.Plan, error) {
	return in.retarget(ctx, place, requests, settings, state.OpDowngrade)
}

// Reinstall plans to run the instances' installed programs again, even if nothing has changed.
func (in *Installer) Reinstall(ctx context.Context, place installed.Place, requests []UpgradeRequest, settings instance.Settings) (*plan.Plan, error) {
	return in.retarget(ctx, place, requests, settings, state.OpReinstall)
}

func (in *Installer) retarget(ctx context.Context, place installed.Place, requests []UpgradeRequest, settings instance.Settings, op state.Operation) (*plan.Plan, error) {
	names := make([]string, len(requests))
	for i, request := range requests {
		names[i] = request.Name
	}
	instances, err := installed.LoadEachNamed(ctx, in.store, place, names)
	if err != nil {
		return nil, err
	}
	goals := make([]*choose.Goal, len(requests))
	for i, inst := range instances {
		goals[i], err = in.moveGoal(ctx, inst, requests[i], op)
		if err != nil {
			return nil, err
		}
	}
	return in.resolve(ctx, place, goals, settings)
}

func (in *Installer) moveGoal(ctx context.Context, inst instance.Instance, request UpgradeRequest, op state.Operation) (*choose.Goal, error) {
	if !inst.Present() {
		return nil, installed.NotInstalledError(inst.Key)
	}
	goal := &choose.Goal{Change: txn.NewChange(inst), Text: request.Name, KeepsVersion: request.keepsVersion}
	goal.Op = op
	if request.Range != "" {
		goal.Text += "@" + request.Range
	}
	return goal, in.redact(in.chooser().ListMoves(ctx, goal, request.Range))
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

// Upgrades looks up each instance in a namespace, or in all if it is empty, that came from a repository or a registry.
// With names, it looks up only those. One whose source fails hides no other: see [LookupErrors].
func (in *Installer) Upgrades(ctx context.Context, namespace string, names ...string) ([]Upgrade, error) {
	summaries, err := in.store.Records.List(ctx, namespace)
	if err != nil {
		return nil, err
	}
	summaries = slices.DeleteFunc(summaries, func(s state.Summary) bool {
		notNamed := len(names) > 0 && !slices.Contains(names, s.Name)
		return notNamed || s.Revision == 0 || s.Operation.Removes() || instance.IsLocal(s.Release)
	})
	lookups := map[state.Release]func() (repoindex.Newer, error){}
	for _, s := range summaries {
		lookups[s.Release] = sync.OnceValues(func() (repoindex.Newer, error) { return in.chooser().NewerBuilds(ctx, s.Release) })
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
			in.report.Warn(s.Name, "can't look for upgrades: "+err.Error())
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
