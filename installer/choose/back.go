package choose

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/state"
)

// SparingShared drops from an undo's goals the removal of dependencies that others have come to use.
// Its notices name the objects that those stay for. What the replaced instances use now doesn't count.
func SparingShared(ctx context.Context, reader cluster.Reader, s installed.Set, goals []*Goal, replaced ...state.Key) (_ []*Goal, notices []string, err error) {
	removesDependency := func(goal *Goal) bool { return goal.Op == state.OpRemove && goal.Reason == state.ReasonDependency }
	restored := map[state.Key][]object.ID{}
	for _, goal := range goals {
		var uses []installed.Use
		if removesDependency(goal) {
			uses, err = installed.ObjectUses(ctx, reader, goal.Instance)
		} else if goal.Op == state.OpRollback {
			restored[goal.Key], err = goal.Target.IDs()
		}
		if err != nil {
			return nil, nil, err
		}
		s.Unrecorded = slices.Concat(s.Unrecorded, uses)
	}
	stays := func(key state.Key) bool {
		return !slices.Contains(replaced, key) && !slices.ContainsFunc(goals, func(goal *Goal) bool { return goal.Key == key })
	}
	lastingUses := func(provider state.Key) []installed.Use {
		return slices.DeleteFunc(slices.Clone(s.Unrecorded), func(use installed.Use) bool {
			// A rollback may give a route another class, but an object keeps its kind.
			outlastsRollback := !installed.ServesRoutes(use.Through) && slices.Contains(restored[use.User], use.Origin)
			lasts := stays(use.User) || outlastsRollback
			return use.Provider != provider || !lasts
		})
	}
	for {
		i := slices.IndexFunc(goals, func(goal *Goal) bool {
			isUsed := slices.ContainsFunc(s.UsersOf(goal.Key), stays) || len(lastingUses(goal.Key)) > 0
			return removesDependency(goal) && isUsed
		})
		if i < 0 {
			return goals, notices, nil
		}
		notices = append(notices, installed.WhyStaying(lastingUses(goals[i].Key), goals[i].Key)...)
		goals = slices.Delete(goals, i, i+1)
	}
}

// SetRollbackTarget makes a stored revision the change's target.
func (ch Chooser) SetRollbackTarget(ctx context.Context, c *txn.Change, number int) error {
	revision := c.Record.Revision(number)
	if revision == nil {
		var kept []string
		for _, revision := range c.Record.Revisions {
			kept = append(kept, fmt.Sprintf("%d (%s)", revision.Number, revision.Release.Version))
		}
		if number == 0 {
			return fmt.Errorf("%s has no earlier revision to return to", c.Key.Name)
		}
		return fmt.Errorf("%s has no revision %d; its record keeps these: %s", c.Key.Name, number, cmp.Or(strings.Join(kept, ", "), "none"))
	}
	target, err := ch.Store.Release(ctx, c.Record, revision)
	if err != nil {
		return err
	}
	c.Target = target
	if c.Current == nil {
		// The uninstall code has run, so putting the objects back would not be enough.
		c.Op = state.OpInstall
		return c.Admit()
	}
	if c.Target.Package != c.Current.Package && !bothFolders(c.Target.Manifest(), c.Current.Manifest()) {
		return fmt.Errorf("revision %d of %s is of another package, %s\nRemove the instance, and install that one", number, c.Key.Name, c.Target.Package)
	}
	if err := checkRollback(c, number); err != nil {
		return err
	}
	c.Op, c.Restores = state.OpRollback, number
	notDone := func(name string) bool {
		step := c.Record.Step("", name)
		return step == nil || !step.Finished || step.Undoing || step.UndoOwed || step.Revision > number
	}
	notBound := func(provider string) bool {
		now := c.Current.Output
		return !slices.Contains(now.Bound, provider) || !bytes.Equal(now.Requests[provider], target.Output.Requests[provider])
	}
	rebinds := slices.ContainsFunc(target.Output.Bound, notBound)
	c.Replays = c.Record.Revision(number).Moved || slices.ContainsFunc(target.Output.Steps, notDone) || rebinds
	return c.Admit()
}

// SetUndoTarget sets a change to reverse its part in a transaction, if it has one left.
func (ch Chooser) SetUndoTarget(ctx context.Context, c *txn.Change, id string) (bool, error) {
	if pending := c.Record.Pending; pending != nil && pending.Transaction == id {
		c.Op = state.OpAbandon
		return true, c.Admit()
	}
	i := slices.IndexFunc(c.Record.History, func(e state.Event) bool { return e.Transaction == id && e.Outcome == state.OutcomeDone })
	if i < 0 {
		return false, nil
	}
	past := c.Record.History[i]
	if past.Operation == state.OpBind {
		return false, nil // bindings follow their dependents
	}
	for _, later := range c.Record.History[i+1:] {
		if later.Outcome == state.OutcomeDone && later.Operation != state.OpRun && later.Operation != state.OpBind {
			return false, fmt.Errorf("%s has changed since, in transaction %s (%s)\nTo return it to a revision all the same, use `kpkg rollback %s REVISION`",
				c.Key.Name, later.Transaction, later.Operation, c.Key.Name)
		}
	}
	switch past.Operation {
	case state.OpRun:
		return false, fmt.Errorf("the action %s has finished, and kpkg can't undo what it did", past.Action)
	case state.OpPurge:
		return false, errors.New("a purge can't be undone: the data and the revisions of " + c.Key.Name + " are gone")
	}
	if past.Adopted > 0 || past.Recovered {
		return false, fmt.Errorf("%s adopted objects that were there before, and undoing that would delete them\nTo let go of the instance and delete nothing, use `kpkg forget %[1]s`", c.Key.Name)
	}
	if past.Operation == state.OpInstall || past.Operation == state.OpRestore && past.FromRevision == 0 {
		c.Op = state.OpRemove
		return true, nil
	}
	if past.FromRevision == 0 {
		return false, nil
	}
	return true, ch.SetRollbackTarget(ctx, c, past.FromRevision)
}
