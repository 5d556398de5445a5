package txn

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/binding"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// provider is an instance that takes part in a dependent's transaction.
type provider interface {
	// offer returns what it has for a dependent, and whether that may differ in the real run.
	// The error is [effects.ErrUnforeseen] if a plan can't tell at all.
	offer(ctx context.Context, dependent *Change, ask binding.Ask) (offer binding.Offer, provisional bool, err error)
}

// providerLinks answers an instance's binds from the providers that take part in its transaction, or else from their records.
type providerLinks struct {
	binding.Stored
	dependent *Change
	backend   Backend
	// taking maps to nil a provider that is in a cycle with the dependent.
	taking map[state.Key]provider
}

// Offer implements [binding.Providers].
func (l *providerLinks) Offer(ctx context.Context, ask binding.Ask) (binding.Offer, error) {
	key, entry := ask.Provider, ask.Entry
	p, takesPart := l.taking[key]
	followsProvider := entry == protocol.EntryInstall || entry == protocol.EntryUpgrade || entry == protocol.EntryCheck
	if !takesPart || !followsProvider {
		return l.Stored.Offer(ctx, ask)
	}
	if p == nil && ask.Suggested {
		return l.offerInCycle(ctx, ask)
	}
	if p == nil {
		return binding.Offer{}, fmt.Errorf("%s and %s depend on each other, and a cycle can't contain a binding", l.dependent.Key.Name, key.Name)
	}
	offer, provisional, err := p.offer(ctx, l.dependent, ask)
	switch what := "what " + key.Name + " exports"; {
	case errors.Is(err, effects.ErrUnforeseen) && entry == protocol.EntryCheck:
		return offer, l.backend.ForCheck().Unforeseen(what)
	case errors.Is(err, effects.ErrUnforeseen):
		return offer, l.backend.Unforeseen(what)
	case err != nil:
		return offer, fmt.Errorf("%s: %w", key.Name, err)
	case provisional:
		l.backend.DependsOn(what)
	}
	return offer, nil
}

// offerInCycle answers for a suggested provider that runs after its dependent, as it needs that. An existing binding stays as it is.
func (l *providerLinks) offerInCycle(ctx context.Context, ask binding.Ask) (binding.Offer, error) {
	c, name := l.dependent, ask.Provider.From(l.dependent.Namespace)
	offer, err := l.Stored.Offer(ctx, ask)
	offer.Bound = offer.Data != nil
	sameRequest := c.Current != nil && bytes.Equal(c.Current.Output.Requests[name], ask.Request)
	if !ask.KeepsRequest && (err != nil || !sameRequest) {
		l.backend.Warn(fmt.Sprintf("it can't bind to %s now, as that depends on it and changes too: run `kpkg reinstall %s%s` afterwards", name, c.Key.Name, c.Key.NamespaceFlag()))
	}
	return offer, err
}

// Link tells each forward pass of its providers and dependents. A change with no pass is represented by its plan's outcome, if it has one.
func Link(graph *Graph, passes map[*Change]*Forward, outcomes map[*Change]*Outcome) {
	for c, pass := range passes {
		pass.providers.taking = map[state.Key]provider{}
		for _, other := range graph.Providers(c) {
			switch {
			case other.Op.Removes() || other.Op == state.OpAbandon:
			case !graph.uses(c, other):
				pass.providers.taking[other.Key] = nil
			case passes[other] != nil:
				pass.providers.taking[other.Key] = passes[other]
			default:
				pass.providers.taking[other.Key] = outcomes[other]
			}
		}
		for _, other := range graph.Dependents(c) {
			switch {
			case passes[other] != nil:
				pass.addDependent(other, true, func() ([]string, bool) { return passes[other].result.BoundTo, passes[other].cutShort })
			case outcomes[other] != nil:
				pass.addDependent(other, false, func() ([]string, bool) { return outcomes[other].boundTo, outcomes[other].cutShort })
			}
		}
	}
}

// offer implements [provider]. It is called only once the pass has performed, so that only bindings still change.
func (f *Forward) offer(ctx context.Context, dependent *Change, ask binding.Ask) (binding.Offer, bool, error) {
	c := f.change
	if f.exportsUnknown {
		return binding.Offer{}, true, effects.ErrUnforeseen
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	offer := binding.Offer{Exports: f.exports()}
	if !c.Binds() {
		return offer, f.backend.Provisional(), nil
	}
	wanted, bind := dependent.BindingWith(c.Key), f.server.Bind
	wanted.Request, offer.Bound = ask.Request, true
	if ask.KeepsRequest {
		bind = f.server.Confirm
	}
	made, err := bind(ctx, wanted)
	return offer.With(f.journal.Record(), made), f.backend.Provisional(), err
}

// exports returns what the instance exports after this pass, as far as it knows.
func (f *Forward) exports() map[string]json.RawMessage {
	if f.cutShort && !f.exportsUnknown {
		return f.change.Current.Output.Exports
	}
	return f.result.Exports
}

// Outcome is what a plan's pass found. In the run it stands in for an instance that doesn't change.
type Outcome struct {
	change   *Change
	exports  map[string]json.RawMessage
	bindings map[string]state.Binding
	boundTo  []string
	cutShort bool
	// inUse holds what is kept for a pod.
	inUse sets.Set[object.ID]
}

// Outcome returns what the pass has found. Nothing may use the pass any more.
func (f *Forward) Outcome() *Outcome {
	outcome := &Outcome{change: f.change, exports: f.exports(), bindings: f.server.Bound(), boundTo: f.result.BoundTo, cutShort: f.cutShort}
	outcome.inUse = sets.New[object.ID]()
	for _, kept := range f.journal.Record().Kept {
		if kept.InUse {
			outcome.inUse.Insert(kept.ObjectID)
		}
	}
	return outcome
}

// offer implements [provider].
func (o *Outcome) offer(_ context.Context, dependent *Change, ask binding.Ask) (binding.Offer, bool, error) {
	c := o.change
	offer := binding.Offer{Exports: o.exports}
	if !c.Binds() {
		return offer, false, nil
	}
	made, planned := o.bindings[dependent.BindingWith(c.Key).Dependent]
	if stored := c.Record.BindingOf(dependent.Key, dependent.Namespace); !planned && stored != nil && !stored.Released {
		made, planned = *stored, true
	}
	sameRequest := ask.KeepsRequest || bytes.Equal(made.Request, ask.Request)
	if !planned || !sameRequest {
		return offer, false, errors.New("the program binds to it, which the plan didn't show\nRun the command again to see a new plan; if this recurs, the program must act the same on each run")
	}
	offer.Bound = true
	return offer.With(c.Record, made), false, nil
}
