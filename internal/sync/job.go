package sync

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/installer/reconcile"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/internal/sync/identity"
	"kpkg.dev/kpkg/internal/sync/lockfile"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// Job is one command's work on a file and its lock.
type Job struct {
	File    *File
	Lock    *lockfile.Lock
	Catalog *repoindex.Catalog
	// Frozen refuses to add to the lock.
	Frozen bool
	// Upgrade lets go of the pins: of the packages in Only, or of all if that is empty.
	Upgrade bool
	Only    []string
	// Added and Dropped say how the lock has changed.
	Added, Dropped []lockfile.Pin
	// PassedOver has a sentence for each later series that an upgrade has left.
	PassedOver []string
	// MovedFrom is the place of a file that has become this one.
	MovedFrom string
	// OverwritePaused lets the file change a paused instance, at the cost of its hand edits.
	OverwritePaused bool
	// Names, if not empty, names the only entries to sync, besides what they need.
	Names []string
	// Settled holds what has become of instances earlier in the same command.
	Settled reconcile.Settled

	build  func(ctx context.Context, dir string) (*registry.Package, error)
	mu     sync.Mutex
	opened map[repoindex.Spec]func() (*registry.Package, error)
}

// Configure gives an installer's options what the file says of dependencies.
func (j *Job) Configure(options *installer.Options) {
	options.NoRecommends, options.Provided = j.File.noRecommends, j.File.provided
}

// Relock brings the lock up to date with the file, in memory. It needs no cluster.
func (j *Job) Relock(ctx context.Context) error {
	if err := j.File.firstFault(); err != nil {
		return err
	}
	var known []string
	for _, pin := range j.Lock.Pins {
		known = append(known, pin.Name)
	}
	for i, name := range j.Only {
		// An instance's name stands for its package.
		for _, e := range j.File.entries {
			if at := slices.IndexFunc(j.Lock.Pins, func(p lockfile.Pin) bool { return p.Request == e.request() }); at >= 0 && e.name == name && !slices.Contains(known, name) {
				j.Only[i] = j.Lock.Pins[at].Name
			}
		}
		if !slices.Contains(known, j.Only[i]) {
			return fmt.Errorf("%s pins no package %s; it has: %s", j.Lock.Path, name, cmp.Or(strings.Join(slices.Compact(known), ", "), "none"))
		}
	}
	if _, err := j.relock(ctx, "default", nil); err != nil {
		return err
	}
	here, err := j.File.site()
	j.Lock.ID = cmp.Or(j.Lock.ID, here.NewID())
	return err
}

func (j *Job) relock(ctx context.Context, namespace string, present []state.Summary) (choices, error) {
	// Nothing can be added to a lock that was fetched.
	frozen, forbids := j.Frozen || j.Lock.Binding(), "--frozen forbids changing it"
	if !j.Frozen {
		forbids = "it can't be changed in its source"
	}
	command := "`kpkg lock -f " + strings.Join(j.File.paths, " -f ") + "`"
	if j.Frozen && !j.Lock.Exists() {
		return choices{}, fmt.Errorf("there is no %s, and --frozen forbids making it\nRun %s, and commit the lock", j.Lock.Path, command)
	}
	chosen, err := (&chooser{Job: j, ctx: ctx, namespace: namespace, present: present}).choose()
	if err != nil {
		return chosen, err
	}
	j.Added, j.Dropped = j.Lock.Update(chosen.pins, j.File.overlay())
	if frozen && chosen.outrunsLock {
		// A later release may name base packages that the pinned one didn't. They come with kpkg as it does, and must not break the lock either.
		j.Added = slices.DeleteFunc(j.Added, func(p lockfile.Pin) bool { return p.Request == "" && p.Source == repoindex.Base })
	}
	if frozen && len(j.Added) > 0 {
		return chosen, fmt.Errorf("%s is out of date: it has no pin that fits %s, and %s\nRun %s, and commit the lock",
			j.Lock.Path, cmp.Or(j.Added[0].Request, "the dependency "+j.Added[0].Name), forbids, command)
	}
	j.PassedOver = chosen.passedOver
	return chosen, nil
}

// Plan plans to bring a cluster to the file, and brings the lock up to date in memory.
// The namespace is for the entries that name none. An entry's fault is no error: the plan leaves it out, and says so.
func (j *Job) Plan(ctx context.Context, in *installer.Installer, api *kube.Cluster, namespace string) (*reconcile.Plan, error) {
	f := j.File
	if err := f.checkCluster(ctx, api); err != nil {
		return nil, err
	}
	place, found, err := f.listInstalled(ctx, in, namespace)
	if err != nil {
		return nil, err
	}
	present := found.Present
	pinsBefore := slices.Clone(j.Lock.Pins)
	part, err := j.choosePart(ctx, namespace, present)
	if err != nil {
		return nil, err
	}
	chosen := part.choices
	owned, err := j.ownership(chosen, namespace, present)
	if err != nil {
		return nil, err
	}
	j.Lock.ID = owned.LockID
	desired := reconcile.Desired{
		Syncer: owned.Syncer, Claims: owned.Claims, Unlisted: owned.Unlisted, OverwritePaused: j.OverwritePaused,
		Instances: part.instances, Dependencies: chosen.dependencies, Only: part.named, Settled: j.Settled, NeverInstalled: found.NeverInstalled,
	}
	err = parallel.Each(ctx, f.entries, func(i int, e *entry) error {
		if chosen.candidates[i] == nil {
			return nil
		}
		wanted, err := j.desired(ctx, api, e, chosen.listed[i], namespace)
		if cluster.Interrupted(ctx, err) {
			return cmp.Or(err, context.Cause(ctx))
		}
		wanted.Manifest, wanted.Err = chosen.listed[i].Manifest, err
		wanted.CheckRunning = func(running pkgformat.Manifest) error {
			return e.checkMove(chosen.listed[i], running, repoindex.Manifests(chosen.candidates[i]))
		}
		desired.Instances[i] = wanted
		return nil
	})
	if err != nil {
		return nil, err
	}
	for i, e := range f.entries {
		desired.Instances[i].Authored = e.local() || e.addsObjects
	}
	p, err := in.Sync(ctx, place, desired, present)
	if err != nil {
		return nil, err
	}
	if len(j.Names)+len(p.LeftOut()) > 0 {
		// The lock doesn't say which entry a dependency is pinned for.
		j.Lock.Pins, j.Dropped = append(pinsBefore, j.Added...), nil
	}
	p.Notices = append(p.Notices, owned.Notices...)
	if found.Unlistable && !owned.Found() && len(j.Names) == 0 {
		p.Notices = append(p.Notices, "None of this file's instances was found, and you may not list namespaces. If it has brought some elsewhere, add -n with one of their namespaces")
	}
	return p, nil
}

// site returns where the base file lies.
func (f *File) site() (identity.Site, error) {
	if checkout := f.Checkout(); checkout != nil {
		return identity.InCheckout(checkout), nil
	}
	return identity.Locate(f.paths[0])
}

// ownership finds which of the instances that are present are the file's.
func (j *Job) ownership(chosen choices, namespace string, present []state.Summary) (identity.Ownership, error) {
	f := j.File
	here, err := f.site()
	if err != nil {
		return identity.Ownership{}, err
	}
	c := identity.Claimant{
		Site: here, Name: f.name, LockID: j.Lock.ID, LockIDOf: lockIDOf, Namespace: cmp.Or(f.namespace, namespace), NamesNamespace: f.namespace != "",
		Overlays: f.overlays(), Pinned: slices.Collect(maps.Keys(chosen.dependencies)), MovedFrom: j.MovedFrom,
	}
	for i, e := range f.entries {
		c.Listed = append(c.Listed, instance.KeyFor(chosen.listed[i].Manifest, cmp.Or(e.namespace, c.Namespace), e.name))
	}
	return c.Resolve(present), nil
}

func (j *Job) desired(ctx context.Context, cluster *kube.Cluster, e *entry, build repoindex.Build, namespace string) (reconcile.DesiredInstance, error) {
	wanted := reconcile.DesiredInstance{
		Name: e.name, Namespace: e.namespace, Overlay: e.overlay, Reason: state.ReasonUser, Values: e.values, Patches: slices.Clone(e.patches),
		Serves: e.serves, Use: e.use, Without: e.without,
	}
	namespace = cmp.Or(j.File.namespace, namespace)
	if build.Scope == pkgformat.ScopeCluster {
		namespace = e.name
	}
	if e.dependency {
		wanted.Reason = state.ReasonDependency
	}
	var err error
	if e.local() {
		wanted.Package, err = j.open(ctx, e.spec)
	} else {
		wanted.Package, err = j.Catalog.Open(ctx, build)
	}
	if err != nil {
		return wanted, e.at.Errorf("%w", err)
	}
	return wanted, e.giveSecrets(ctx, cluster, cmp.Or(wanted.Namespace, namespace), &wanted)
}

// checkCluster refuses a cluster that the file isn't pinned to. A context's name proves nothing.
func (f *File) checkCluster(ctx context.Context, cluster *kube.Cluster) error {
	if len(f.clusters) == 0 || slices.Contains(f.clusters, cluster.Endpoint()) {
		return nil
	}
	if _, err := cluster.Version(ctx); err != nil {
		return err
	}
	switch id := cluster.UID(ctx); {
	case id == "":
		return f.pinnedAt.Errorf("the file is pinned to the cluster %s, and you may not read the namespace kube-system, whose UID tells clusters apart\n"+
			"If %s is that cluster, add %s, which stands for its address and CA, to the list under `cluster`", strings.Join(f.clusters, " or "), cluster.Server(), cluster.Endpoint())
	case !slices.Contains(f.clusters, id):
		return f.pinnedAt.Errorf("the file is pinned to the cluster %s, and %s is another, %s\nChoose the right one with --context or --kubeconfig; nothing was changed",
			strings.Join(f.clusters, " or "), cluster.Server(), id)
	}
	return nil
}
