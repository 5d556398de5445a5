package effects

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/binding"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/state"
)

// bind gives a program what one of its dependencies has for it.
func (h *host) bind(ctx context.Context, call protocol.Bind) (reply protocol.Reply, err error) {
	ask, err := binding.NewAsk(call, h.start.Entry, h.release.Manifest(), h.holdsSecret)
	if err == nil {
		ask.Provider, err = h.providerOf(call.Requirement)
	}
	if err != nil {
		return reply, err
	}
	provider := ask.Provider.From(h.inst.Namespace)
	if slices.Contains(h.made.BoundTo, provider) && !bytes.Equal(h.made.Requests[provider], ask.Request) {
		return reply, fmt.Errorf("the program binds to %s twice, with different requests: send all in one", call.Requirement)
	}
	offer, err := h.runner.Providers.Offer(ctx, ask)
	if err != nil {
		return reply, err
	}
	if offer.Data != nil {
		h.providerData[call.Requirement] = *offer.Data
	}
	if offer.Bound && h.installing() {
		h.made.BoundTo = collect.Union(h.made.BoundTo, []string{provider})
		if ask.Request != nil {
			h.made.Requests = collect.With(h.made.Requests, provider, ask.Request)
		}
	}
	given, err := offer.Secrets()
	if err != nil {
		return reply, err
	}
	h.givenSecrets = append(h.givenSecrets, given...)
	reply.Exports, err = json.Marshal(offer.AllExports())
	return reply, err
}

// providerOf returns the instance that meets a requirement, if the program may bind to it now.
func (h *host) providerOf(requirement string) (state.Key, error) {
	manifest := h.release.Manifest()
	h.made.Asked = append(h.made.Asked, requirement)
	if h.installing() && manifest.Options()[requirement] != "" && h.runner.Relations.Requires[requirement] == "" {
		return state.Key{}, &OptionalError{h.inst.Key, requirement}
	}
	if h.openStep != nil {
		return state.Key{}, errors.New("the program binds inside a step; it must do so on every run, or the binding is let go")
	}
	relations := h.release.Relations
	if h.release == h.runner.Target {
		relations = h.runner.Relations
	}
	key, ok := relations.Met()[requirement]
	if !ok {
		return key, binding.Missing("%s is not provided by an instance that kpkg has installed, so it has no exports", requirement)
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
		h.backend.Warn(fmt.Sprintf("the steps of %s, such as migrations, then count as not done: run them with `kpkg reinstall %[1]s%s`", dependent.Name, dependent.NamespaceFlag()))
	}
	if h.journal.Record().DataID == h.journal.Pending().Transaction {
		return nil
	}
	return h.journal.Update(ctx, func(record *state.Record) { record.ReplaceData(h.stepScope) })
}
