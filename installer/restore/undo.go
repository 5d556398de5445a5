package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"kpkg.dev/kpkg/backups/archive"
	"kpkg.dev/kpkg/installer/backup"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// undoCopy is the backup of what a restore replaces.
type undoCopy struct {
	// keys lists the instances that are yet to be saved.
	keys []state.Key
	// untouched lists the providers whose data stays out of the copy.
	untouched []state.Key
	// address is set once there is a copy.
	address string
	// forgone says that data is replaced with no copy.
	forgone bool

	once    sync.Once
	failure error
}

// planUndo decides what must be saved first, and refuses to replace data that can't be.
func (r *Restorer) planUndo(ctx context.Context, loads map[state.Key]*load) error {
	r.undo = undoCopy{untouched: untouchedProviders(loads)}
	// begun is the transaction of a restore that is pending.
	begun := ""
	for _, l := range loads {
		if l.hasBegun() {
			pending := l.change.Record.Pending
			begun, r.undo.address = pending.Transaction, cmp.Or(r.undo.address, pending.Restore.Undo)
		}
	}
	var keys []state.Key
	for _, key := range slices.SortedFunc(maps.Keys(loads), state.Key.Compare) {
		l := loads[key]
		if l.hasBegun() {
			l.replaces = l.change.Record.Pending.Restore.Replaces
			r.undo.forgone = r.undo.forgone || l.replaces
			continue
		}
		obstacle, err := l.unsavable(ctx, loads)
		if err != nil {
			return err
		}
		l.replaces = obstacle != "" || l.isWhole() && l.change.Current != nil
		switch {
		case !l.replaces:
		case r.SaveUndo == nil:
			r.undo.forgone = true
		case obstacle != "":
			return fmt.Errorf("%s, so the restore would replace data that can't be saved first\nIf its app is removed, install that again first. Or restore into another namespace; or delete that data; or, to save nothing at all, add --no-undo", obstacle)
		default:
			keys = append(keys, key)
		}
	}
	// A run that was killed among its members' journals has saved them all, and has loaded nothing since.
	isUnsaved := func(key state.Key) bool {
		pending := loads[key].change.Record.Pending
		return pending == nil || pending.Restore == nil || pending.Transaction != begun
	}
	if begun != "" && slices.ContainsFunc(keys, isUnsaved) {
		return errors.New("another restore of some of these instances is unfinished\nFinish it, or take it back with `kpkg history undo`, before you restore more")
	}
	if begun == "" {
		r.undo.keys = keys
	}
	return nil
}

// hasBegun reports whether an earlier restore may have loaded part of the instance's data.
func (l *load) hasBegun() bool {
	pending := l.change.Record.Pending
	return pending != nil && pending.Restore != nil && pending.NoReturn != ""
}

// unsavable describes data that the load would replace, and that a backup of the installed instances wouldn't hold. It is empty if there is none.
func (l *load) unsavable(ctx context.Context, loads map[state.Key]*load) (string, error) {
	c := l.change
	// What a restore has left unused is just what its undo loads again.
	undoing := l.restorer.Undoes != ""
	for _, dependent := range slices.Sorted(maps.Keys(l.bindings)) {
		binding := l.bindings[dependent].to
		user := loads[state.ParseKey(binding.String(), c.Key.Namespace)]
		isSaved := user != nil && (user.hasBegun() || user.change.Current != nil && slices.Contains(user.change.Current.Output.Bound, c.Key.From(user.change.Namespace)))
		if c.Record.Binding(dependent) != nil && !isSaved && !undoing {
			return fmt.Sprintf("%s keeps data of %s, which isn't using it", c.Key.Name, binding), nil
		}
	}
	if !l.isWhole() {
		return "", nil
	}
	switch pending := c.Record.Pending; {
	case pending != nil && pending.Restore == nil && pending.Operation != state.OpBind:
		return c.Key.Name + " has an unfinished change, " + instance.DescribePending(pending), nil
	case c.Current == nil && c.LeftData():
		return c.Key.Name + " is removed and has left its data", nil
	case undoing:
		return "", nil
	}
	return l.unsavableClaim(ctx)
}

func (l *load) unsavableClaim(ctx context.Context) (_ string, err error) {
	c, saver := l.change, l.restorer.Saver
	var saved []backup.UsedClaim
	if c.Current != nil && len(l.part.claims) > 0 {
		saved, err = saver.ClaimsOf(ctx, &backup.Subject{Instance: c.Instance})
	}
	if err != nil {
		return "", err
	}
	for _, claim := range l.part.claims {
		live, err := l.liveClaim(ctx, claim.Name)
		if err != nil {
			return "", err
		}
		isSaved := slices.ContainsFunc(saved, func(used backup.UsedClaim) bool { return used.Live.GetName() == claim.Name })
		if live != nil && !isSaved && object.Field[string](live, "spec", "volumeName") != "" {
			return fmt.Sprintf("the claim %s is there, and %s isn't using it", claim.Name, c.Key.Name), nil
		}
	}
	return "", nil
}

// saveUndo makes the copy when it is first called, and returns its address.
func (r *Restorer) saveUndo(ctx context.Context) (string, error) {
	undo := &r.undo
	undo.once.Do(func() {
		if len(undo.keys) == 0 {
			return
		}
		selection, err := backup.Select(ctx, undo.keys, backup.Skip{Providers: undo.untouched}, r.Saver.Store.Read)
		if err == nil {
			undo.address, err = r.SaveUndo(ctx, func(to *archive.Writer) error {
				return r.Saver.Save(ctx, to, selection, &backup.Contents{Namespace: r.Place.Namespace})
			})
		}
		if err != nil {
			undo.failure = fmt.Errorf("the live data can't be saved first: %w\nTo save it elsewhere, add --undo-to; to restore with no way back, add --no-undo", err)
		}
	})
	return undo.address, undo.failure
}

// untouchedProviders returns those that the installed instances use for data that the backup lacks, and that load nothing else.
// The copy leaves them out, so that an undo leaves them alone too.
func untouchedProviders(loads map[state.Key]*load) (keys []state.Key) {
	for _, l := range loads {
		if !l.isWhole() || l.change.Current == nil {
			continue
		}
		for requirement, key := range l.change.Current.Relations.Uses {
			if l.part.lacksDataOf(requirement) && loads[key] == nil {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// Way is how a restore is taken back.
type Way struct {
	Transaction string
	// Copy is the address of the backup to restore, in Namespace.
	Copy, Namespace string
	// Replaced names the instances to restore from it, and Added lists those that the restore installed.
	Replaced []string
	Added    []state.Key
}

// Apply turns a request for the copy into the way back.
func (w *Way) Apply(request *Request) {
	request.Undoes, request.Names, request.Remove = w.Transaction, w.Replaced, w.Added
}

// Error lets a Way end a plan: only the command has the key to the copy.
func (w *Way) Error() string {
	return fmt.Sprintf("transaction %s is a restore, and what it replaced is in %s\nBring that back with `kpkg restore %[2]s -n %[3]s`", w.Transaction, w.Copy, w.Namespace)
}

// WayBack returns a [*Way] for a transaction that is a restore over live data, and another error if that made no copy. It is nil for any other.
func WayBack(tx state.Transaction) error {
	way, replaced := &Way{Transaction: tx.ID}, ""
	for _, part := range tx.Parts {
		if part.Outcome == state.OutcomeUndone {
			continue
		}
		if part.FromRevision == 0 && part.ToVersion != "" {
			way.Added = append(way.Added, keyOf(part))
		}
		if part.Restore == nil {
			continue
		}
		way.Copy, way.Namespace = cmp.Or(way.Copy, part.Restore.Undo), part.Namespace
		if part.FromRevision != 0 {
			way.Replaced = append(way.Replaced, part.Name)
		}
		if part.Restore.Replaces {
			replaced = part.Name
		}
	}
	switch {
	case way.Copy != "":
		return way
	case replaced != "":
		return fmt.Errorf("transaction %s has replaced the data of %s, and made no copy of it, so it can't be undone\nRestore another backup", tx.ID, replaced)
	}
	return nil
}

func keyOf(part state.Part) state.Key {
	key := state.Key{Namespace: state.SystemNamespace, Name: part.Name}
	if !slices.Contains(part.Members, key) {
		key.Namespace = part.Namespace
	}
	return key
}
