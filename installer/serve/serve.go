// Package serve is the provider's side of its bindings: within one pass, it runs the provider's code for each dependent.
package serve

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// Backend is the part of a pass's backend that a [Server] uses.
type Backend interface {
	effects.Listener
	DeleteSecrets(ctx context.Context, prefix string) error
}

// Dependent is an instance that takes part in its provider's transaction.
type Dependent struct {
	// Binding says who it is.
	Binding state.Binding
	Op      state.Operation
	// Runs says that it has a pass of its own, and so sends its request itself.
	Runs bool
	// Leaves reports whether it is removed, or has stopped asking for its binding. Its pass must have performed.
	Leaves func() bool
}

// Server serves one instance's dependents during one pass.
type Server struct {
	// Provider is as it was before the change, and Release is the one whose code runs. That is nil if there is none.
	Provider *instance.Instance
	Release  *instance.Release
	Op       state.Operation
	NoHooks  bool
	Journal  *instance.Journal
	Backend  Backend
	Runner   *effects.Runner
	// Exports returns what the provider's own program has just exported.
	Exports    func() map[string]json.RawMessage
	Dependents []Dependent
	// Remake says that all the provider's data has just been restored.
	Remake bool

	// mu lets one dependent at a time run the code.
	mu sync.Mutex
	// bound holds, by dependent, the bindings that this pass has made or confirmed.
	bound   map[string]state.Binding
	objects map[string][]object.Item
	// released holds the dependents that this pass has unbound: true if their data is purged.
	released map[string]bool
}

// Bound returns, by dependent, the bindings that the pass has made or confirmed. No dependent may be running.
func (s *Server) Bound() map[string]state.Binding { return s.bound }

// Objects returns those of the bindings in [Server.Bound].
func (s *Server) Objects() (items []object.Item) {
	for _, dependent := range slices.Sorted(maps.Keys(s.bound)) {
		items = append(items, s.objects[dependent]...)
	}
	return items
}

// Staying returns the existing bindings that a new revision must bring up to date.
func (s *Server) Staying() []state.Binding {
	return slices.DeleteFunc(slices.Clone(s.Provider.Record.Bindings), func(binding state.Binding) bool {
		return binding.Released || s.dependent(binding).Op.Removes() || s.hasLapsed(binding)
	})
}

// hasLapsed reports whether a new revision lets go of a binding in another namespace: its dependent has left without
// telling the provider, or that namespace is no longer served. The plan has refused the latter for one that needs the provider.
func (s *Server) hasLapsed(binding state.Binding) bool {
	if binding.Remote == nil || s.Journal.Pending().Target == nil || s.Op.Removes() {
		return false
	}
	return s.Provider.Standings[binding.Dependent] == instance.Gone || !s.Release.Serves(s.Provider.Namespace, binding.Remote.Namespace)
}

// dependent returns the zero value for one that takes no part in the transaction.
func (s *Server) dependent(binding state.Binding) Dependent {
	if i := slices.IndexFunc(s.Dependents, func(d Dependent) bool { return d.Binding.IsFor(binding) }); i >= 0 {
		return s.Dependents[i]
	}
	return Dependent{}
}

// Renew binds some dependents with the requests that they have, and then makes the bindings that the plan showed.
// It leaves out a planned request that its dependent is about to send for real, as that may be another.
func (s *Server) Renew(ctx context.Context, existing []state.Binding, planned map[string]state.Binding) error {
	for _, binding := range existing {
		if _, err := s.Confirm(ctx, binding); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(planned)) {
		binding := planned[name]
		if s.dependent(binding).Runs && !bytes.Equal(binding.Request, s.lastRequest(name)) {
			continue
		}
		if _, err := s.Bind(ctx, binding); err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) lastRequest(dependent string) json.RawMessage {
	s.mu.Lock()
	defer s.mu.Unlock()
	if made, isBound := s.bound[dependent]; isBound {
		return made.Request
	}
	if stored := s.Journal.Record().Binding(dependent); stored != nil {
		return stored.Request
	}
	return nil
}

// Confirm is [Server.Bind] with the request that the dependent last sent.
func (s *Server) Confirm(ctx context.Context, wanted state.Binding) (state.Binding, error) {
	wanted.Request = s.lastRequest(wanted.Dependent)
	return s.Bind(ctx, wanted)
}

// Bind runs the provider's code for a dependent, once in a pass for each request, and returns the binding with its output.
func (s *Server) Bind(ctx context.Context, wanted state.Binding) (state.Binding, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	name := wanted.Dependent
	if err := s.admit(wanted); err != nil {
		return wanted, err
	}
	if made, isBound := s.bound[name]; isBound && bytes.Equal(made.Request, wanted.Request) {
		return made, nil
	}
	switch stored := s.Provider.Record.Binding(name); {
	case stored == nil:
		s.Backend.Work("bind " + wanted.String())
	case stored.Released:
		s.Backend.Work("bind " + wanted.String() + ", to any data that was kept for it")
	case !bytes.Equal(stored.Request, wanted.Request):
		s.Backend.Work("bind " + wanted.String() + " again, as its request has changed")
	case s.Provider.Record.Paused && s.Op == state.OpBind:
		// Running its code would undo hand edits of the binding's objects. The redactor must still learn their secrets.
		_, err := s.Provider.Secrets.Exists(ctx)
		return *stored, err
	}
	// What the code makes is kept even if the change is undone, so a purge must be able to find it.
	if s.Journal.Record().Binding(name) == nil {
		err := s.Journal.Update(ctx, func(record *state.Record) { record.Bindings = append(record.Bindings, wanted.Release()) })
		if err != nil {
			return wanted, err
		}
	}
	served := s.Provider.Served(wanted)
	served.Remake = s.Remake
	made, err := s.run(ctx, wanted, protocol.Start{Entry: protocol.EntryBind, Binding: served}, nil)
	var copies []object.Item
	if err == nil {
		copies, err = s.copySecrets(ctx, wanted, made)
	}
	if err != nil {
		return wanted, &BindError{wanted, err}
	}
	if s.bound == nil {
		s.bound, s.objects = map[string]state.Binding{}, map[string][]object.Item{}
	}
	wanted.Released, wanted.Output = false, made.Output()
	s.bound[name], s.objects[name] = wanted, append(made.Objects.Items(), copies...)
	return wanted, nil
}

// BindError is a failure of the provider's code for one dependent.
type BindError struct {
	Binding state.Binding
	cause   error
}

func (e *BindError) Error() string { return fmt.Sprintf("binding %s: %v", e.Binding, e.cause) }
func (e *BindError) Unwrap() error { return e.cause }

// admit is the last word on who gets a binding, whatever the records and the plan have said.
func (s *Server) admit(wanted state.Binding) error {
	if remote := wanted.Remote; remote != nil && !s.Release.Serves(s.Provider.Namespace, remote.Namespace) {
		return instance.NotServedError(s.Provider.Key, remote.Namespace)
	}
	if holder := s.Journal.Record().Binding(wanted.Dependent); holder != nil && !holder.IsFor(wanted) {
		return fmt.Errorf("the binding of %s would be named %s, as that of %s is, and so share its data\nInstall it under another --name", wanted, wanted.Dependent, holder)
	}
	return nil
}

// Run runs another entry point, such as that of a rotation, for a dependent that has a binding.
func (s *Server) Run(ctx context.Context, dependent string, start protocol.Start, archive effects.Archive) (instance.Product, error) {
	binding, isBound := s.bound[dependent]
	if !isBound {
		binding = *s.Journal.Record().Binding(dependent)
	}
	start.Binding = s.Provider.Served(binding)
	made, err := s.run(ctx, binding, start, archive)
	if err == nil {
		_, err = s.copySecrets(ctx, binding, made)
	}
	return made, err
}

// copySecrets applies, in a remote dependent's namespace, copies of the Secrets that the code has just made for it.
func (s *Server) copySecrets(ctx context.Context, binding state.Binding, made instance.Product) ([]object.Item, error) {
	objects := made.Objects.Encoded()
	copies, err := object.CopiesOf(binding, objects)
	if err != nil || len(copies) == 0 {
		return nil, err
	}
	binding.Output = state.Output{Objects: objects}
	inReach := s.Provider.OutputOf(binding).Objects[len(objects):]
	if stored := s.Provider.Record.Binding(binding.Dependent); len(inReach) < len(copies) && stored != nil {
		earlier, _ := object.CopiesOf(*stored, stored.Output.Objects)
		if !slices.EqualFunc(earlier, copies, object.SameJSON) {
			s.Backend.Warn(fmt.Sprintf("the Secret of %s changes, and its copy in namespace %s is out of reach: have someone with rights in both namespaces run `kpkg reinstall %s%s`",
				binding, binding.Remote.Namespace, s.Provider.Key.Name, s.Provider.Key.NamespaceFlag()))
		}
	}
	applied, err := s.Runner.Restore(ctx, state.Output{Objects: inReach}, func(object.ID) bool { return true })
	return applied.Objects.Items(), err
}

func (s *Server) run(ctx context.Context, binding state.Binding, start protocol.Start, archive effects.Archive) (instance.Product, error) {
	call := effects.Call{Release: s.Release, Start: start, Steps: state.BindingScope(binding.Dependent), Exports: s.Exports(), Archive: archive}
	if s.Op.Removes() {
		call.Exports = s.Runner.LastExports(call.Release)
	}
	return s.Runner.Run(ctx, call)
}

// Bindings returns what the record's bindings are once the pass commits. It is never nil.
func (s *Server) Bindings() []state.Binding {
	bindings := []state.Binding{}
	for _, binding := range s.Journal.Record().Bindings {
		purged, released := s.released[binding.Dependent]
		if released || s.Op.Removes() {
			binding = binding.Release()
		}
		if _, isBound := s.bound[binding.Dependent]; !purged && !isBound {
			bindings = append(bindings, binding)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.bound)) {
		bindings = append(bindings, s.bound[name])
	}
	return bindings
}
