package state

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/hooks/protocol/bindingname"
	"kpkg.dev/kpkg/pkgformat"
)

// Binding is what a provider has made for one dependent.
type Binding struct {
	// Dependent is the name that the provider's code, steps and generated secrets know it by. See the protocol's Binding.
	Dependent string `json:"dependent"`
	// Remote is set for a dependent in another namespace.
	Remote *Remote `json:"remote,omitempty"`
	// Released says that the dependent has left. Its data is kept until it is purged.
	Released bool `json:"released,omitempty"`
	// Unclaimed marks a released binding that a recovery has found no dependent for, and whose name is of the
	// form for another namespace. It is for the instance whose binding has that name.
	Unclaimed bool `json:"unclaimed,omitempty"`
	// Request is what the dependent last sent with its bind.
	Request json.RawMessage `json:"request,omitempty"`
	// Output holds only what is in the provider's namespace. A remote dependent's copies of the Secrets are derived from it.
	Output Output `json:"output,omitzero"`
}

// Remote is a dependent in another namespace than its provider's.
type Remote struct {
	Key Key `json:"key"`
	// Namespace is where its objects are. Only for a cluster-scoped instance does it differ from the key's.
	Namespace string `json:"namespace"`
	// Suggests says that it can do without the provider.
	Suggests bool `json:"suggests,omitempty"`
}

// DependentKey returns the instance that a provider's binding is for.
func (b Binding) DependentKey(provider Key) Key {
	if b.Remote != nil {
		return b.Remote.Key
	}
	return Key{Namespace: provider.Namespace, Name: b.Dependent}
}

// NewBinding returns the binding that a provider would have for an instance whose objects are in a namespace.
func NewBinding(provider, dependent Key, namespace string) Binding {
	if namespace == provider.Namespace {
		return Binding{Dependent: dependent.Name}
	}
	return Binding{Dependent: bindingname.Remote(dependent.Namespace, dependent.Name), Remote: &Remote{Key: dependent, Namespace: namespace}}
}

// String names the dependent, for the user.
func (b Binding) String() string {
	if b.Remote != nil {
		return b.Remote.Key.String()
	}
	return b.Dependent
}

// IsFor reports whether two bindings are for the same dependent. Their names alone could be the same by design,
// so they decide only where no more is known.
func (b Binding) IsFor(other Binding) bool {
	if b.Unclaimed || other.Unclaimed {
		return b.Dependent == other.Dependent
	}
	return b.String() == other.String()
}

// Validate refuses a binding whose name is not its dependent's.
func (b Binding) Validate() error {
	if b.Remote == nil {
		return nil
	}
	key := b.Remote.Key
	err := cmp.Or(pkgformat.ValidateInstanceName(key.Name), ValidateNamespace(key.Namespace), ValidateNamespace(b.Remote.Namespace))
	inPlace := key.ClusterScoped() || key.Namespace == b.Remote.Namespace
	if err != nil || !inPlace || b.Dependent != bindingname.Remote(key.Namespace, key.Name) {
		return fmt.Errorf("the binding %.60q doesn't fit the dependent that it names", b.Dependent)
	}
	return nil
}

// BindingOf returns the binding of an instance whose objects are in a namespace, or nil.
func (r *Record) BindingOf(dependent Key, namespace string) *Binding {
	if i := slices.IndexFunc(r.Bindings, NewBinding(r.Key, dependent, namespace).IsFor); i >= 0 {
		return &r.Bindings[i]
	}
	return nil
}

// BindingNamed returns the binding of a dependent as [Binding.String] names it, or nil.
func (r *Record) BindingNamed(name string) *Binding {
	if i := slices.IndexFunc(r.Bindings, func(b Binding) bool { return b.String() == name }); i >= 0 {
		return &r.Bindings[i]
	}
	return nil
}

// DataFor names the present state of the data that the instance has for one of its bindings.
func (r *Record) DataFor(b Binding) DataRef {
	if b.Remote != nil {
		return DataRef{Provider: r.Key.String(), For: b.Dependent, ID: r.DataID}
	}
	return DataRef{Provider: r.Key.Name, ID: r.DataID}
}

// Release returns the binding as it is once its dependent has left.
func (b Binding) Release() Binding {
	b.Released, b.Output = true, Output{}
	return b
}

// Binding returns the binding whose Dependent is that, or nil.
func (r *Record) Binding(dependent string) *Binding {
	if i := slices.IndexFunc(r.Bindings, func(b Binding) bool { return b.Dependent == dependent }); i >= 0 {
		return &r.Bindings[i]
	}
	return nil
}

const bindingScopePrefix = "binding/"

// BindingScope holds the steps of a dependent's binding.
func BindingScope(dependent string) StepScope { return StepScope(bindingScopePrefix + dependent) }

// Dependent returns the dependent whose binding's scope this is, if it is one.
func (s StepScope) Dependent() (string, bool) {
	return strings.CutPrefix(string(s), bindingScopePrefix)
}

// needsBindingFormat reports whether an older kpkg would lose part of the record's bindings.
func (r *Record) needsBindingFormat() bool {
	bindings := r.Bindings
	if r.Pending != nil {
		bindings = slices.Concat(bindings, r.Pending.Bindings)
	}
	return slices.ContainsFunc(bindings, func(b Binding) bool { return b.Request != nil || b.Remote != nil || b.Unclaimed })
}

// ReplaceData notes that the pending change has replaced the instance's data, so that its bindings' steps count as not done.
// A step that is running in the given scope stays.
func (r *Record) ReplaceData(running StepScope) {
	r.DataID = r.Pending.Transaction
	r.DropSteps(func(step Step) bool {
		_, ofBinding := step.Scope.Dependent()
		open := step.Scope == running && !step.Finished
		return ofBinding && !open
	})
}
