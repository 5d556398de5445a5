package installer

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// Place is the namespace that a command works in.
type Place struct {
	Namespace string
	// Explicit says that the user named it with -n.
	Explicit bool
	// Others lists more namespaces that the command works in.
	Others []string
}

// InstallRequest asks for an instance of a package.
type InstallRequest struct {
	Spec repoindex.Spec
	// Package is set, unless Spec is a name in a repository.
	Package *registry.Package
	// Name is the package's if empty.
	Name string
}

// Install plans to bring instances to the given packages, with all that they
// depend on. One that is already there converges.
func (in *Installer) Install(ctx context.Context, place Place, requests []InstallRequest, settings Settings) (*Plan, error) {
	wishes := make([]*wish, len(requests))
	err := parallel.Each(ctx, requests, func(i int, request InstallRequest) (err error) {
		wishes[i], err = in.installation(ctx, place, request)
		return err
	})
	if err != nil {
		return nil, in.secrets.error(err)
	}
	return in.resolve(ctx, place, wishes, settings)
}

func (in *Installer) installation(ctx context.Context, place Place, request InstallRequest) (*wish, error) {
	w := &wish{text: request.Spec.String(), opened: request.Package}
	var err error
	if w.opened != nil {
		in.preload(ctx, w.opened)
		w.builds = []repoindex.Build{repoindex.BuildOf(w.opened)}
	} else if w.builds, err = in.Catalog.Named(ctx, repoindex.Spec{Kind: repoindex.SpecName, Location: request.Spec.Location}, true); err != nil {
		return nil, err
	}
	// The range may yet fit the repository that the instance came from.
	var outOfRange error
	if w.opened == nil {
		var inRange []repoindex.Build
		if inRange, outOfRange = in.Catalog.Named(ctx, request.Spec, in.Prereleases); outOfRange == nil {
			w.builds = inRange
		}
	}
	best := w.builds[0]
	key := KeyFor(best.Manifest, place.Namespace, cmp.Or(request.Name, best.Name))
	if key.ClusterScoped() && best.Scope != pkgformat.ScopeCluster {
		return nil, fmt.Errorf("namespace %s is kept for cluster-scoped packages; choose another with -n", key.Namespace)
	}
	if w.member, err = in.load(ctx, key); err != nil {
		return nil, err
	}
	if w.reason == state.ReasonDependency {
		w.syncer = state.Syncer{} // the file that brought it must not remove what the user has asked for
	}
	w.reason, w.awaited = state.ReasonUser, true
	if key.ClusterScoped() {
		if err := in.placeClusterScoped(ctx, w.member, place, best.Name); err != nil {
			return nil, err
		}
	}
	active := w.active()
	if active != nil && active.Package != best.Name {
		return nil, fmt.Errorf("%s is an instance of %s, not of %s\nChoose another --name, or remove it first", key.Name, active.Package, best.Name)
	}
	if request.Spec.Kind == repoindex.SpecOCI && pkgformat.ValidateRange(cmp.Or(request.Spec.Range, "*")) == nil {
		w.widen = func() ([]repoindex.Build, error) { return in.buildsAt(ctx, best.Origin, best.Name, request.Spec.Range) }
	}
	if w.opened == nil && active != nil && active.Origin.Repository != "" && active.Origin != best.Origin {
		w.builds, outOfRange = in.buildsAt(ctx, active.Origin, active.Package, request.Spec.Range)
	}
	if outOfRange != nil {
		return nil, outOfRange
	}
	if w.opened == nil && active != nil {
		w.preferInstalled(request.Spec.Range)
	}
	if active == nil && w.returns(best.Name) {
		w.builds = preferMajor(w.builds, w.lastRun.Version)
	}
	return w, nil
}

// KeyFor returns the key of a package's instance that is to be in a namespace.
func KeyFor(manifest pkgformat.Manifest, namespace, name string) state.Key {
	if manifest.Scope == pkgformat.ScopeCluster {
		namespace = state.SystemNamespace
	}
	return state.Key{Namespace: namespace, Name: name}
}

func (in *Installer) buildsAt(ctx context.Context, origin registry.Origin, name, versionRange string) ([]repoindex.Build, error) {
	builds, err := in.Catalog.BuildsAt(ctx, origin, name, versionRange)
	if err != nil {
		return nil, err
	}
	return repoindex.Select(name, builds, versionRange, in.Prereleases)
}

// preferInstalled keeps an instance with its version if the range allows.
func (w *wish) preferInstalled(versionRange string) {
	for _, rel := range []*release{w.active(), w.unfinished} {
		i := slices.IndexFunc(w.builds, func(b repoindex.Build) bool { return rel != nil && pkgformat.Compare(b.Manifest, rel.manifest()) == 0 })
		if i >= 0 {
			w.builds = slices.Concat(w.builds[i:i+1], w.builds[:i], w.builds[i+1:])
		} else if rel != nil && versionRange == "" && rel.Origin.Repository != "" {
			w.builds = slices.Insert(w.builds, 0, rel.build())
		}
	}
}

func (rel *release) manifest() pkgformat.Manifest { return rel.input.Metadata.Manifest }

func (rel *release) build() repoindex.Build {
	return repoindex.Build{Manifest: rel.manifest(), Digest: rel.Digest, Origin: rel.Origin}
}

// placeClusterScoped settles where a cluster-scoped instance's objects go. By
// default that is a namespace of its own: whoever can run pods beside it could borrow its rights.
func (in *Installer) placeClusterScoped(ctx context.Context, m *member, place Place, pkg string) error {
	others, err := in.store.List(ctx, state.SystemNamespace)
	if err != nil {
		return err
	}
	for _, other := range others {
		if other.Release.Package == pkg && other.Name != m.key.Name && other.Status != state.StatusRemoved {
			return fmt.Errorf("%s is cluster-scoped, and the cluster already has it, as %s\nChange that one with `kpkg upgrade %s`", pkg, other.Name, other.Name)
		}
	}
	switch {
	case m.present() && place.Explicit && place.Namespace != m.namespace:
		return fmt.Errorf("%s is cluster-scoped, and already installed in namespace %s\nLeave out -n, or remove it first", m.key.Name, m.namespace)
	case place.Explicit:
		m.namespace = place.Namespace
	case !m.record.Stored():
		m.namespace = m.key.Name
	}
	return nil
}

// aim makes a build, with overrides over what the instance has stored, the wish's target.
func (in *Installer) aim(ctx context.Context, w *wish, build repoindex.Build, overrides Overrides) error {
	pkg, err := in.open(ctx, w, build)
	if err != nil {
		return err
	}
	if (pkg.Scope == pkgformat.ScopeCluster) != w.key.ClusterScoped() {
		return fmt.Errorf("%s %s has the scope %q, and the installed %s doesn't\nRemove it, then install the new version", pkg.Name, pkg.Version, pkg.Scope, w.key.Name)
	}
	in.preload(ctx, pkg)
	if w.keepsVersion && pkg.Version != build.Version {
		return fmt.Errorf("%s %s is no longer at %s, and other values alone don't change the version\nTo move to %s, run `kpkg upgrade %s@%[4]s`; or give the package with --from PATH",
			pkg.Name, build.Version, build.Origin, pkg.Version, w.key.Name)
	}
	if err := w.checkDataIsOwn(pkg.Name, in.Adopt); err != nil {
		return err
	}
	var stored state.Input
	// An install that never finished has left no values, unless the user now amends it.
	// One that was all but done keeps them too, as they may have come back with data that is no longer listed as kept.
	allButDone := w.record.Pending != nil && w.record.Pending.Operation == state.OpInstall && (w.record.Pending.Pruning || w.record.Pending.Prepared)
	if active := w.active(); active != nil && (w.current != nil || !w.awaited || allButDone) {
		stored = active.input
	} else if w.returns(pkg.Name) {
		stored = w.lastRun.input
		w.returnNotice = w.describeReturn(overrides.Whole)
	}
	if w.target, err = in.newRelease(pkg, stored, overrides); err != nil {
		return err
	}
	switch {
	case w.current == nil:
		w.op = state.OpInstall
	case w.op == state.OpReinstall:
	case pkgformat.Compare(pkg.Manifest, w.current.manifest()) < 0:
		w.op = state.OpDowngrade
	default:
		w.op = state.OpUpgrade
	}
	return w.checkPending()
}

// open gets a build's package. The installed one may be in the cache alone by now.
func (in *Installer) open(ctx context.Context, w *wish, build repoindex.Build) (*registry.Package, error) {
	if w.opened != nil && w.opened.Digest == build.Digest {
		return w.opened, nil
	}
	for _, rel := range []*release{w.current, w.unfinished} {
		if rel != nil && rel.Digest == build.Digest && rel.Origin == build.Origin {
			return in.findPackage(ctx, rel)
		}
	}
	return in.Catalog.Open(ctx, build)
}

// obeyHold narrows a held instance's candidates to its own version.
func (w *wish) obeyHold() error {
	if !w.record.Held || w.current == nil {
		return nil
	}
	differs := func(manifest pkgformat.Manifest) bool { return pkgformat.Compare(manifest, w.current.manifest()) != 0 }
	w.builds, w.widen = slices.DeleteFunc(w.builds, func(b repoindex.Build) bool { return differs(b.Manifest) }), nil
	if w.target == nil && len(w.builds) == 0 || w.target != nil && differs(w.target.manifest()) {
		return fmt.Errorf("%s is held at %s\nTo let it change, run `kpkg unhold %s`", w.key.Name, w.current.Version, w.key.Name)
	}
	return nil
}
