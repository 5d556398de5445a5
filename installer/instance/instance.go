// Package instance reads an instance's record with its releases, and writes it under its lock.
package instance

import (
	"cmp"
	"encoding/json"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

// Instance is a record as it was read, with the releases that it refers to.
type Instance struct {
	object.Scope
	Record *state.Record
	// Current is installed, Latest is or was last installed, and Unfinished is the target of a pending change. Each may be nil.
	Current, Latest, Unfinished *Release
	// LastRun is the release that the data last ran under: Latest, or else a first install that was undone.
	LastRun *Release
	Secrets *secret.Generated
	// OutOfSight lists the objects outside its namespace that the user may not read, if that leaves its reach unproven.
	OutOfSight []object.ID
	// Standings holds, by [state.Binding.Dependent], those of its dependents in other namespaces that aren't released.
	Standings map[string]Standing
	// StrayCopies holds, by binding, what [Store.FindStrayCopies] has found.
	StrayCopies map[string][]object.ID
	// Untidy says that the record must be saved again, even if nothing changes. A killed run leaves it so.
	Untidy bool
}

// KeyFor returns the key of a package's instance that is to be in a namespace.
func KeyFor(manifest pkgformat.Manifest, namespace, name string) state.Key {
	if manifest.Scope == pkgformat.ScopeCluster {
		namespace = state.SystemNamespace
	}
	return state.Key{Namespace: namespace, Name: name}
}

// Active returns the release that best stands for the instance as it is, or nil.
func (inst *Instance) Active() *Release { return cmp.Or(inst.Current, inst.Unfinished) }

// Present reports whether the instance is installed, wholly or in part.
func (inst *Instance) Present() bool { return inst.Record.Installed || inst.Record.Pending != nil }

// LeftData reports whether a removed instance has data in the cluster or with a provider. Its generated secrets don't count.
func (inst *Instance) LeftData() bool {
	if inst.Latest != nil && len(inst.Latest.Output.Bound) > 0 {
		return true
	}
	return slices.ContainsFunc(inst.Record.KeptData(), func(id object.ID) bool { return id != state.GeneratedID(inst.Key) })
}

// InstalledIDs returns the objects of the installed revision and of its bindings.
func (inst *Instance) InstalledIDs() ([]object.ID, error) {
	ids, err := inst.Current.IDs()
	bound, bindingsErr := inst.BindingIDs(inst.Record.Bindings)
	return append(ids, bound...), cmp.Or(err, bindingsErr)
}

// BindingIDs returns the objects of bindings.
func (inst *Instance) BindingIDs(bindings []state.Binding) ([]object.ID, error) {
	var objects []json.RawMessage
	for _, binding := range bindings {
		objects = append(objects, inst.OutputOf(binding).Objects...)
	}
	return object.DecodeIDs(objects)
}

// RecordedOutputs returns all that the record says was made: by the latest revision, its bindings and its steps.
func (inst *Instance) RecordedOutputs() []state.Output {
	var outputs []state.Output
	if inst.Latest != nil {
		outputs = append(outputs, inst.Latest.Output)
	}
	for _, binding := range inst.Record.Bindings {
		outputs = append(outputs, inst.OutputOf(binding))
	}
	for _, step := range inst.Record.Steps {
		if !inst.Record.Installed || step.Revision > inst.Record.LastRevision {
			outputs = append(outputs, state.Output{Objects: step.Objects, Secrets: step.Secrets})
		}
	}
	return outputs
}

// Desired returns the object to send for an item: with the instance's marks, with generated secrets filled in,
// and still marked as data if live is. Live may be nil.
func (inst *Instance) Desired(item object.Item, live *object.Object) *object.Object {
	desired := inst.Mark(item)
	object.CarryKeepMark(desired, live)
	if object.Is(desired, object.KindSecret) {
		inst.Secrets.FillSecret(desired)
	}
	return inst.withMoveMark(desired, live)
}

// NewApplier returns what applies the instance's objects. The release, which may be nil, has the user's patches.
func (inst *Instance) NewApplier(rel *Release, policy ssa.Policy, reader cluster.Reader, redactor *secret.Redactor, warn func(string)) *ssa.Applier {
	installed := sync.OnceValue(func() sets.Set[object.ID] {
		ids, _ := inst.InstalledIDs() // a bad record is reported where its objects are used
		return sets.New(ids...)
	})
	decider := ssa.Decider{Scope: inst.Scope, Policy: policy, Installed: installed, IsInstalled: inst.IsInstalled}
	applier := &ssa.Applier{Decider: decider, Reader: reader, Redactor: redactor, Earlier: inst.earlierFinder(), FromBackup: inst.Record.RestoredWith, Warn: warn}
	if rel != nil {
		applier.Patches = rel.Input.Patches
	}
	return applier
}

// earlierFinder returns what finds a live object's manifest in the record. It decodes only those that are asked for.
func (inst *Instance) earlierFinder() func(live *object.Object) *object.Object {
	recorded := sync.OnceValue(func() map[object.ID]json.RawMessage {
		manifests := map[object.ID]json.RawMessage{}
		for _, output := range slices.Backward(inst.RecordedOutputs()) {
			ids, _ := object.DecodeIDs(output.Objects) // a bad record is reported where its objects are used
			for i, id := range ids {
				manifests[id] = output.Objects[i]
			}
		}
		return manifests
	})
	return func(live *object.Object) *object.Object {
		encoded := recorded()[object.IDOf(live)]
		manifest, err := object.Decode(encoded)
		if err != nil || !inst.Owns(live) {
			return nil
		}
		return inst.Desired(object.Item{Manifest: manifest, Encoded: encoded}, live)
	}
}

// IsInstalled reports whether the installed revision has this very manifest.
func (inst *Instance) IsInstalled(item object.Item) bool {
	same := func(stored json.RawMessage) bool { return object.SameJSON(stored, item.Encoded) }
	return inst.Current != nil && slices.ContainsFunc(inst.Current.Output.Objects, same)
}
