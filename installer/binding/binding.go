// Package binding is the dependent's side of a bind: what it may ask for, and what a provider's record has for it.
package binding

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

// Providers answers a program's binds.
type Providers interface {
	// Offer returns what a provider has for the instance. Only an install or an upgrade makes a binding; other entry points read it.
	Offer(ctx context.Context, ask Ask) (Offer, error)
	// Dependents lists the instances that have run steps on this instance's data.
	Dependents(ctx context.Context) ([]state.Key, error)
}

// Ask is a program's bind.
type Ask struct {
	Provider state.Key
	Entry    protocol.Entry
	// Request is for the provider's code. It is as a record gives it back, so that two can be compared as bytes.
	Request json.RawMessage
	// KeepsRequest says that the binding is to keep the request that it has, whatever Request is.
	KeepsRequest bool
	// Suggested says that the program can do without the provider.
	Suggested bool
}

// NewAsk checks a bind against the package's kpkg.yaml and the limits. It leaves Provider to be filled in.
func NewAsk(call protocol.Bind, entry protocol.Entry, manifest pkgformat.Manifest, holdsSecret func(json.RawMessage) bool) (ask Ask, err error) {
	name := call.Requirement
	installs := entry == protocol.EntryInstall || entry == protocol.EntryUpgrade
	ask = Ask{Entry: entry, KeepsRequest: !installs, Suggested: manifest.Suggests[name] != ""}
	switch {
	case len(call.Request) > protocol.MaxRequestBytes:
		err = fmt.Errorf("the request for %s is larger than %d KiB", name, protocol.MaxRequestBytes>>10)
	case holdsSecret(call.Request):
		err = fmt.Errorf("the request for %s holds a secret, and requests are not kept secret", name)
	case manifest.RangeOf(name)+manifest.Options()[name] == "":
		err = fmt.Errorf("the program asks for %s, which kpkg.yaml doesn't list under requires, recommends, optional or suggests", name)
	case len(call.Request) > 0 && string(call.Request) != "null":
		ask.Request, err = json.Marshal(call.Request)
	}
	return ask, err
}

// Offer is what a provider has for one dependent.
type Offer struct {
	Exports map[string]json.RawMessage
	// Binding is empty, and Data nil, if the provider makes no binding.
	Binding state.Output
	Data    *state.DataRef
	// Bound says that the provider has made or confirmed the binding in this transaction.
	Bound bool
}

// With returns the offer with one of a provider's bindings.
func (o Offer) With(provider *state.Record, made state.Binding) Offer {
	o.Binding, o.Data = made.Output, new(provider.DataFor(made))
	if made.Remote != nil {
		// The names of any other Secrets would mean ones of the dependent's namespace.
		o.Binding.Objects, _ = object.CopiesOf(made, made.Output.Objects)
	}
	return o
}

// AllExports returns the provider's exports, under those of the binding.
func (o Offer) AllExports() map[string]json.RawMessage {
	exports := map[string]json.RawMessage{}
	maps.Copy(exports, o.Exports)
	maps.Copy(exports, o.Binding.Exports)
	return exports
}

// Secrets names those in the dependent's namespace that it may use.
func (o Offer) Secrets() (names []string, err error) {
	ids, err := object.DecodeIDs(o.Binding.Objects)
	for _, id := range ids {
		if object.KindOf(id) == object.KindSecret {
			names = append(names, id.Name)
		}
	}
	return names, err
}

// Missing returns the error that a program sees as sdk.ErrNotFound.
func Missing(format string, args ...any) error {
	return &protocol.Error{Code: protocol.CodeNotFound, Message: fmt.Sprintf(format, args...)}
}
