package installer

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/Masterminds/semver/v3"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	"kpkg.dev/kpkg/state"
)

// Place is the namespace that a command works in.
type Place struct {
	Namespace string
	// Explicit says that the user named it with -n.
	Explicit bool
}

// InstallRequest asks for an instance of a package.
type InstallRequest struct {
	Package *registry.Package
	// Name is the package's if empty.
	Name  string
	Edits []pkgformat.Edit
}

// Install plans to bring instances to the given packages. One that is already there converges.
func (in *Installer) Install(ctx context.Context, place Place, requests []InstallRequest) (*Plan, error) {
	members := make([]*member, len(requests))
	for i, request := range requests {
		key := state.Key{Namespace: place.Namespace, Name: cmp.Or(request.Name, request.Package.Name)}
		if err := pkgformat.ValidateName(key.Name); err != nil {
			return nil, fmt.Errorf("--name: %w", err)
		}
		if request.Package.Scope == pkgformat.ScopeCluster {
			key.Namespace = state.SystemNamespace
		} else if key.ClusterScoped() {
			return nil, fmt.Errorf("namespace %s is kept for cluster-scoped packages; choose another with -n", key.Namespace)
		}
		if slices.ContainsFunc(members[:i], func(m *member) bool { return m.key == key }) {
			return nil, fmt.Errorf("%s is named twice", key.Name)
		}
		m, err := in.load(ctx, key)
		if err != nil {
			return nil, err
		}
		if key.ClusterScoped() {
			if err := in.placeClusterScoped(ctx, m, place, request.Package.Name); err != nil {
				return nil, err
			}
		}
		m.reason, m.awaited = state.ReasonUser, true
		if err := in.aim(ctx, m, request.Package, request.Edits); err != nil {
			return nil, in.secrets.error(err)
		}
		members[i] = m
	}
	return in.plan(ctx, members)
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

// aim makes a package, with edits over the instance's stored values, the member's target.
func (in *Installer) aim(ctx context.Context, m *member, pkg *registry.Package, edits []pkgformat.Edit) error {
	var stored json.RawMessage
	if active := m.active(); active != nil {
		if active.Package != pkg.Name {
			return fmt.Errorf("%s is an instance of %s, not of %s\nChoose another --name, or remove it first", m.key.Name, active.Package, pkg.Name)
		}
		// An install that never finished has left no values, unless the user now amends it.
		if m.current != nil || !m.awaited {
			stored = active.input.Values
		}
	}
	if (pkg.Scope == pkgformat.ScopeCluster) != m.key.ClusterScoped() {
		return fmt.Errorf("%s %s has the scope %q, and the installed %s doesn't\nRemove it, then install the new version", pkg.Name, pkg.Version, pkg.Scope, m.key.Name)
	}
	var err error
	if m.target, err = in.newRelease(pkg, stored, edits); err != nil {
		return err
	}
	switch {
	case m.current == nil:
		m.op = state.OpInstall
	case pkgformat.Compare(pkg.Manifest, m.current.input.Metadata.Manifest) < 0:
		m.op = state.OpDowngrade
	default:
		m.op = state.OpUpgrade
	}
	return cmp.Or(m.checkPending(), in.checkFit(ctx, m, pkg))
}

func (in *Installer) checkFit(ctx context.Context, m *member, pkg *registry.Package) error {
	if m.op == state.OpUpgrade && pkg.Version != m.current.Version && !satisfies(m.current.Version, pkg.UpgradeFrom) {
		return fmt.Errorf("%s %s can only be upgraded to from %s, and %s is at %s\nUpgrade to such a version first: kpkg upgrade '%s@%s'",
			pkg.Name, pkg.Version, pkg.UpgradeFrom, m.key.Name, m.current.Version, m.key.Name, pkg.UpgradeFrom)
	}
	if pkg.Kubernetes == "" {
		return nil
	}
	version, err := in.Cluster.Version(ctx)
	if err == nil && !satisfies(version.String(), pkg.Kubernetes) {
		err = fmt.Errorf("%s %s needs Kubernetes %s, and the cluster runs %s\nChoose another version of it, or upgrade the cluster", pkg.Name, pkg.Version, pkg.Kubernetes, version)
	}
	return err
}

func satisfies(version, versionRange string) bool {
	if versionRange == "" {
		return true
	}
	parsed, versionErr := semver.NewVersion(version)
	constraint, rangeErr := semver.NewConstraint(versionRange)
	if versionErr != nil || rangeErr != nil {
		return false
	}
	constraint.IncludePrerelease = true
	return constraint.Check(parsed)
}

// UpgradeRequest names an instance, and the versions that it may move to.
type UpgradeRequest struct {
	Name string
	// Range is empty for the default of the command.
	Range string
	Edits []pkgformat.Edit
}

// Upgrade plans to move instances, or all in the namespace if none is named, to their newest versions.
func (in *Installer) Upgrade(ctx context.Context, place Place, requests []UpgradeRequest) (*Plan, error) {
	if len(requests) == 0 {
		summaries, err := in.store.List(ctx, place.Namespace)
		if err != nil {
			return nil, err
		}
		for _, summary := range summaries {
			if summary.Revision != 0 && !summary.Operation.Removes() && in.mayManage(ctx, summary.Key()) {
				requests = append(requests, UpgradeRequest{Name: summary.Name})
			}
		}
	}
	return in.retarget(ctx, place, requests, state.OpUpgrade)
}

// Downgrade plans to move instances to the version before theirs, or to the newest in a range.
func (in *Installer) Downgrade(ctx context.Context, place Place, requests []UpgradeRequest) (*Plan, error) {
	return in.retarget(ctx, place, requests, state.OpDowngrade)
}

// Reinstall plans to run the instances' installed programs again, even if nothing has changed.
func (in *Installer) Reinstall(ctx context.Context, place Place, requests []UpgradeRequest) (*Plan, error) {
	return in.retarget(ctx, place, requests, state.OpReinstall)
}

func (in *Installer) retarget(ctx context.Context, place Place, requests []UpgradeRequest, op state.Operation) (*Plan, error) {
	var members []*member
	for _, request := range requests {
		m, err := in.loadPresent(ctx, place, request.Name)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(members, func(other *member) bool { return other.key == m.key }) {
			continue
		}
		pkg, err := in.choose(ctx, m, request.Range, op)
		if err == nil {
			err = in.aim(ctx, m, pkg, request.Edits)
		}
		if err != nil {
			return nil, in.secrets.error(err)
		}
		if op == state.OpReinstall && m.current != nil {
			m.op = op
		}
		members = append(members, m)
	}
	return in.plan(ctx, members)
}

// choose finds the package that an instance moves to. It stays with its origin.
func (in *Installer) choose(ctx context.Context, m *member, versionRange string, op state.Operation) (*registry.Package, error) {
	rel := m.active()
	if rel == nil {
		return nil, notInstalledError(m.key)
	}
	if versionRange == "" && op != state.OpDowngrade && (op == state.OpReinstall || local(rel)) {
		return in.findPackage(ctx, rel)
	}
	wanted := versionRange
	if version, err := semver.NewVersion(rel.Version); err == nil && wanted == "" {
		wanted = fmt.Sprintf(">=%s, <%d.0.0", version, version.Major()+1)
		if op == state.OpDowngrade {
			wanted = "<" + version.String()
		}
	}
	pkg, err := in.Catalog.FindAt(ctx, rel.Origin, rel.Package, wanted)
	if err != nil {
		return nil, err
	}
	switch order := pkgformat.Compare(pkg.Manifest, rel.input.Metadata.Manifest); {
	case order < 0 && op == state.OpUpgrade && versionRange == "":
		return in.findPackage(ctx, rel)
	case order < 0 && op == state.OpUpgrade:
		return nil, fmt.Errorf("%s is at %s, which is newer than %s\nTo go back, use `kpkg downgrade '%s@%s'`", m.key.Name, rel.Version, pkg.Version, m.key.Name, versionRange)
	case order > 0 && op == state.OpDowngrade:
		return nil, fmt.Errorf("%s is at %s, which is older than %s\nTo go forward, use `kpkg upgrade '%s@%s'`", m.key.Name, rel.Version, pkg.Version, m.key.Name, versionRange)
	}
	return pkg, nil
}
