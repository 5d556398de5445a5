package render

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/binding"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/pkgformat"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// assumeInstalled returns relations in which each required or optional dependency is an instance of its name. What is only recommended or suggested is absent.
func assumeInstalled(manifest pkgformat.Manifest, namespace string) state.Relations {
	relations := state.Relations{Requires: map[string]string{}, Uses: map[string]state.Key{}}
	maps.Copy(relations.Requires, manifest.Optional)
	maps.Copy(relations.Requires, manifest.Requires)
	for name := range relations.Requires {
		relations.Uses[name] = state.Key{Namespace: namespace, Name: name}
	}
	// Those that it doesn't declare are taken to run without kpkg.
	maps.Copy(relations.Requires, manifest.Options())
	return relations
}

// providers answers a bind by sketching the newest release of the provider.
type providers struct {
	renderer  Renderer
	dependent *backend
	// chain names the dependent's package, and those whose sketches led to it.
	chain []string
}

func (p providers) Offer(ctx context.Context, ask binding.Ask) (binding.Offer, error) {
	provider := ask.Provider
	if err := p.dependent.needs("bind to " + provider.Name); err != nil {
		return binding.Offer{}, err
	}
	offer, err := p.sketch(ctx, provider.Name, ask.Request)
	if err != nil {
		return offer, p.dependent.Unforeseen(fmt.Sprintf("what %s exports (%v)", provider.Name, err))
	}
	return offer, nil
}

func (providers) Dependents(context.Context) ([]state.Key, error) { return nil, nil }

func (p providers) sketch(ctx context.Context, name string, request json.RawMessage) (binding.Offer, error) {
	if slices.Contains(p.chain, name) {
		return binding.Offer{}, errors.New("a cycle can't contain a binding")
	}
	dependent := p.dependent.request
	wanted := cmp.Or(dependent.Package.Requires[name], dependent.Package.Optional[name])
	pkg, err := p.renderer.Catalog.Find(ctx, repoindex.Spec{Kind: repoindex.SpecName, Location: name, Range: wanted})
	if err != nil {
		return binding.Offer{}, err
	}
	s, err := p.renderer.newSketch(Request{Package: pkg, Name: name, Namespace: dependent.Namespace, Facts: dependent.Facts, Sketch: true}, p.chain)
	if err == nil {
		err = s.install(ctx)
	}
	var made instance.Product
	if err == nil && s.backend.result.Unforeseen == "" && pkg.Handles(string(protocol.EntryBind)) {
		served := protocol.Binding{Dependent: dependent.Name, Instance: dependent.Name, Namespace: dependent.Namespace, Request: request}
		start := protocol.Start{Entry: protocol.EntryBind, Binding: &served}
		made, err = s.run(ctx, start, state.BindingScope(dependent.Name))
	}
	if err != nil {
		return binding.Offer{}, err
	}
	rendering := s.backend.rendering()
	if rendering.Unforeseen != "" {
		return binding.Offer{}, errors.New("that depends on " + rendering.Unforeseen)
	}
	p.dependent.result.Bound = append(p.dependent.result.Bound, slices.Concat(rendering.Waves...)...)
	return binding.Offer{Exports: s.exports, Binding: made.Output()}, nil
}

// unknownProviders ends a program at its first bind.
type unknownProviders struct{}

func (unknownProviders) Offer(context.Context, binding.Ask) (binding.Offer, error) {
	return binding.Offer{}, effects.ErrUnforeseen
}

func (unknownProviders) Dependents(context.Context) ([]state.Key, error) { return nil, nil }
