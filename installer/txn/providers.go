package txn

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// StoredProviders answers an instance's binds from its providers' records.
type StoredProviders struct {
	Store    *instance.Store
	Instance state.Key
}

// Offer implements [effects.Providers].
func (s StoredProviders) Offer(ctx context.Context, key state.Key, _ protocol.Entry) (effects.Offer, error) {
	missing := &protocol.Error{Code: protocol.CodeNotFound, Message: key.Name + " is not installed"}
	if key.ClusterScoped() {
		summary, err := s.Store.Records.ClusterSummary(ctx, key.Name)
		if err != nil {
			return effects.Offer{}, err
		}
		if summary == nil || summary.Revision == 0 {
			return effects.Offer{}, missing
		}
		return effects.Offer{Exports: summary.Relations.Exports}, nil
	}
	provider, err := s.Store.Read(ctx, key)
	if err != nil {
		return effects.Offer{}, err
	}
	if provider.Current == nil {
		return effects.Offer{}, missing
	}
	offer := effects.Offer{Exports: provider.Current.Output.Exports}
	if binding := provider.Record.Binding(s.Instance.Name); binding != nil {
		offer.Binding, offer.Data = binding.Output, &state.DataRef{Provider: key.Name, ID: provider.Record.DataID}
		// This tells the redactor the binding's secrets, which the dependent's pods may print.
		_, err = provider.Secrets.Exists(ctx)
	}
	return offer, err
}

// Dependents implements [effects.Providers].
func (s StoredProviders) Dependents(ctx context.Context) ([]string, error) {
	data, err := s.Store.DependentsData(ctx, s.Instance)
	return slices.Sorted(maps.Keys(data)), err
}

// provider is an instance that takes part in a dependent's transaction.
type provider interface {
	// offer returns what it has for a dependent, and whether that may differ in the real run.
	// The error is [effects.ErrUnforeseen] if a plan can't tell at all.
	offer(ctx context.Context, dependent *Change) (offer effects.Offer, provisional bool, err error)
}

// providerLinks answers an instance's binds from the providers that take part in its transaction, or else from their records.
type providerLinks struct {
	StoredProviders
	dependent *Change
	backend   Backend
	// taking maps to nil a provider that is in a cycle with the dependent.
	taking map[state.Key]provider
}

// Offer implements [effects.Providers].
func (l *providerLinks) Offer(ctx context.Context, key state.Key, entry protocol.Entry) (effects.Offer, error) {
	p, takesPart := l.taking[key]
	followsProvider := entry == protocol.EntryInstall || entry == protocol.EntryUpgrade || entry == protocol.EntryCheck
	if !takesPart || !followsProvider {
		return l.StoredProviders.Offer(ctx, key, entry)
	}
	if p == nil {
		return effects.Offer{}, fmt.Errorf("%s and %s depend on each other, and a cycle can't contain a binding", l.dependent.Key.Name, key.Name)
	}
	offer, provisional, err := p.offer(ctx, l.dependent)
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
				pass.dependents = append(pass.dependents, passes[other])
			case outcomes[other] != nil:
				pass.dependents = append(pass.dependents, outcomes[other])
			}
		}
	}
}

// offer implements [provider]. It is called only once the pass has performed, so that only bindings still change.
func (f *Forward) offer(ctx context.Context, dependent *Change) (effects.Offer, bool, error) {
	c := f.change
	if f.exportsUnknown {
		return effects.Offer{}, true, effects.ErrUnforeseen
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	offer := effects.Offer{Exports: f.exports()}
	if !c.Binds() || c.Namespace != dependent.Namespace {
		return offer, f.backend.Provisional(), nil
	}
	binding, err := f.bind(ctx, dependent.Key.Name)
	offer.Binding, offer.Bound = binding, true
	offer.Data = &state.DataRef{Provider: c.Key.Name, ID: f.journal.Record().DataID}
	return offer, f.backend.Provisional(), err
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
	bindings map[string]state.Output
	boundTo  []string
	cutShort bool
	// inUse holds what is kept for a pod.
	inUse sets.Set[object.ID]
}

// Outcome returns what the pass has found. Nothing may use the pass any more.
func (f *Forward) Outcome() *Outcome {
	outcome := &Outcome{change: f.change, exports: f.exports(), bindings: map[string]state.Output{}, boundTo: f.result.BoundTo, cutShort: f.cutShort}
	outcome.inUse = sets.New[object.ID]()
	for _, kept := range f.journal.Record().Kept {
		if kept.InUse {
			outcome.inUse.Insert(kept.ObjectID)
		}
	}
	for dependent, made := range f.bound {
		outcome.bindings[dependent] = made.Output()
	}
	return outcome
}

// offer implements [provider].
func (o *Outcome) offer(_ context.Context, dependent *Change) (effects.Offer, bool, error) {
	c, name := o.change, dependent.Key.Name
	offer := effects.Offer{Exports: o.exports}
	if !c.Binds() || c.Namespace != dependent.Namespace {
		return offer, false, nil
	}
	binding, planned := o.bindings[name]
	if stored := c.Record.Binding(name); !planned && stored != nil && !stored.Released {
		binding, planned = stored.Output, true
	}
	if !planned {
		return offer, false, errors.New("the program binds to it, which the plan didn't show\nRun the command again to see a new plan; if this recurs, the program must act the same on each run")
	}
	offer.Binding, offer.Bound, offer.Data = binding, true, &state.DataRef{Provider: c.Key.Name, ID: c.Record.DataID}
	return offer, false, nil
}
