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

// providers answers a bind by sketching the provider that the request names, or else the newest release of it.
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
	dependent := p.dependent.request
	provider, err := p.requestFor(ctx, name)
	if err != nil {
		return binding.Offer{}, err
	}
	pkg := provider.Package
	if slices.Contains(p.chain, name) || slices.Contains(p.chain, pkg.Name) {
		return binding.Offer{}, errors.New("a cycle can't contain a binding")
	}
	// In the dependent's namespace, its Secrets are where a binding's copies would be.
	provider.Namespace, provider.Facts, provider.Sketch = dependent.Namespace, dependent.Facts, true
	s, err := p.renderer.newSketch(provider, p.chain)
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

func (p providers) requestFor(ctx context.Context, name string) (Request, error) {
	dependent := p.dependent.request
	if named := dependent.Providers[name]; named != nil {
		return *named, nil
	}
	wanted := cmp.Or(dependent.Package.Requires[name], dependent.Package.Optional[name])
	pkg, err := p.renderer.Catalog.Find(ctx, repoindex.Spec{Kind: repoindex.SpecName, Location: name, Range: wanted})
	return Request{Package: pkg, Name: name}, err
}

// unknownProviders ends a program at its first bind.
type unknownProviders struct{}

func (unknownProviders) Offer(context.Context, binding.Ask) (binding.Offer, error) {
	return binding.Offer{}, effects.ErrUnforeseen
}

func (unknownProviders) Dependents(context.Context) ([]state.Key, error) { return nil, nil }
