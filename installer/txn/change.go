// Package txn is the state machine of a transaction: declare, run, prune and commit, or unwind.
// It does its work through a [Backend], and imports no Kubernetes client. docs/architecture.md has the diagram and the invariants.
package txn

import (
	"cmp"
	"maps"
	"slices"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/phase"
	"kpkg.dev/kpkg/state"
)

// Change is one instance's part in a transaction. It is filled in before planning, and plans and runs only read it.
type Change struct {
	// Instance is as it was before the change.
	instance.Instance
	Op state.Operation
	// Target is the release that is to be installed. It is nil if the change makes no revision.
	Target *instance.Release
	// Relations, Reason and Syncer are what the record is to say.
	Relations state.Relations
	Reason    state.Reason
	Syncer    state.Syncer

	// After holds instances that it doesn't depend on, but whose changes go first where the dependencies allow that.
	After []state.Key
	// Loose names the dependencies for which another provider, or none, is by itself no reason for a new revision.
	Loose []string
	// Spared holds objects that stay for now even if the target lacks them, each with the reason.
	Spared map[state.ObjectID]string
	// Restores is the revision that a rollback returns to.
	Restores int
	// Replays says that this revision needs steps which are not done, so that its program must run.
	Replays bool
	// Action is set for [state.OpRun].
	Action *protocol.ActionCall
	// Redo is the step that is to run again, if one is.
	Redo state.StepRef
	// Recovery is set if the record is lost, and the change rebuilds it.
	Recovery *Recovery
	// Undoes is the transaction that this one reverses, if it does.
	Undoes string
	// Awaited says that the user wants the instance ready, even if there is nothing to change.
	Awaited bool
	// Procedure, if set, takes the place of the operation's usual work.
	Procedure Procedure
	// Backup is the ID of the backup that Target is from, if it is from one.
	Backup string
}

// KeepsRelations reports whether a change of an installed instance leaves its dependencies met as they are, but for the loose ones.
func (c *Change) KeepsRelations() bool {
	firm := func(relations state.Relations) map[string]state.Key {
		met := maps.Clone(relations.Met())
		maps.DeleteFunc(met, func(name string, _ state.Key) bool { return slices.Contains(c.Loose, name) })
		return met
	}
	return maps.Equal(firm(c.Relations), firm(c.Current.Relations)) && maps.Equal(c.Relations.Declared, c.Current.Relations.Declared)
}

// Recovery is what is left of an instance whose record is lost.
type Recovery struct {
	// Objects bear its mark. They count as kept until the program accounts for them.
	Objects []state.KeptObject
}

// NewChange returns a change that has no operation yet, and that leaves the record's other fields as they are.
func NewChange(inst instance.Instance) *Change {
	c := &Change{Instance: inst, Reason: inst.Record.Reason}
	if inst.Present() {
		c.Syncer = inst.Record.Sync
	}
	return c
}

// Command returns what [phase.Admit] needs to know of the change.
func (c *Change) Command() phase.Command {
	command := phase.Command{Op: c.Op, Restores: c.Restores, Action: c.Action, Backup: c.Backup, Rotates: c.Action != nil && c.Procedure != nil}
	if c.Target != nil {
		command.Target = &c.Target.Release
	}
	return command
}

// Admit returns the error that refuses the change, if its record does.
func (c *Change) Admit() error {
	_, err := phase.Admit(c.Record, c.Command())
	return err
}

// Resumes reports whether the change is the one that its record has pending.
func (c *Change) Resumes() bool {
	admission, _ := phase.Admit(c.Record, c.Command())
	return admission == phase.Resume
}

// LacksRecord reports whether the change starts from nothing, as far as kpkg knows.
func (c *Change) LacksRecord() bool { return !c.Record.Stored() && c.Recovery == nil }

// AlreadyRemoved reports whether the change is a removal that has nothing left to do.
func (c *Change) AlreadyRemoved() bool {
	if c.Present() || !c.Op.Removes() {
		return false
	}
	return c.Op == state.OpRemove || len(c.Record.Revisions)+len(c.Record.KeptData())+len(c.Record.Steps) == 0
}

// Backward reports whether the change takes something back, and so comes before those of its providers.
func (c *Change) Backward() bool {
	if c.Op == state.OpRollback {
		return !c.Replays
	}
	return c.Op.Removes() || c.Op == state.OpAbandon
}

// Serving returns the release whose code serves the instance's dependents, or nil.
func (c *Change) Serving() *instance.Release { return cmp.Or(c.Target, c.Current) }

// Binds reports whether the instance makes bindings in this transaction.
func (c *Change) Binds() bool {
	if c.Key.ClusterScoped() || c.Op.Removes() || c.Op == state.OpAbandon {
		return false
	}
	return c.Serving() != nil && c.Serving().Handles(protocol.EntryBind)
}

// ProviderKeys returns the instances that it uses, before the change or after.
func (c *Change) ProviderKeys() []state.Key {
	return slices.Concat(c.Relations.AllProviders(), c.Record.Summary().Relations.AllProviders())
}

// BindingWith returns the binding that a provider has for it, or would have, with no request and no output.
func (c *Change) BindingWith(provider state.Key) state.Binding {
	binding := state.NewBinding(provider, c.Key, c.Namespace)
	if binding.Remote != nil {
		binding.Remote.Suggests = !slices.Contains(c.Relations.Providers(), provider)
	}
	return binding
}

// IsShared reports whether instances in other namespaces may depend on what the change alters. It needs an installed revision.
func (c *Change) IsShared() bool {
	return c.Key.ClusterScoped() || len(c.Current.Input.Serves) > 0 && c.Op != state.OpBind
}

// needs reports whether it requires or recommends an instance, before the change or after.
func (c *Change) needs(provider state.Key) bool {
	return slices.Contains(c.Relations.Providers(), provider) || slices.Contains(c.Record.Summary().Relations.Providers(), provider)
}

// Keys returns the changes' instances.
func Keys(changes []*Change) []state.Key {
	keys := make([]state.Key, len(changes))
	for i, c := range changes {
		keys[i] = c.Key
	}
	return keys
}
