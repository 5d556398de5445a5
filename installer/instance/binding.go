package instance

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/state"
)

// Standing is what a remote dependent's own namespace says of its binding.
type Standing int

// The standings.
const (
	// Gone is a dependent that doesn't use the provider, if it ever did.
	Gone Standing = iota
	// Using is one whose record says that it does.
	Using
	// Lost is one whose record can't be read, or is missing while its copy of a Secret is there.
	Lost
	// Hidden is one whose record the user may not read.
	Hidden
)

// Reason completes a sentence about a dependent that may still rely on its provider.
func (s Standing) Reason() string {
	switch s {
	case Lost:
		return "is bound to it, and its record is lost or can't be read: see `kpkg recover`"
	case Hidden:
		return "is bound to it, and you may not read its record to see whether it still needs that"
	}
	return "uses it"
}

// Served returns a binding as the provider's program is told of it.
func (inst *Instance) Served(binding state.Binding) *protocol.Binding {
	served := &protocol.Binding{Dependent: binding.Dependent, Instance: binding.Dependent, Namespace: inst.Namespace, Request: binding.Request}
	if remote := binding.Remote; remote != nil {
		served.Instance, served.Namespace = remote.Key.Name, remote.Namespace
	}
	return served
}

// Serves reports whether the release, in an instance of one namespace, takes dependents from another, or from the same.
func (rel *Release) Serves(own, namespace string) bool {
	return own == namespace || rel.Input.Serves.Admits(namespace)
}

// NotServedError refuses a dependent in a namespace that its provider hasn't let in.
func NotServedError(provider state.Key, namespace string) error {
	return fmt.Errorf("%s doesn't serve namespace %s\nWhoever keeps it can let that in: kpkg upgrade %s%s --serve %[2]s", provider, namespace, provider.Name, provider.NamespaceFlag())
}

// NoAccessError is for a user who may not read the record of a provider in another namespace.
func NoAccessError(dependent, provider state.Key) error {
	return fmt.Errorf("%s uses %s, and you may not read Secrets in namespace %s\n"+
		"A binding is kept in its provider's record and made by its code, so this takes the edit role there too: ask for that, or leave the command to someone who has it",
		dependent.Name, provider, provider.Namespace)
}

// OutputOf returns a binding's output, with the copies of its Secrets that the instance may have in the dependent's namespace.
func (inst *Instance) OutputOf(binding state.Binding) state.Output {
	output := binding.Output
	copies, _ := object.CopiesOf(binding, output.Objects) // the bind has refused what can't be copied, and a bad record is reported elsewhere
	copies = slices.DeleteFunc(copies, func(encoded json.RawMessage) bool {
		ids, err := object.DecodeIDs([]json.RawMessage{encoded})
		return err != nil || !inst.ReachesCopy(ids[0])
	})
	output.Objects = slices.Concat(output.Objects, copies)
	return output
}

// HasCopies reports whether a binding has Secrets in its dependent's namespace that are within the instance's reach.
func (inst *Instance) HasCopies(binding state.Binding) bool {
	return slices.ContainsFunc(copyIDs(binding), inst.ReachesCopy)
}

// LetCopy gives the instance the reach for the copies of a binding's Secrets.
func (inst *Instance) LetCopy(binding state.Binding) {
	place := object.CopyPlace{Namespace: binding.Remote.Namespace, Dependent: binding.Dependent}
	inst.Copies = slices.Concat(inst.Copies, []object.CopyPlace{place})
}

// SettleRemotes finds the standing of each dependent in another namespace, and where the instance may have copies of Secrets.
//
// Its own record, which any editor of its namespace can forge, gives it no reach there. The dependent's record does, if
// that names it. So does a copy that bears its mark, as only someone with rights there can have made that.
func (s *Store) SettleRemotes(ctx context.Context, inst *Instance) error {
	remotes := slices.DeleteFunc(slices.Clone(inst.Record.Bindings), func(b state.Binding) bool { return b.Remote == nil || b.Released })
	standings := make([]Standing, len(remotes))
	err := parallel.Each(ctx, remotes, func(i int, binding state.Binding) (err error) {
		standings[i], err = s.standingOf(ctx, inst.Key, *binding.Remote)
		return err
	})
	if err != nil {
		return err
	}
	inst.Standings, inst.Copies = map[string]Standing{}, nil
	unvouched := inst.Record.KeptIDs()
	if inst.Record.Pending != nil {
		unvouched = append(unvouched, inst.Record.Pending.Touched...)
	}
	for i, binding := range remotes {
		inst.Standings[binding.Dependent] = standings[i]
		switch standings[i] {
		case Using:
			inst.LetCopy(binding)
		case Gone, Lost, unrecorded:
			unvouched = append(unvouched, copyIDs(binding)...)
		}
	}
	if err := s.addMarkedCopies(ctx, inst, unvouched); err != nil {
		return err
	}
	for _, binding := range remotes {
		if inst.Standings[binding.Dependent] != unrecorded {
			continue
		}
		inst.Standings[binding.Dependent] = Gone
		if inst.HasCopies(binding) {
			inst.Standings[binding.Dependent] = Lost
		}
	}
	return nil
}

// FindStrayCopies is for a dependent that is purged. If its binding is unclaimed, no record lists its copies of the binding's Secrets.
func (s *Store) FindStrayCopies(ctx context.Context, provider *Instance, dependent state.Key, namespace string) error {
	binding := provider.Record.BindingOf(dependent, namespace)
	if binding == nil || !binding.Unclaimed {
		return nil
	}
	var ids []object.ID
	for _, kept := range provider.Record.KeptIDs() {
		if object.KindOf(kept) == object.KindSecret && strings.Contains(kept.Name, binding.Dependent) {
			ids = append(ids, object.Secrets.ID(namespace, kept.Name))
		}
	}
	if err := s.addMarkedCopies(ctx, provider, ids); err != nil {
		return err
	}
	provider.StrayCopies = collect.With(provider.StrayCopies, binding.Dependent, slices.DeleteFunc(ids, func(id object.ID) bool { return !provider.ReachesCopy(id) }))
	return nil
}

// unrecorded is a dependent with no record, until it is known whether that is Gone or Lost.
const unrecorded Standing = -1

func (s *Store) standingOf(ctx context.Context, provider state.Key, remote state.Remote) (Standing, error) {
	record, err := s.Records.Load(ctx, remote.Key)
	switch {
	case apierrors.IsForbidden(err):
		return Hidden, nil
	case state.Unreadable(err):
		return Lost, nil
	case err != nil:
		return Gone, err
	case !record.Stored():
		return unrecorded, nil
	case record.Namespace == remote.Namespace && record.Uses(provider):
		return Using, nil
	}
	return Gone, nil
}

func copyIDs(binding state.Binding) []object.ID {
	copies, _ := object.CopiesOf(binding, binding.Output.Objects) // as in OutputOf
	ids, _ := object.DecodeIDs(copies)
	return ids
}

// addMarkedCopies gives the instance the reach for those of some objects that are copies, and bear its mark.
func (s *Store) addMarkedCopies(ctx context.Context, inst *Instance, ids []object.ID) error {
	var targets []object.Target
	for _, id := range ids {
		if inst.MayBeCopy(id) && !inst.ReachesCopy(id) && object.CheckPathSegments(id.Namespace, id.Name) == nil {
			targets = append(targets, inst.TargetOf(object.Secrets, id.Namespace, id.Name))
		}
	}
	if len(targets) == 0 {
		return nil
	}
	found, err := s.Cluster.Lookup(ctx, targets, inst.Selector())
	for id, result := range found {
		if result.Object != nil && inst.Owns(result.Object) {
			inst.Copies = append(inst.Copies, object.CopyPlace{Namespace: id.Namespace, Dependent: id.Name})
		}
	}
	return err
}
