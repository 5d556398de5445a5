package restore

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/state"
)

// attach gives each change that loads data its procedure, once it is known which provider serves which dependent.
func (r *Restorer) attach(ctx context.Context, changes []*txn.Change) error {
	loads := map[state.Key]*load{}
	loadOf := func(key state.Key) *load {
		i := slices.IndexFunc(changes, func(c *txn.Change) bool { return c.Key == key })
		if loads[key] == nil && i >= 0 {
			loads[key] = &load{restorer: r, change: changes[i], bindings: map[string]transfer{}}
			changes[i].Procedure = loads[key]
		}
		return loads[key]
	}
	for _, c := range changes {
		if r.Proof && c.Key.ClusterScoped() {
			return fmt.Errorf("%s is cluster-scoped, and a proof changes nothing outside its own namespace: install that first, or restore on another cluster", c.Key.Name)
		}
		for _, p := range r.parts {
			if p.key == c.Key && c.Backup != "" {
				loadOf(c.Key).part = p
			}
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(r.parts), state.Key.Compare) {
		dependent := r.parts[key]
		if !dependent.whole {
			continue
		}
		if len(dependent.Whole.Skipped) > 0 {
			if err := loads[dependent.key].findGoneData(ctx); err != nil {
				return err
			}
		}
		for requirement, savedKey := range dependent.Relations.Uses {
			saved := r.parts[savedKey]
			if saved == nil || savedKey.ClusterScoped() {
				continue
			}
			if _, hasData := saved.Bindings[saved.NameOf(dependent.Instance)]; saved.Shared && !hasData {
				continue
			}
			chosen, isUsed := loads[dependent.key].change.Relations.Uses[requirement]
			if !isUsed {
				return fmt.Errorf("%s has data in %s, and with these values wouldn't use it\nRestore it as it was, and change that afterwards", key.Name, savedKey.Name)
			}
			if err := addBinding(loadOf(chosen), chosen, saved, loads[dependent.key], requirement); err != nil {
				return fmt.Errorf("%s: %w", key.Name, err)
			}
		}
	}
	return r.planUndo(ctx, loads)
}

// addBinding has the provider that was chosen load a dependent's data, unless that comes with all of its own.
func addBinding(provider *load, chosen state.Key, saved *part, dependent *load, requirement string) error {
	samePackage := provider != nil && provider.change.Serving().Package == saved.Release.Package
	if !samePackage || saved.whole && chosen != saved.key {
		return fmt.Errorf("its data is in %s, of the package %s, and here it would use %s\nRestore it into another namespace", saved.Key.Name, saved.Release.Package, chosen.Name)
	}
	if saved.whole {
		return nil
	}
	moving := transfer{from: saved, savedAs: saved.NameOf(dependent.part.Instance), to: dependent.change.BindingWith(chosen)}
	moving.to.Request = saved.BindingOf(moving.savedAs).Request
	provider.bindings[moving.to.Dependent] = moving
	return cmp.Or(moving.check(provider.change.Record, requirement), checkCanLoad(saved, chosen, provider.change.Serving()))
}

// Notices returns what the plan says of the restore as a whole.
func (r *Restorer) Notices() []string {
	contents := r.Contents
	notices := []string{fmt.Sprintf("This restores %s, made in namespace %s on %s.", r.Address, contents.Namespace, contents.Time.Local().Format("2006-01-02 15:04 MST"))}
	if r.Undoes != "" {
		notices = slices.Insert(notices, 0, "This undoes transaction "+r.Undoes+", a restore, by loading the copy that it made of the data from before.")
		notices = append(notices, r.spared...)
	}
	for _, key := range slices.SortedFunc(maps.Keys(r.parts), state.Key.Compare) {
		p := r.parts[key]
		if p.whole {
			for _, provider := range p.Whole.Skipped {
				notices = append(notices, fmt.Sprintf("The backup lacks what %s kept in %s, so none of that is restored. That takes a backup of namespace %s.", key.Name, provider, provider.Namespace))
			}
		}
		if p.keepsRelease {
			notices = append(notices, fmt.Sprintf("%s keeps its version and its values, as it can't go back to %s in place. For that version, restore into another namespace.", key.Name, p.Release.Version))
		}
	}
	switch undo := &r.undo; {
	case undo.address != "":
		notices = append(notices, "What was there before is in "+undo.address+".")
	case len(undo.keys) > 0:
		notices = append(notices, "It replaces live data, which is first saved in "+r.UndoPlace+", for `kpkg history undo`.")
	case undo.forgone:
		notices = append(notices, "It replaces data of which no copy is made: this can't be undone.")
	}
	if len(r.Names) == 0 && !r.Proof && r.Undoes == "" {
		for _, name := range contents.Schedules {
			notices = append(notices, "The namespace was backed up by "+name+", which a backup leaves out. Install it again if the copy is to have backups.")
		}
	}
	return notices
}
