package sync

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// Job is one command's work on a file and its lock.
type Job struct {
	File    *File
	Lock    *Lock
	Catalog *repoindex.Catalog
	// Frozen refuses to add to the lock.
	Frozen bool
	// Upgrade lets go of the pins: of the packages in Only, or of all if that is empty.
	Upgrade bool
	Only    []string
	// Added and Dropped say how the lock has changed.
	Added, Dropped []Pin

	build  func(ctx context.Context, dir string) (*registry.Package, error)
	mu     sync.Mutex
	opened map[repoindex.Spec]func() (*registry.Package, error)
}

// Open reads the files and their lock, and has the catalog use their repositories. Build builds a source folder.
func Open(paths []string, catalog *repoindex.Catalog, build func(ctx context.Context, dir string) (*registry.Package, error)) (*Job, error) {
	file, err := Read(paths)
	if err != nil {
		return nil, err
	}
	for _, r := range file.repositories {
		if err := catalog.Use(r.Repository); err != nil {
			return nil, r.at.Errorf("%w", err)
		}
	}
	lock, err := file.ReadLock()
	return &Job{File: file, Lock: lock, Catalog: catalog, build: build, opened: map[repoindex.Spec]func() (*registry.Package, error){}}, err
}

// open opens what a spec names, once.
func (j *Job) open(ctx context.Context, spec repoindex.Spec) (*registry.Package, error) {
	j.mu.Lock()
	if j.opened[spec] == nil {
		j.opened[spec] = sync.OnceValues(func() (*registry.Package, error) {
			if spec.Kind == repoindex.SpecSource {
				return j.build(ctx, spec.Location)
			}
			return j.Catalog.Find(ctx, spec)
		})
	}
	open := j.opened[spec]
	j.mu.Unlock()
	return open()
}

// overlay names the overriding files, for the lock.
func (f *File) overlay() string {
	var names []string
	for _, path := range f.paths[1:] {
		name := filepath.Base(path)
		base, baseErr := filepath.Abs(filepath.Dir(f.paths[0]))
		if path, err := filepath.Abs(path); err == nil && baseErr == nil {
			if relative, err := filepath.Rel(base, path); err == nil {
				name = filepath.ToSlash(relative)
			}
		}
		names = append(names, name)
	}
	return strings.Join(names, "+")
}

// Configure gives an installer's options what the file says of dependencies.
func (j *Job) Configure(options *installer.Options) {
	options.NoRecommends, options.Provided = j.File.noRecommends, j.File.provided
}

// Relock brings the lock up to date with the file, in memory. It needs no cluster.
func (j *Job) Relock(ctx context.Context) error {
	var known []string
	for _, pin := range j.Lock.Pins {
		known = append(known, pin.Name)
	}
	for i, name := range j.Only {
		// An instance's name stands for its package.
		for _, e := range j.File.entries {
			if at := slices.IndexFunc(j.Lock.Pins, func(p Pin) bool { return p.Request == e.request() }); at >= 0 && e.name == name && !slices.Contains(known, name) {
				j.Only[i] = j.Lock.Pins[at].Name
			}
		}
		if !slices.Contains(known, j.Only[i]) {
			return fmt.Errorf("%s pins no package %s; it has: %s", j.Lock.Path, name, cmp.Or(strings.Join(slices.Compact(known), ", "), "none"))
		}
	}
	_, err := j.relock(ctx, "default", nil)
	return err
}

func (j *Job) relock(ctx context.Context, namespace string, present []state.Summary) (choices, error) {
	command := "`kpkg lock -f " + strings.Join(j.File.paths, " -f ") + "`"
	if j.Frozen && j.Lock.saved == nil {
		return choices{}, fmt.Errorf("there is no %s, and --frozen forbids making it\nRun %s, and commit the lock", j.Lock.Path, command)
	}
	chosen, err := (&chooser{Job: j, ctx: ctx, namespace: namespace, present: present, offered: map[string][]repoindex.Build{}}).choose()
	if err != nil {
		return chosen, err
	}
	j.Added, j.Dropped = j.Lock.update(chosen.pins, j.File.overlay())
	if j.Frozen && len(j.Added) > 0 {
		return chosen, fmt.Errorf("%s is out of date: it has no pin that fits %s, and --frozen forbids changing it\nRun %s, and commit the lock",
			j.Lock.Path, cmp.Or(j.Added[0].Request, "the dependency "+j.Added[0].Name), command)
	}
	if j.Lock.ID == "" {
		j.Lock.ID, err = j.File.identify(namespace, present)
	}
	return chosen, err
}

// identify finds an ID for a file that has no lock: that of the same-named file
// which keeps all that this one lists, or else one made of where it lies.
func (f *File) identify(namespace string, present []state.Summary) (string, error) {
	keepers, namespaced := map[state.Syncer]bool{}, false
	for _, e := range f.entries {
		var keeper state.Syncer
		for _, s := range present {
			if e.name == s.Name && (s.Cluster || cmp.Or(e.namespace, f.namespace, namespace) == s.Namespace) {
				// Many files may list one cluster-scoped package.
				keeper, namespaced = state.Syncer{ID: s.Sync.ID, File: s.Sync.File}, namespaced || !s.Cluster
			}
		}
		keepers[keeper] = true
	}
	for keeper := range keepers {
		if len(keepers) == 1 && namespaced && keeper.File == filepath.Base(f.paths[0]) {
			return keeper.ID, nil
		}
	}
	path, err := filepath.Abs(f.paths[0])
	host, _ := os.Hostname() // the path alone will do
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(host+"\n"+path))), err
}

// Plan plans to bring a cluster to the file, and brings the lock up to date in memory.
// The namespace is for the entries that name none.
func (j *Job) Plan(ctx context.Context, in *installer.Installer, namespace string) (*installer.Plan, error) {
	f := j.File
	if err := f.checkCluster(ctx, in.Cluster); err != nil {
		return nil, err
	}
	var namespaces []string
	for _, e := range f.entries {
		namespaces = append(namespaces, cmp.Or(e.namespace, f.namespace, namespace))
	}
	if namespaces = slices.Compact(slices.Sorted(slices.Values(namespaces))); len(namespaces) == 0 {
		namespaces = []string{cmp.Or(f.namespace, namespace)}
	}
	place := installer.Place{Namespace: namespaces[0], Others: namespaces[1:]}
	present, err := in.Survey(ctx, place)
	if err != nil {
		return nil, err
	}
	chosen, err := j.relock(ctx, namespace, present)
	if err != nil {
		return nil, err
	}
	desired := installer.Desired{
		Syncer:    state.Syncer{ID: j.Lock.ID, File: filepath.Base(f.paths[0]), Namespace: namespace},
		Instances: make([]installer.DesiredInstance, len(f.entries)), Dependencies: chosen.dependencies,
	}
	if f.name != "" {
		desired.Syncer.ID, desired.Syncer.File, desired.Formerly = f.name, "", j.Lock.ID
	}
	err = kube.Each(ctx, f.entries, func(i int, e *entry) (err error) {
		desired.Instances[i], err = j.instance(ctx, in.Cluster, e, chosen.listed[i], namespace)
		return err
	})
	if err != nil {
		return nil, err
	}
	return in.Sync(ctx, place, desired, present)
}

func (j *Job) instance(ctx context.Context, cluster *kube.Cluster, e *entry, build repoindex.Build, namespace string) (installer.DesiredInstance, error) {
	instance := installer.DesiredInstance{Name: e.name, Namespace: cmp.Or(e.namespace, j.File.namespace), Reason: state.ReasonUser, Values: e.values, Patches: e.patches}
	if build.Scope == pkgformat.ScopeCluster {
		instance.Namespace, namespace = e.namespace, e.name
	}
	if e.dependency {
		instance.Reason = state.ReasonDependency
	}
	var err error
	if e.local() {
		instance.Package, err = j.open(ctx, e.spec)
	} else {
		instance.Package, err = j.Catalog.Open(ctx, build)
	}
	if err != nil {
		return instance, e.at.Errorf("%w", err)
	}
	return instance, e.giveSecrets(ctx, cluster, cmp.Or(instance.Namespace, namespace), &instance)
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
