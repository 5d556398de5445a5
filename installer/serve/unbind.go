package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/state"
)

// UnbindLeavers runs the provider's code for each dependent that has gone, or no longer asks for its binding.
func (s *Server) UnbindLeavers(ctx context.Context) error {
	if s.Provider.Current == nil {
		return nil
	}
	for _, stored := range s.Provider.Record.Bindings {
		d := s.dependent(stored)
		leaves := d.Leaves != nil && d.Leaves()
		_, isBound := s.bound[stored.Dependent]
		if !leaves && (isBound || !s.hasLapsed(stored)) {
			continue
		}
		if stored.Unclaimed {
			stored.Remote = d.Binding.Remote // the code is told whose data it deletes
		}
		purge := d.Op == state.OpPurge
		switch {
		case purge:
			s.Backend.Work("unbind " + stored.String() + ", and delete its data")
		case stored.Released:
			continue
		default:
			s.Backend.Work("unbind " + stored.String() + ", and keep its data")
		}
		// Without its code the data stays, so the binding must stay known.
		if err := s.unbind(ctx, stored, purge && !s.NoHooks); err != nil {
			return effects.WithHint(ctx, fmt.Errorf("unbinding %s: %w", stored, err), "--no-hooks", "To go on without the provider's code, add --no-hooks")
		}
	}
	return nil
}

func (s *Server) unbind(ctx context.Context, stored state.Binding, purge bool) error {
	name := stored.Dependent
	// The steps of the unbind code last for one run of it, and those of the bind code until a purge.
	isUnbindStep := func(step state.Step) bool {
		return step.Scope == state.BindingScope(name) && !slices.Contains(stored.Output.Steps, step.Name)
	}
	pending := s.Journal.Pending()
	purgeIsNew := purge && !slices.Contains(pending.PurgedBindings, name)
	// Pruning follows the unbind code. But if a removal is resumed as a purge, that code has only run to keep the data.
	ranAlready := pending.Pruning && !purge
	if purgeIsNew {
		err := s.Journal.Update(ctx, func(record *state.Record) {
			record.DropSteps(isUnbindStep)
			record.Pending.PurgedBindings = append(record.Pending.PurgedBindings, name)
			record.Pending.NoReturn = cmp.Or(record.Pending.NoReturn, state.PurgeBegun+" of "+stored.String())
		})
		if err != nil {
			return err
		}
	}
	// A provider that is purged itself deletes all its data at once, and one that is half removed has nothing left to run the code on.
	halfRemoved := pending.Pruning && s.Op.Removes()
	needsCode := !s.NoHooks && s.Op != state.OpPurge && !halfRemoved && !ranAlready
	if needsCode && s.Release.Handles(protocol.EntryUnbind) {
		served := s.Provider.Served(stored)
		served.Purge = purge
		_, err := s.run(ctx, stored, protocol.Start{Entry: protocol.EntryUnbind, Binding: served}, nil)
		if err != nil && !errors.Is(err, effects.ErrUnforeseen) {
			return err
		}
	}
	s.released = collect.With(s.released, name, purge)
	delete(s.bound, name)
	if !purge {
		s.Journal.Record().DropSteps(isUnbindStep)
		return nil
	}
	s.Journal.Record().DropSteps(func(step state.Step) bool { return step.Scope == state.BindingScope(name) })
	return s.Backend.DeleteSecrets(ctx, secret.BindingPrefix(name))
}
