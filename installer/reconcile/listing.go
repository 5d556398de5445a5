package reconcile

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/patch"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// DesiredInstance is all that an instance is to be: nothing stored is kept, unless Keep or KeepInPatches says so.
type DesiredInstance struct {
	// Namespace is empty if the entry names none.
	Name, Namespace string
	// Overlay is the file that added the entry, if the base file doesn't list it.
	Overlay string
	Reason  state.Reason
	// Package is nil if Err is set, or if the sync leaves the entry alone. Manifest then has what is known of it, which may be just a name.
	Package  *registry.Package
	Manifest pkgformat.Manifest
	// Authored says that the package is a file or a folder of the user's, or that the entry adds objects of its own.
	Authored bool
	// Err says why the entry can't be synced. Unresolved says that no version could be chosen, which may be for want of another entry.
	Err        error
	Unresolved bool
	// CheckRunning refuses a running release from which the file doesn't ask to move to the package's.
	CheckRunning func(running pkgformat.Manifest) error
	// Values are written in the file, and Secrets only referred to there.
	Values, Secrets []pkgvalues.Edit
	Patches         []state.Patch
	Serves          state.Consent
	Use             state.Choices
	Without         []string
	// Hidden holds the texts of the secrets.
	Hidden []string
	// Keep maps the keys that keep their stored values to what is wrong if they have none.
	Keep          map[string]error
	KeepInPatches []KeptField
}

// KeptField is a field of a patch that keeps its stored value.
type KeptField struct {
	// Patch is an index of the instance's patches, and Pointer a place in that one's body.
	Patch   int
	Pointer string
	// Missing is the error if no value is stored.
	Missing error
}

// listing is the goal for an instance that the file lists.
type listing struct {
	*choose.Goal
	entry DesiredInstance
}

func (r *reconciler) loadListed(ctx context.Context) error {
	var readable []DesiredInstance
	for _, entry := range r.desired.Instances {
		key := r.desired.keyOf(entry)
		if !r.scope.plans(key) || entry.Package == nil {
			continue
		}
		if cause := r.unreadableCause(key, entry.Package.Requires); cause != nil {
			r.hold(key, unreadableText(r.scope.label(key), *cause))
		} else {
			readable = append(readable, entry)
			r.env.Store.Locks.Expect(key)
		}
	}
	r.listed = make([]*listing, len(readable))
	errs := make([]error, len(readable))
	err := parallel.Each(ctx, readable, func(i int, entry DesiredInstance) error {
		r.listed[i], errs[i] = r.list(ctx, entry)
		if cluster.Interrupted(ctx, errs[i]) {
			return cmp.Or(errs[i], context.Cause(ctx))
		}
		return nil
	})
	failures := plan.Failures{}
	for i, failure := range errs {
		if failure != nil {
			failures[r.desired.keyOf(readable[i])] = failure
		}
	}
	return cmp.Or(err, failures.OrNil())
}

func (d DesiredInstance) manifest() pkgformat.Manifest {
	if d.Package != nil {
		return d.Package.Manifest
	}
	return d.Manifest
}

func (d Desired) keyOf(entry DesiredInstance) state.Key {
	return instance.KeyFor(entry.manifest(), cmp.Or(entry.Namespace, d.Syncer.Namespace), entry.Name)
}

func (r *reconciler) list(ctx context.Context, entry DesiredInstance) (*listing, error) {
	place := installed.Place{Namespace: cmp.Or(entry.Namespace, r.desired.Syncer.Namespace), Explicit: entry.Namespace != ""}
	pkg := r.underStoredOrigin(entry, place.Namespace)
	entry.Package = pkg
	spec := repoindex.Spec{Kind: repoindex.SpecName, Location: pkg.Name, Range: pkg.FullVersion()}
	goal, err := r.env.Chooser.Installation(ctx, place, choose.InstallRequest{Spec: spec, Package: pkg, Name: entry.Name})
	if err != nil {
		return nil, err
	}
	if err := entry.checkRunning(goal.Change); err != nil {
		return nil, err
	}
	var stored state.Input
	if rel := cmp.Or(goal.Active(), goal.Latest); rel != nil {
		stored = rel.Input
		// What a secret replaces is hidden too, even if it wasn't stored as one.
		r.env.Store.Redactor.Add(rel.Schema.MarkedValues(stored.Values, entry.secretKeys())...)
	}
	goal.Reason, goal.Without, goal.Notice = entry.Reason, entry.Without, secrecyNotice(entry)
	goal.Overrides, err = entry.overrides(stored)
	return &listing{goal, entry}, err
}

// overrides returns all of the instance's values and patches, with what it keeps of those that are stored.
func (d DesiredInstance) overrides(stored state.Input) (instance.Overrides, error) {
	overrides := instance.Overrides{Values: slices.Concat(d.Values, d.Secrets), Patches: slices.Clone(d.Patches), Serve: d.Serves, Use: d.Use, Whole: true}
	var missing []error
	for _, key := range slices.Sorted(maps.Keys(d.Keep)) {
		edit, found := pkgvalues.Keep(key, stored.Values)
		if !found {
			missing = append(missing, d.Keep[key])
		}
		overrides.Values = append(overrides.Values, edit)
	}
	for _, field := range d.KeepInPatches {
		value, found := patch.StoredValue(stored.Patches, d.Patches, field.Patch, field.Pointer)
		if !found {
			missing = append(missing, field.Missing)
			continue
		}
		filled, err := patch.WithValues(overrides.Patches[field.Patch], map[string]json.RawMessage{field.Pointer: value})
		if err != nil {
			return overrides, err
		}
		overrides.Patches[field.Patch] = filled
	}
	// The same patches are no change for having come from another file.
	overrides.Patches = inStoredOrder(stored.Patches, overrides.Patches)
	return overrides, errors.Join(missing...)
}

func sameEffect(p, q state.Patch) bool {
	return p.Target == q.Target && object.SameJSON(p.Body, q.Body)
}

// listing returns the file's listing of an instance, or nil.
func (r *reconciler) listing(key state.Key) *listing {
	if i := slices.IndexFunc(r.listed, func(l *listing) bool { return l.Key == key }); i >= 0 {
		return r.listed[i]
	}
	return nil
}
