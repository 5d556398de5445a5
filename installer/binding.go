package installer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

func bindingSecretPrefix(dependent string) string { return "binding." + dependent + "." }

// dependentOfSecret returns the dependent whose binding a generated secret is of, if it is of one.
func dependentOfSecret(name string) (string, bool) {
	rest, isBinding := strings.CutPrefix(name, "binding.")
	dependent, _, hasName := strings.Cut(rest, ".")
	return dependent, isBinding && hasName
}

// serving returns the release whose code serves the member's dependents.
func (m *member) serving() *release { return cmp.Or(m.target, m.current) }

// binds reports whether the member makes bindings in this transaction.
func (m *member) binds() bool {
	return !m.key.ClusterScoped() && !m.op.Removes() && m.op != state.OpAbandon && m.serving() != nil && m.serving().handles(protocol.EntryBind)
}

// bindKnown brings up to date the bindings that there are, if the provider has
// a new revision, and makes those that the plan showed.
func (r *run) bindKnown(ctx context.Context) error {
	if !r.binds() {
		return nil
	}
	var dependents []string
	for _, binding := range r.record.Bindings {
		leaving := slices.ContainsFunc(r.dependents, func(d *member) bool { return d.key.Name == binding.Dependent && d.op.Removes() })
		if !binding.Released && !leaving && r.target != nil {
			dependents = append(dependents, binding.Dependent)
		}
	}
	// A rollback may bring back data from before a binding, but must work with no program too.
	if len(dependents) > 0 && r.backward() && !r.canRun(ctx, r.target) {
		r.world.tell(newsWarning, fmt.Sprintf("the bindings of %s are not renewed, as the program of %s doesn't run: reinstall any that stops working",
			strings.Join(dependents, ", "), r.target.Version))
		dependents = nil
	}
	if r.planned.run != r {
		dependents = append(dependents, slices.Sorted(maps.Keys(r.planned.bound))...)
	}
	for _, dependent := range dependents {
		if _, err := r.bind(ctx, dependent); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) canRun(ctx context.Context, rel *release) bool {
	if r.in.NoHooks {
		return false
	}
	_, err := r.in.findPackage(ctx, rel)
	return err == nil
}

// bind runs the provider's code for a dependent, once in a pass.
func (r *run) bind(ctx context.Context, dependent string) (*product, error) {
	r.bindMu.Lock()
	defer r.bindMu.Unlock()
	if made := r.bound[dependent]; made != nil {
		return made, nil
	}
	stored := r.record.Binding(dependent)
	if made, err := r.pausedBinding(ctx, stored); made != nil || err != nil {
		return made, err
	}
	if stored == nil {
		r.world.tell(newsWork, "bind "+dependent)
	} else if stored.Released {
		r.world.tell(newsWork, "bind "+dependent+", to any data that was kept for it")
	}
	// What the code makes is kept even if the change is undone, so a purge must be able to find it.
	if r.ledger.Binding(dependent) == nil {
		err := r.world.journal(ctx, func(record *state.Record) {
			record.Bindings = append(record.Bindings, state.Binding{Dependent: dependent, Released: true})
		})
		if err != nil {
			return nil, err
		}
	}
	start := protocol.Start{Entry: protocol.EntryBind, Binding: &protocol.Binding{Dependent: dependent}}
	s, err := r.call(ctx, r.serving(), start, state.BindingScope(dependent))
	if err != nil {
		return nil, fmt.Errorf("binding %s: %w", dependent, err)
	}
	if r.bound == nil {
		r.bound = map[string]*product{}
	}
	r.bound[dependent] = &s.product
	return &s.product, nil
}

// unbindLeavers runs the provider's code for each dependent that has gone, or no longer asks for its binding.
func (r *run) unbindLeavers(ctx context.Context) error {
	for _, dependent := range r.dependents {
		name, purge := dependent.key.Name, dependent.op == state.OpPurge
		stored := r.record.Binding(name)
		// A dependent that changes nothing has only its plan's pass, which says the same.
		leaves := dependent.op.Removes() || dependent.target != nil && !slices.Contains(dependent.run.result.boundTo, r.key.Name) &&
			(dependent.run != dependent.planned.run || !dependent.planned.cutShort)
		if r.unwinding || r.current == nil || stored == nil || !leaves || stored.Released && !purge {
			continue
		}
		if purge {
			r.world.tell(newsWork, "unbind "+name+", and delete its data")
		} else {
			r.world.tell(newsWork, "unbind "+name+", and keep its data")
		}
		if err := r.unbind(ctx, name, purge); err != nil {
			return withHint(ctx, fmt.Errorf("unbinding %s: %w", name, err), "--no-hooks", "To go on without the provider's code, add --no-hooks")
		}
	}
	return nil
}

func (r *run) unbind(ctx context.Context, dependent string, purge bool) error {
	// Without its code the data stays, so the binding must stay known.
	purge = purge && !r.in.NoHooks
	if purge {
		if err := r.passNoReturn(ctx, state.PurgeBegun+" of "+dependent); err != nil {
			return err
		}
	}
	// A removal that is resumed as a purge has already run the code, but not to delete the data.
	ranAlready := r.ledger.Pending.Pruning && (!purge || r.op.Removes())
	if !r.in.NoHooks && r.op != state.OpPurge && !ranAlready && r.serving().handles(protocol.EntryUnbind) {
		start := protocol.Start{Entry: protocol.EntryUnbind, Binding: &protocol.Binding{Dependent: dependent, Purge: purge}}
		if _, err := r.call(ctx, r.serving(), start, state.BindingScope(dependent)); err != nil && !errors.Is(err, errUnforeseen) {
			return err
		}
	}
	if r.released == nil {
		r.released = map[string]bool{}
	}
	r.released[dependent] = purge
	delete(r.bound, dependent)
	var named []string
	if !purge {
		named = r.record.Binding(dependent).Output.Steps
	}
	// Unbind's own steps last for that one run.
	r.ledger.DropSteps(func(s state.Step) bool {
		return s.Scope == state.BindingScope(dependent) && !slices.Contains(named, s.Name)
	})
	if purge {
		return r.world.deleteSecrets(ctx, bindingSecretPrefix(dependent))
	}
	return nil
}

// bindings returns what the record's bindings are once this pass commits. It is never nil.
func (r *run) bindings() []state.Binding {
	bindings := []state.Binding{}
	for _, binding := range r.record.Bindings {
		purged, released := r.released[binding.Dependent]
		if released || r.op.Removes() && !r.unwinding {
			binding = state.Binding{Dependent: binding.Dependent, Released: true}
		}
		if !purged && r.bound[binding.Dependent] == nil {
			bindings = append(bindings, binding)
		}
	}
	for _, dependent := range slices.Sorted(maps.Keys(r.bound)) {
		bindings = append(bindings, state.Binding{Dependent: dependent, Output: r.bound[dependent].output()})
	}
	return bindings
}

// bindingObjects returns the objects that the bindings had before this pass, and those that they have after it.
func (r *run) bindingObjects() (before []object.ID, after map[object.ID]bool, err error) {
	before, beforeErr := idsOf(objectsOf(r.record.Bindings))
	staying, afterErr := idsOf(objectsOf(r.bindings()))
	return before, setOf(staying), cmp.Or(beforeErr, afterErr)
}

func objectsOf(bindings []state.Binding) []json.RawMessage {
	var objects []json.RawMessage
	for _, binding := range bindings {
		objects = append(objects, binding.Output.Objects...)
	}
	return objects
}
