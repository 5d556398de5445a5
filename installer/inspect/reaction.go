package inspect

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/apply"
	"kpkg.dev/kpkg/installer/binding"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// Reaction is what running a dependent again would do, once its provider's exports have changed.
type Reaction int

// The reactions.
const (
	// Unaffected makes nothing of the change, or already is as the new exports would make it.
	Unaffected Reaction = iota
	Outdated
	// Broken is a program that fails with the new exports, and not with the old.
	Broken
	// Unknown is a program that can't be run here, or not to its end.
	Unknown
)

// ExportChange is what a provider has for one dependent, before and after a change. Only Exports and Binding count.
type ExportChange struct {
	Provider      state.Key
	Before, After binding.Offer
}

// Changed names, sorted, the exports that the dependent would see differently.
func (c ExportChange) Changed() []string {
	return differingKeys(c.Before.AllExports(), c.After.AllExports())
}

func differingKeys(a, b map[string]json.RawMessage) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return sameAt(a, b, key) })
}

func sameAt(a, b map[string]json.RawMessage, key string) bool {
	if a[key] == nil || b[key] == nil {
		return a[key] == nil && b[key] == nil
	}
	return object.SameJSON(a[key], b[key])
}

// React finds a dependent's reaction, and for Broken and Unknown the cause. A program is handed all exports at once, so no
// record can say which it uses: its installed program is run with the old ones and the new, against a backend that writes nothing.
func (in Inspector) React(ctx context.Context, dependent state.Key, change ExportChange) (_ Reaction, cause error) {
	in = in.withOwnRedactor()
	inst, err := in.Store.Read(ctx, dependent)
	if err != nil {
		return Unknown, in.Store.Redactor.Error(err)
	}
	if inst.Current == nil || inst.Current.Declarative() {
		return Unaffected, nil // only a program binds
	}
	s := &subject{in: in, inst: &inst, kinds: cluster.NewKinds(in.Client)}
	before, beforeErr := s.rehearse(ctx, change.Provider, change.Before)
	after, afterErr := s.rehearse(ctx, change.Provider, change.After)
	_, fails := errors.AsType[*effects.ProgramError](afterErr)
	recorded := partsOf(inst.Current.Output)
	differing := differingKeys(before.parts, after.parts)
	lagsBehind := slices.ContainsFunc(differing, func(key string) bool { return !sameAt(after.parts, recorded, key) })
	// No record has the commands and requests. If all else is recorded as with the new exports, it last ran with those.
	callsDiffer := len(differing) == 0 && !slices.Equal(before.calls, after.calls)
	switch {
	case fails && beforeErr == nil:
		return Broken, in.Store.Redactor.Error(afterErr)
	case afterErr != nil && beforeErr != nil && !errors.Is(afterErr, effects.ErrUnforeseen):
		return Unknown, in.Store.Redactor.Error(afterErr)
	case lagsBehind || callsDiffer:
		return Outdated, nil
	case errors.Is(afterErr, effects.ErrUnforeseen):
		return Unknown, errors.New("its program needs a result that only a real run has")
	case afterErr != nil:
		return Unknown, in.Store.Redactor.Error(afterErr)
	}
	return Unaffected, nil
}

// rehearsal is what a run of a program would do.
type rehearsal struct {
	// parts is its output, and calls what it does besides, in order.
	parts map[string]json.RawMessage
	calls []string
}

// partsOf divides an output into parts that can be compared one by one.
func partsOf(output state.Output) map[string]json.RawMessage {
	parts := map[string]json.RawMessage{}
	ids, _ := object.DecodeIDs(output.Objects) // a bad record is reported where its objects are used
	for i, id := range ids {
		parts["object "+encode(id)] = output.Objects[i]
	}
	for name, value := range output.Exports {
		parts["export "+name] = value
	}
	for provider, request := range output.Requests {
		parts["request "+provider] = request
	}
	for _, name := range output.Steps {
		parts["step "+name] = json.RawMessage("true")
	}
	for i, note := range output.Notes {
		parts["note "+strconv.Itoa(i)] = json.RawMessage(encode(note))
	}
	for i, patch := range output.Patches {
		parts["patch "+strconv.Itoa(i)] = json.RawMessage(encode(patch))
	}
	return parts
}

func encode[T object.ID | string | state.ObjectPatch | protocol.Exec | protocol.HTTP](value T) string {
	text, _ := json.Marshal(value) // these came from JSON
	return string(text)
}

// rehearse runs the installed program as a reinstall would, with one provider's offer replaced. After an error the result is partial.
func (s *subject) rehearse(ctx context.Context, provider state.Key, offer binding.Offer) (rehearsal, error) {
	config, err := s.backendConfig()
	if err != nil {
		return rehearsal{}, err
	}
	current, backend := s.inst.Current, &dryBackend{Reader: apply.New(config)}
	runner := s.newRunner(config.Journal, backend)
	runner.Target, runner.Relations, runner.NoTranscripts = current, current.Relations, true
	runner.Providers = replacedOffer{runner.Providers, provider, offer}
	start := protocol.Start{Entry: protocol.EntryUpgrade, From: current.Previous()}
	made, err := runner.Run(ctx, effects.Call{Release: current, Start: start, Exports: current.Output.Exports})
	return rehearsal{partsOf(made.Output()), backend.calls}, err
}

// replacedOffer answers binds as its Providers do, but with other exports for one of them.
type replacedOffer struct {
	binding.Providers
	provider state.Key
	offer    binding.Offer
}

func (r replacedOffer) Offer(ctx context.Context, ask binding.Ask) (binding.Offer, error) {
	offer, err := r.Providers.Offer(ctx, ask)
	if ask.Provider == r.provider {
		offer.Exports, offer.Binding = r.offer.Exports, r.offer.Binding
	}
	return offer, err
}
