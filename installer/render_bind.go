package installer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"kpkg.dev/kpkg/hooks/protocol"
	repoindex "kpkg.dev/kpkg/repo-index"
)

// bind sketches the newest provider too, for its exports. What is only recommended counts as absent.
func (r *renderer) bind(ctx context.Context, requirement string, missing protocol.Reply) (protocol.Reply, error) {
	wanted := cmp.Or(r.Package.Requires[requirement], r.Package.Optional[requirement])
	if wanted == "" {
		return missing, nil
	}
	if err := r.needs("bind to " + requirement); err != nil {
		return missing, err
	}
	exports, err := r.sketchProvider(ctx, requirement, wanted)
	if err != nil {
		r.result.Unforeseen = fmt.Sprintf("what %s exports (%v)", requirement, err)
		return missing, errUnforeseen
	}
	return protocol.Reply{Exports: exports}, nil
}

func (r *renderer) sketchProvider(ctx context.Context, name, wanted string) (json.RawMessage, error) {
	if slices.Contains(r.dependents, name) {
		return nil, errors.New("a cycle can't contain a binding")
	}
	pkg, err := r.in.Catalog.Find(ctx, repoindex.Spec{Kind: repoindex.SpecName, Location: name, Range: wanted})
	if err != nil {
		return nil, err
	}
	request := RenderRequest{Package: pkg, Name: name, Namespace: r.Namespace, Facts: r.Facts, Sketch: true, dependents: append(slices.Clone(r.dependents), r.Package.Name)}
	exports := map[string]json.RawMessage{}
	for _, start := range []protocol.Start{{Entry: protocol.EntryInstall}, {Entry: protocol.EntryBind, Binding: &protocol.Binding{Dependent: r.Name}}} {
		if !pkg.Handles(string(start.Entry)) {
			continue
		}
		if start.Exports, err = json.Marshal(exports); err != nil {
			return nil, err
		}
		provider, err := r.in.render(ctx, request, start)
		if err != nil {
			return nil, err
		}
		if provider.result.Unforeseen != "" {
			return nil, errors.New("that depends on " + provider.result.Unforeseen)
		}
		maps.Copy(exports, provider.exports)
		for _, objects := range provider.waves {
			r.result.Bound = append(r.result.Bound, objects...)
		}
	}
	return json.Marshal(exports)
}
