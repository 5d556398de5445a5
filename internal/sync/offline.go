package sync

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/render"
	"kpkg.dev/kpkg/installer/resolver"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/internal/sync/fault"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/sops"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// Instance is what a file wants of one instance, as far as that is known with no cluster.
type Instance struct {
	*render.Member
	// At is its entry or, for a dependency that isn't listed, that of an instance which requires it.
	At fault.Position
	// Unread has a fault for each secret that couldn't be read.
	Unread []fault.Fault
}

// Offline returns the entries and the dependencies that they require, at the lock's versions, each after its providers.
// It leaves out the entries that have faults, and returns those. The namespace is for the entries that name none.
func (j *Job) Offline(ctx context.Context, namespace string) ([]*Instance, []fault.Fault) {
	f := j.File
	faults := slices.Clone(f.log.Faults)
	f.entries = slices.DeleteFunc(f.entries, func(e *entry) bool {
		return slices.ContainsFunc(faults, func(bad fault.Fault) bool { return bad.Name == e.name })
	})
	c := &chooser{Job: j, ctx: ctx, namespace: namespace}
	alone := choices{listed: make([]repoindex.Build, len(f.entries))}
	errs := make([]error, len(f.entries))
	_ = parallel.Each(ctx, f.entries, func(i int, e *entry) error { // no fault stops another entry
		builds, err := c.entryCandidates(e)
		if errs[i] = err; err == nil {
			alone.listed[i] = builds[0]
		}
		return nil
	})
	for i := len(errs) - 1; i >= 0; i-- {
		if errs[i] != nil {
			faults = append(faults, f.log.Place(f.entries[i].position(), errs[i]))
			f.entries, alone.listed = slices.Delete(f.entries, i, i+1), slices.Delete(alone.listed, i, i+1)
		}
	}
	chosen, err := j.relock(ctx, namespace, nil)
	if err != nil {
		// Each entry can still be checked, at the version that it would have by itself.
		faults, chosen = append(faults, f.log.Place(fault.Position{File: f.paths[0], Line: 1}, err)), alone
	}
	w := &offlineWalk{chooser: c, chosen: chosen, visited: map[resolver.Ref]*Instance{}, faults: faults}
	for i, e := range f.entries {
		w.visit(c.refOf(e, chosen.listed[i]), e, chosen.listed[i])
	}
	return w.instances, w.faults
}

// Fault places an instance's error in the files.
func (j *Job) Fault(inst *Instance, err error) fault.Fault {
	return j.File.log.PlaceValue(inst.At, inst.Namespace, inst.Package.Manifest, err)
}

// Compare orders positions in the files.
func (j *Job) Compare(a, b fault.Position) int { return j.File.log.Compare(a, b) }

func (e *entry) position() fault.Position {
	return fault.Position{Name: e.name, File: e.at.File, Line: e.at.Line}
}

// offlineWalk visits instances depth first, in the order of the file.
type offlineWalk struct {
	*chooser
	chosen choices
	// visited holds nil for an instance that has a fault.
	visited   map[resolver.Ref]*Instance
	instances []*Instance
	faults    []fault.Fault
}

func (w *offlineWalk) visit(ref resolver.Ref, e *entry, build repoindex.Build) *Instance {
	if inst, seen := w.visited[ref]; seen {
		return inst
	}
	inst, err := w.open(e, build)
	w.visited[ref] = inst
	if err != nil {
		w.faults = append(w.faults, w.File.log.Place(e.position(), err))
		return nil
	}
	uses := map[string]resolver.Ref{}
	if choice, solved := w.choice(ref); solved {
		maps.Copy(uses, choice.Uses)
	}
	for name, key := range e.use.Keys(inst.Namespace) {
		uses[name] = resolver.Ref(key)
		if key.ClusterScoped() {
			uses[name] = resolver.Ref{Name: key.Name}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(uses)) {
		_, required := build.Requires[name]
		if provider := w.visitProvider(uses[name], e, required); provider != nil {
			inst.Providers[name] = &provider.Request
		}
	}
	w.instances = append(w.instances, inst)
	return inst
}

// visitProvider passes over a dependency that is neither listed nor required: only a cluster can tell whether it is needed.
func (w *offlineWalk) visitProvider(ref resolver.Ref, dependent *entry, required bool) *Instance {
	if i, listed := w.chosen.entryAt[ref]; listed {
		return w.visit(ref, w.File.entries[i], w.chosen.listed[i])
	}
	choice, solved := w.choice(ref)
	if !solved || !required {
		return nil
	}
	build := w.chosen.dependencies[state.Key{Namespace: cmp.Or(ref.Namespace, state.SystemNamespace), Name: ref.Name}]
	return w.visit(ref, &entry{at: dependent.at, name: ref.Name, namespace: choice.Home, dependency: true}, build)
}

func (w *offlineWalk) choice(ref resolver.Ref) (resolver.Choice, bool) {
	i := slices.IndexFunc(w.chosen.solved, func(choice resolver.Choice) bool { return choice.Ref == ref })
	if i < 0 {
		return resolver.Choice{}, false
	}
	return w.chosen.solved[i], true
}

// open gives an entry its package, and the secrets that can be read here.
func (w *offlineWalk) open(e *entry, build repoindex.Build) (*Instance, error) {
	inst := &Instance{Member: &render.Member{}, At: e.position()}
	unread := func(ref secretRef) bool {
		err := ref.readableOffline(w.ctx)
		if err != nil {
			inst.Unread = append(inst.Unread, w.File.log.Place(inst.At, err))
		}
		return err != nil
	}
	readable := *e
	readable.secrets, readable.patchSecrets, readable.patches = nil, nil, slices.Clone(e.patches)
	if errors.Is(e.fault, sops.ErrNoKey) {
		readable.fault, inst.UnknownKeys = nil, slices.Clone(e.lockedKeys)
		inst.Unread = append(inst.Unread, w.File.log.Place(inst.At, e.fault))
	}
	for _, ref := range e.secrets {
		if unread(ref) {
			inst.UnknownKeys = append(inst.UnknownKeys, ref.setting)
		} else {
			readable.secrets = append(readable.secrets, ref)
		}
	}
	for _, secret := range e.patchSecrets {
		if unread(secret.secretRef) {
			inst.UnknownFields = append(inst.UnknownFields, render.PatchField{Patch: secret.patch, Field: secret.field})
		} else {
			readable.patchSecrets = append(readable.patchSecrets, secret)
		}
	}
	wanted, err := w.desired(w.ctx, nil, &readable, build, w.namespace)
	if err == nil {
		err = wanted.Package.CheckInstanceName(e.name)
	}
	if err != nil {
		return nil, err
	}
	inst.Request = render.Request{
		Package: wanted.Package, Name: e.name, Namespace: w.home(e), Providers: map[string]*render.Request{}, Provided: slices.Collect(maps.Keys(w.File.provided)),
		Overrides: instance.Overrides{Values: slices.Concat(wanted.Values, wanted.Secrets), Patches: wanted.Patches},
	}
	inst.Hidden = wanted.Hidden
	if build.Scope == pkgformat.ScopeCluster {
		inst.Namespace = cmp.Or(e.namespace, e.name)
	}
	return inst, nil
}

// readableOffline says why a secret can't be read with no cluster, which also has no stored value to keep.
func (ref secretRef) readableOffline(ctx context.Context) error {
	if ref.Secret != "" {
		return ref.at.Errorf("the secret %s: it is in the Secret %s, which only a cluster has", ref.setting, ref.Secret)
	}
	ref.Keep = true
	_, missing, err := ref.resolve(ctx, nil, "")
	if err == nil && missing != "" {
		return ref.at.Errorf("the secret %s: %s", ref.setting, missing)
	}
	return err
}
