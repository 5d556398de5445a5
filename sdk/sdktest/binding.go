package sdktest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/hooks/protocol/bindingname"
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/internal/codec"
)

// Dependent is an instance that binds to the one under test.
type Dependent struct {
	Name string
	// Namespace defaults to the provider's.
	Namespace string
	// Request is what it gives to [sdk.Context.BindWith], if anything.
	Request any
}

// Bind serves a dependent in the instance's namespace, and reads what that would be given into exports, unless it is nil.
func (in *Instance) Bind(dependent string, exports any) error {
	in.t.Helper()
	_, err := in.BindWith(Dependent{Name: dependent}, exports)
	return err
}

// BindWith is [Instance.Bind] for a dependent with a request, or in another namespace. It returns the binding as the program saw it.
func (in *Instance) BindWith(dependent Dependent, exports any) (sdk.Binding, error) {
	in.t.Helper()
	binding := sdk.Binding{Dependent: dependent.Name, Instance: dependent.Name, Namespace: cmp.Or(dependent.Namespace, in.Namespace)}
	if binding.Namespace != in.Namespace {
		binding.Dependent = bindingname.Remote(binding.Namespace, dependent.Name)
	}
	if dependent.Request != nil {
		binding.Request = in.encode(dependent.Request)
	}
	in.served[binding.Dependent] = binding
	scope := bindingScope(binding.Dependent)
	h, err := in.run(protocol.Start{Entry: protocol.EntryBind, Binding: &binding}, scope)
	if err != nil {
		return binding, err
	}
	in.prune(scope, h.made.objects, false)
	if exports != nil {
		given := product{}
		given.add(product{exports: in.exports})
		given.add(h.made)
		in.must(codec.Unmarshal(in.encode(given.exports), exports))
	}
	return binding, nil
}

// Unbind lets a dependent go, and deletes the binding's objects. It needs only Dependent and Purge.
func (in *Instance) Unbind(binding sdk.Binding) error {
	in.t.Helper()
	scope := bindingScope(binding.Dependent)
	if in.handles(protocol.EntryUnbind) {
		if _, err := in.run(protocol.Start{Entry: protocol.EntryUnbind, Binding: in.known(binding)}, scope); err != nil {
			return err
		}
	}
	in.prune(scope, nil, binding.Purge)
	if binding.Purge {
		in.forgetSteps(scope)
	}
	return nil
}

// known adds to a binding what kpkg would have stored of it.
func (in *Instance) known(binding sdk.Binding) *sdk.Binding {
	stored := in.served[binding.Dependent]
	binding.Instance = cmp.Or(binding.Instance, stored.Instance, binding.Dependent)
	binding.Namespace = cmp.Or(binding.Namespace, stored.Namespace, in.Namespace)
	if binding.Request == nil {
		binding.Request = stored.Request
	}
	return &binding
}

// Requested reads what the latest run has sent with its bind to a dependency. It reports whether it has sent anything.
func (in *Instance) Requested(requirement string, into any) bool {
	in.t.Helper()
	request := in.Last.requests[requirement]
	if request != nil {
		in.must(codec.Unmarshal(request, into))
	}
	return request != nil
}

func (h *host) bind(call protocol.Bind) (json.RawMessage, error) {
	requirement, last := call.Requirement, &h.in.Last
	if string(call.Request) == "null" {
		call.Request = nil
	}
	exports, installed := h.in.Dependencies[requirement]
	earlier, isRepeated := last.requests[requirement]
	installing := h.entry == protocol.EntryInstall || h.entry == protocol.EntryUpgrade
	switch manifest := h.in.Manifest; {
	case len(call.Request) > protocol.MaxRequestBytes:
		return nil, fmt.Errorf("the request for %s is larger than %d KiB", requirement, protocol.MaxRequestBytes>>10)
	case call.Request != nil && h.holdsSecret(call.Request):
		return nil, fmt.Errorf("the request for %s holds a secret, and requests are not kept secret", requirement)
	case manifest != nil && !slices.Contains(manifest.Dependencies, requirement) && !isAlwaysOptional(requirement):
		return nil, fmt.Errorf("the program asks for %s, which kpkg.yaml doesn't list under requires, recommends, optional or suggests", requirement)
	case h.open != nil:
		return nil, errors.New("the program binds inside a step; it must do so on every run, or the binding is let go")
	case !installed:
		return nil, failure(protocol.CodeNotFound, "%s is not installed: give its exports in the Instance's Dependencies", requirement)
	case installing && isRepeated && !bytes.Equal(earlier, call.Request):
		return nil, fmt.Errorf("the program binds to %s twice, with different requests: send all in one", requirement)
	}
	if last.requests == nil {
		last.requests = map[string]json.RawMessage{}
	}
	last.requests[requirement] = call.Request
	data, err := codec.Marshal(exports)
	// Any text in the exports may name a Secret of the binding.
	h.givenSecrets, h.bound = append(h.givenSecrets, textsOf(decode(data))...), true
	return data, err
}
