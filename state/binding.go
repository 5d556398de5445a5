package state

import (
	"encoding/json"
	"slices"
	"strings"
)

// Binding is what a provider has made for one dependent in its namespace.
type Binding struct {
	Dependent string `json:"dependent"`
	// Released says that the dependent has left. Its data is kept until it is purged.
	Released bool `json:"released,omitempty"`
	// Request is what the dependent last sent with its bind.
	Request json.RawMessage `json:"request,omitempty"`
	Output  Output          `json:"output,omitzero"`
}

// NewBinding returns the binding that a provider would have for an instance whose objects are in a namespace.
func NewBinding(_, dependent Key, _ string) Binding { return Binding{Dependent: dependent.Name} }

// String names the dependent, for the user.
func (b Binding) String() string { return b.Dependent }

// IsFor reports whether two bindings are for the same dependent.
func (b Binding) IsFor(other Binding) bool { return b.Dependent == other.Dependent }

// BindingOf returns the binding of an instance whose objects are in a namespace, or nil.
func (r *Record) BindingOf(dependent Key, namespace string) *Binding {
	return r.Binding(NewBinding(r.Key, dependent, namespace).Dependent)
}

// DataFor names the present state of the data that the instance has for one of its bindings.
func (r *Record) DataFor(Binding) DataRef { return DataRef{Provider: r.Key.Name, ID: r.DataID} }

// Release returns the binding as it is once its dependent has left.
func (b Binding) Release() Binding {
	b.Released, b.Output = true, Output{}
	return b
}

// Binding returns the binding of a dependent, or nil.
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
	return slices.ContainsFunc(bindings, func(b Binding) bool { return b.Request != nil })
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
