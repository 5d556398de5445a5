// Package choose turns a command's goals, and what is installed, into an ordered list of changes.
package choose

import (
	"context"
	"slices"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/program"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// Catalog is the repositories and registries that packages come from.
type Catalog interface {
	Named(ctx context.Context, spec repoindex.Spec, prereleases bool) ([]repoindex.Build, error)
	Builds(ctx context.Context, name string) ([]repoindex.Build, error)
	BuildsAt(ctx context.Context, origin registry.Origin, name, versionRange string) ([]repoindex.Build, error)
	Providers(ctx context.Context, capability string) ([]string, error)
	Find(ctx context.Context, spec repoindex.Spec) (*registry.Package, error)
	Open(ctx context.Context, build repoindex.Build) (*registry.Package, error)
}

// Options are the user's choices that decide what is chosen.
type Options struct {
	// Prereleases lets the resolver choose them, and NoRecommends leaves recommendations out.
	Prereleases, NoRecommends bool
	// Provided maps what is there without kpkg to its version, which may be empty.
	Provided map[string]string
	// Adopt lets a package have the data that another has left under its instance's name.
	Adopt bool
	// NoHooks lets a purge go on though a provider that keeps some of the data is not installed.
	NoHooks bool
	// DiffOnly chooses as for a user who may do everything.
	DiffOnly bool
}

// Chooser serves one command.
type Chooser struct {
	Store    *instance.Store
	Access   cluster.Authorizer
	Catalog  Catalog
	Programs program.Loader
	Options  Options

	// looksAhead says that the changes are those at the end of a route, so that what is pending now doesn't count.
	looksAhead bool
}

// Goal is what a command wants of one instance: a change whose operation is already settled, or else one of several builds.
type Goal struct {
	*txn.Change
	// Text is how the user named it.
	Text string
	// Builds lists the candidates, best first. Opened is the package of one, if it is at hand.
	Builds    []repoindex.Build
	Opened    *registry.Package
	Overrides instance.Overrides
	// Input, if set, is what the overrides lie over, in place of what the instance has stored.
	Input *state.Input
	// KeepsVersion says that the command is to change anything but the version.
	KeepsVersion bool
	// Named says that the user has named the package, on the command line or in a file, and not only the instance.
	Named bool
	// MayCross says that the user has chosen the version, so that it may be past a one-way boundary.
	MayCross bool
	// MayHop lets the instance pass through other releases on its way.
	MayHop bool
	// ReplacesData says that the target comes with files of its own, so that it doesn't matter what the present ones last ran under.
	ReplacesData bool
	// Without names the recommendations and suggestions that stay unmet, whatever is installed.
	Without []string
	// Notice is shown with the plan.
	Notice string

	// widen, if set, gives more candidates, which are costly to list.
	widen func() ([]repoindex.Build, error)
	// returnNotice tells of the data and settings that a removed instance takes back, or an adopted one over.
	returnNotice string

	// waypoints are the releases that could be stops, best first.
	waypoints []repoindex.Build
	// reachable holds the tags of the candidates that only a route leads to, and routed those for which this command would take it.
	reachable, routed map[string]bool
	// start is the input that the target was made from, and unpatched names the files whose patches the command drops.
	start     state.Input
	unpatched []string
	// stop, if set, is the whole input for a build that the instance only passes through.
	stop *state.Input
}

// widenOnce adds the candidates that are costly to list. If that fails, those at hand must do.
func (goal *Goal) widenOnce() {
	if goal.widen == nil {
		return
	}
	if builds, err := goal.widen(); err == nil {
		goal.Builds = builds
	}
	goal.widen = nil
}

// newGoal returns a goal that asks nothing of an instance yet.
func newGoal(inst instance.Instance) *Goal { return &Goal{Change: txn.NewChange(inst)} }

// Removal returns the goal of removing an instance.
func Removal(inst instance.Instance, purge bool) *Goal {
	goal := newGoal(inst)
	goal.Op = state.OpRemove
	if purge {
		goal.Op = state.OpPurge
	} else if !inst.Present() {
		goal.Notice = inst.Key.Name + " is already removed"
	}
	return goal
}

// Installs reports whether the goal leads to a new revision.
func (goal *Goal) Installs() bool { return goal.Target != nil || len(goal.Builds) > 0 }

// Clone returns a copy that can be resolved without changing the original.
func (goal *Goal) Clone() *Goal {
	clone := *goal
	clone.Change, clone.Builds = new(*goal.Change), slices.Clone(goal.Builds)
	return &clone
}

// leaves reports whether the instance is gone once the goal is met.
func (goal *Goal) leaves() bool {
	abandonsInstall := goal.Op == state.OpAbandon && goal.Current == nil
	return goal.Op.Removes() || abandonsInstall
}
