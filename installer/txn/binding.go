package txn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/state"
)

// dependent is an instance that takes part in its provider's transaction.
type dependent interface {
	// Change returns what becomes of it.
	Change() *Change
	// leaves reports whether it is removed, or has stopped asking for its binding. Its pass must have performed.
	leaves(provider string) bool
}

// Change returns the change that the pass is for.
func (f *Forward) Change() *Change { return f.change }

// Change returns the change that was planned.
func (o *Outcome) Change() *Change { return o.change }

func (f *Forward) leaves(provider string) bool {
	return leaves(f.change, f.result.BoundTo, f.cutShort, provider)
}

func (o *Outcome) leaves(provider string) bool {
	return leaves(o.change, o.boundTo, o.cutShort, provider)
}

func leaves(c *Change, boundTo []string, cutShort bool, provider string) bool {
	if c.Op.Removes() {
		return true
	}
	return c.Target != nil && !cutShort && !slices.Contains(boundTo, provider)
}

// Bound returns, by dependent, what the pass has made for its bindings. No dependent may be running.
func (f *Forward) Bound() map[string]*effects.Product { return f.bound }

// bindKnown brings the existing bindings up to date if the provider has a new revision, and makes those that the plan showed.
func (f *Forward) bindKnown(ctx context.Context) error {
	c := f.change
	if !c.Binds() {
		return nil
	}
	var names []string
	for _, binding := range c.Record.Bindings {
		removed := slices.ContainsFunc(f.dependents, func(d dependent) bool {
			return d.Change().Key.Name == binding.Dependent && d.Change().Op.Removes()
		})
		if c.Target != nil && !binding.Released && !removed {
			names = append(names, binding.Dependent)
		}
	}
	// A rollback may bring back data from before a binding, but it must work with no program too.
	if len(names) > 0 && c.Backward() && !f.canRun(ctx, c.Target) {
		f.backend.Warn(fmt.Sprintf("the bindings of %s are not renewed, as the program of %s doesn't run: reinstall any that stops working",
			strings.Join(names, ", "), c.Target.Version))
		names = nil
	}
	if f.plan != nil {
		names = append(names, slices.Sorted(maps.Keys(f.plan.bindings))...)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, name := range names {
		if _, err := f.bind(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

func (f *Forward) canRun(ctx context.Context, rel *instance.Release) bool {
	return !f.env.Options.NoHooks && f.hasPackage(ctx, rel)
}

// bind runs the provider's code for a dependent, once in a pass. The caller holds f.mu.
func (f *Forward) bind(ctx context.Context, dependent string) (state.Output, error) {
	c := f.change
	if made := f.bound[dependent]; made != nil {
		return made.Output(), nil
	}
	stored := c.Record.Binding(dependent)
	switch {
	case stored == nil:
		f.backend.Work("bind " + dependent)
	case stored.Released:
		f.backend.Work("bind " + dependent + ", to any data that was kept for it")
	case c.Record.Paused && c.Op == state.OpBind:
		// Running its code would undo hand edits of the binding's objects. The redactor must still learn their secrets.
		_, err := c.Secrets.Exists(ctx)
		return stored.Output, err
	}
	// What the code makes is kept even if the change is undone, so a purge must be able to find it.
	if f.journal.Record().Binding(dependent) == nil {
		err := f.journal.Update(ctx, func(record *state.Record) {
			record.Bindings = append(record.Bindings, state.Binding{Dependent: dependent, Released: true})
		})
		if err != nil {
			return state.Output{}, err
		}
	}
	made, err := f.runBindingCode(ctx, protocol.EntryBind, protocol.Binding{Dependent: dependent, Remake: f.remakesBindings})
	if err != nil {
		return state.Output{}, fmt.Errorf("binding %s: %w", dependent, err)
	}
	f.bound[dependent] = &made
	return made.Output(), nil
}

// runBindingCode follows the instance's own program, and so sees what that has just exported.
func (f *Forward) runBindingCode(ctx context.Context, entry protocol.Entry, binding protocol.Binding) (effects.Product, error) {
	call := effects.Call{
		Release: f.change.Serving(), Start: protocol.Start{Entry: entry, Binding: &binding},
		Steps: state.BindingScope(binding.Dependent), Exports: f.exports(),
	}
	if f.change.Op.Removes() {
		call.Exports = f.runner.LastExports(call.Release)
	}
	return f.runner.Run(ctx, call)
}

// unbindLeavers runs the provider's code for each dependent that has gone, or no longer asks for its binding.
func (f *Forward) unbindLeavers(ctx context.Context) error {
	c := f.change
	for _, d := range f.dependents {
		name, purge := d.Change().Key.Name, d.Change().Op == state.OpPurge
		stored := c.Record.Binding(name)
		if c.Current == nil || stored == nil || !d.leaves(c.Key.Name) {
			continue
		}
		switch {
		case purge:
			f.backend.Work("unbind " + name + ", and delete its data")
		case stored.Released:
			continue
		default:
			f.backend.Work("unbind " + name + ", and keep its data")
		}
		// Without its code the data stays, so the binding must stay known.
		if err := f.unbind(ctx, *stored, purge && !f.env.Options.NoHooks); err != nil {
			return effects.WithHint(ctx, fmt.Errorf("unbinding %s: %w", name, err), "--no-hooks", "To go on without the provider's code, add --no-hooks")
		}
	}
	return nil
}

func (f *Forward) unbind(ctx context.Context, stored state.Binding, purge bool) error {
	c, name := f.change, stored.Dependent
	// The steps of the unbind code last for one run of it, and those of the bind code until a purge.
	isUnbindStep := func(step state.Step) bool {
		return step.Scope == state.BindingScope(name) && !slices.Contains(stored.Output.Steps, step.Name)
	}
	pending := f.journal.Pending()
	purgeIsNew := purge && !slices.Contains(pending.PurgedBindings, name)
	// Pruning follows the unbind code. But if a removal is resumed as a purge, that code has only run to keep the data.
	ranAlready := pending.Pruning && !purge
	if purgeIsNew {
		err := f.journal.Update(ctx, func(record *state.Record) {
			record.DropSteps(isUnbindStep)
			record.Pending.PurgedBindings = append(record.Pending.PurgedBindings, name)
			record.Pending.NoReturn = cmp.Or(record.Pending.NoReturn, state.PurgeBegun+" of "+name)
		})
		if err != nil {
			return err
		}
	}
	// A provider that is purged itself deletes all its data at once, and one that is half removed has nothing left to run the code on.
	halfRemoved := pending.Pruning && c.Op.Removes()
	needsCode := !f.env.Options.NoHooks && c.Op != state.OpPurge && !halfRemoved && !ranAlready
	if needsCode && c.Serving().Handles(protocol.EntryUnbind) {
		_, err := f.runBindingCode(ctx, protocol.EntryUnbind, protocol.Binding{Dependent: name, Purge: purge})
		if err != nil && !errors.Is(err, effects.ErrUnforeseen) {
			return err
		}
	}
	f.released[name] = purge
	delete(f.bound, name)
	if !purge {
		f.journal.Record().DropSteps(isUnbindStep)
		return nil
	}
	f.journal.Record().DropSteps(func(step state.Step) bool { return step.Scope == state.BindingScope(name) })
	return f.backend.DeleteSecrets(ctx, secret.BindingPrefix(name))
}

// Bindings returns what the record's bindings are once this pass commits. It is never nil.
func (f *Forward) Bindings() []state.Binding {
	bindings := []state.Binding{}
	for _, binding := range f.journal.Record().Bindings {
		purged, released := f.released[binding.Dependent]
		if released || f.change.Op.Removes() {
			binding = state.Binding{Dependent: binding.Dependent, Released: true}
		}
		if !purged && f.bound[binding.Dependent] == nil {
			bindings = append(bindings, binding)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(f.bound)) {
		bindings = append(bindings, state.Binding{Dependent: name, Output: f.bound[name].Output()})
	}
	return bindings
}
