package installer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// offer is what a provider has for one dependent.
type offer struct {
	exports map[string]json.RawMessage
	// binding is empty if the provider makes none.
	binding state.Output
	// data is nil too in that case.
	data *state.DataRef
}

// bind answers a dependent's program. Only an install or an upgrade makes a binding; other entry points read it.
func (s *session) bind(ctx context.Context, requirement string) (protocol.Reply, error) {
	var reply protocol.Reply
	manifest := s.rel.input.Metadata.Manifest
	if manifest.Requires[requirement]+manifest.Recommends[requirement]+manifest.Optional[requirement] == "" {
		return reply, fmt.Errorf("the program asks for %s, which kpkg.yaml doesn't list under requires, recommends or optional", requirement)
	}
	s.asked = append(s.asked, requirement)
	if installing := s.entry == protocol.EntryInstall || s.entry == protocol.EntryUpgrade; installing && manifest.Optional[requirement] != "" && s.relations.Requires[requirement] == "" {
		return reply, option{s.key, requirement}
	}
	if s.step != nil {
		return reply, errors.New("the program binds inside a step; it must do so on every run, or the binding is let go")
	}
	uses := s.rel.relations.Uses
	if s.rel == s.target {
		uses = s.relations.Uses
	}
	key, ok := uses[requirement]
	if !ok || !key.Within(s.namespace) {
		return reply, &protocol.Error{Code: protocol.CodeNotFound, Message: requirement + " is not provided by an instance that kpkg has installed, so it has no exports"}
	}
	found, err := s.offerOf(ctx, key)
	if err != nil {
		return reply, err
	}
	if found.data != nil {
		s.data[requirement] = *found.data
	}
	ids, err := idsOf(found.binding.Objects)
	if err != nil {
		return reply, err
	}
	for _, id := range ids {
		if object.KindOf(id) == object.KindSecret {
			s.givenSecrets = append(s.givenSecrets, id.Name)
		}
	}
	exports := map[string]json.RawMessage{}
	maps.Copy(exports, found.exports)
	maps.Copy(exports, found.binding.Exports)
	reply.Exports, err = json.Marshal(exports)
	return reply, err
}

func (s *session) offerOf(ctx context.Context, key state.Key) (offer, error) {
	i := slices.IndexFunc(s.providers, func(m *member) bool { return m.key == key })
	making := s.entry == protocol.EntryInstall || s.entry == protocol.EntryUpgrade
	if i < 0 || !making && s.entry != protocol.EntryCheck || s.providers[i].op.Removes() {
		return s.storedOffer(ctx, key)
	}
	provider := s.providers[i]
	if !slices.Contains(s.uses, provider) {
		return offer{}, fmt.Errorf("%s and %s depend on each other, and a cycle can't contain a binding", s.key.Name, key.Name)
	}
	if provider.run == provider.planned.run && provider.planned.cutShort && provider.planned.changes() {
		return offer{}, s.world.unforeseen("what " + key.Name + " exports")
	}
	found := offer{exports: provider.run.result.exports}
	if provider.run == provider.planned.run && provider.planned.cutShort {
		found.exports = provider.current.output.Exports
	}
	if !provider.binds() || provider.namespace != s.namespace {
		return found, nil
	}
	made, err := provider.run.bind(ctx, s.key.Name)
	if errors.Is(err, errUnforeseen) {
		return found, s.world.unforeseen("what " + key.Name + " exports")
	}
	if err != nil {
		return found, fmt.Errorf("%s: %w", key.Name, err)
	}
	found.binding, found.data = made.output(), provider.run.dataRef()
	if making && !slices.Contains(s.boundTo, key.Name) {
		s.boundTo = append(s.boundTo, key.Name)
	}
	return found, nil
}

func (s *session) storedOffer(ctx context.Context, key state.Key) (offer, error) {
	missing := &protocol.Error{Code: protocol.CodeNotFound, Message: key.Name + " is not installed"}
	if key.ClusterScoped() {
		summary, err := s.in.store.ClusterSummary(ctx, key.Name)
		if err != nil {
			return offer{}, err
		}
		if summary == nil || summary.Revision == 0 {
			return offer{}, missing
		}
		return offer{exports: summary.Relations.Exports}, nil
	}
	provider, err := s.in.read(ctx, key)
	if err != nil {
		return offer{}, err
	}
	if provider.current == nil {
		return offer{}, missing
	}
	found := offer{exports: provider.current.output.Exports}
	if binding := provider.record.Binding(s.key.Name); binding != nil {
		found.binding, found.data = binding.Output, &state.DataRef{Provider: key.Name, ID: provider.record.DataID}
		// The dependent's pods may print the binding's secrets.
		_, err = provider.vault.exists(ctx)
	}
	return found, err
}
