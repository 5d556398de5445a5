package state

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// Relations says how a revision stands to other instances. It is part of the summary, so resolving reads no record.
type Relations struct {
	Requires   map[string]string `json:"requires,omitempty"`
	Recommends map[string]string `json:"recommends,omitempty"`
	Provides   map[string]string `json:"provides,omitempty"`
	Conflicts  map[string]string `json:"conflicts,omitempty"`
	// Uses maps each requirement and recommendation to the instance that meets it.
	Uses map[string]Key `json:"uses,omitempty"`
	// Declared maps what the user said is there without kpkg to its version, which may be empty.
	Declared map[string]string `json:"declared,omitempty"`
	// SharedCRDs names the CRDs of others that its chart uses, so that a purge of their owner leaves them.
	SharedCRDs []string `json:"sharedCRDs,omitempty"`
	// Exports is set for a cluster-scoped instance, whose dependents may not read its record.
	Exports map[string]json.RawMessage `json:"exports,omitempty"`
}

// Providers returns the instances in Uses, sorted.
func (r Relations) Providers() []Key {
	return slices.Compact(slices.SortedFunc(maps.Values(r.Uses), Key.Compare))
}

// relations returns those of the installed revision. What a pending one uses counts too, so that it isn't removed meanwhile.
func (r *Record) relations() Relations {
	var relations Relations
	if latest := r.Latest(); latest != nil {
		relations = latest.Relations
	}
	if r.Pending == nil || r.Pending.Target == nil {
		return relations
	}
	if !r.Installed {
		return r.Pending.Target.Relations
	}
	uses := map[string]Key{}
	maps.Copy(uses, r.Pending.Target.Relations.Uses)
	maps.Copy(uses, relations.Uses)
	relations.Uses = uses
	return relations
}

// Binding is what a provider has made for one dependent in its namespace.
type Binding struct {
	Dependent string `json:"dependent"`
	// Released says that the dependent has left. Its data is kept until it is purged.
	Released bool   `json:"released,omitempty"`
	Output   Output `json:"output,omitzero"`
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
