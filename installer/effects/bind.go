package effects

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/state"
)

// bind gives a program what one of its dependencies has for it.
func (h *host) bind(ctx context.Context, requirement string) (protocol.Reply, error) {
	var reply protocol.Reply
	provider, err := h.providerOf(requirement)
	if err != nil {
		return reply, err
	}
	offer, err := h.runner.Providers.Offer(ctx, provider, h.start.Entry)
	if err != nil {
		return reply, err
	}
	if offer.Data != nil {
		h.providerData[requirement] = *offer.Data
	}
	if offer.Bound && h.installing() {
		h.made.BoundTo = collect.Union(h.made.BoundTo, []string{provider.Name})
	}
	ids, err := object.DecodeIDs(offer.Binding.Objects)
	if err != nil {
		return reply, err
	}
	for _, id := range ids {
		if object.KindOf(id) == object.KindSecret {
			h.givenSecrets = append(h.givenSecrets, id.Name)
		}
	}
	exports := map[string]json.RawMessage{}
	maps.Copy(exports, offer.Exports)
	maps.Copy(exports, offer.Binding.Exports)
	reply.Exports, err = json.Marshal(exports)
	return reply, err
}

// providerOf returns the instance that meets a requirement, if the program may bind to it now.
func (h *host) providerOf(requirement string) (state.Key, error) {
	manifest := h.release.Manifest()
	if manifest.Requires[requirement]+manifest.Recommends[requirement]+manifest.Optional[requirement] == "" {
		return state.Key{}, fmt.Errorf("the program asks for %s, which kpkg.yaml doesn't list under requires, recommends or optional", requirement)
	}
	h.made.Asked = append(h.made.Asked, requirement)
	if h.installing() && manifest.Optional[requirement] != "" && h.runner.Relations.Requires[requirement] == "" {
		return state.Key{}, &OptionalError{h.inst.Key, requirement}
	}
	if h.openStep != nil {
		return state.Key{}, errors.New("the program binds inside a step; it must do so on every run, or the binding is let go")
	}
	uses := h.release.Relations.Uses
	if h.release == h.runner.Target {
		uses = h.runner.Relations.Uses
	}
	key, ok := uses[requirement]
	if !ok || !key.Within(h.inst.Namespace) {
		return key, &protocol.Error{Code: protocol.CodeNotFound, Message: requirement + " is not provided by an instance that kpkg has installed, so it has no exports"}
	}
	return key, nil
}

// dataReplaced makes the steps that worked on the instance's data count as not done. It writes no
// dependent's record: each of their steps names the data that it saw, and is compared when it is next met.
func (h *host) dataReplaced(ctx context.Context) error {
	dependents, err := h.runner.Providers.Dependents(ctx)
	if err != nil {
		return err
	}
	for _, dependent := range dependents {
		h.backend.Warn(fmt.Sprintf("the steps of %s, such as migrations, then count as not done: run them with `kpkg reinstall %[1]s -n %s`", dependent, h.inst.Namespace))
	}
	if h.journal.Record().DataID == h.journal.Pending().Transaction {
		return nil
	}
	return h.journal.Update(ctx, func(record *state.Record) {
		record.DataID = record.Pending.Transaction
		record.DropSteps(func(step state.Step) bool {
			_, ofBinding := step.Scope.Dependent()
			open := step.Scope == h.stepScope && !step.Finished
			return ofBinding && !open
		})
	})
}
