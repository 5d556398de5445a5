package installer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/restore"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/state"
)

// Records reads the records in a namespace, or in all if it is empty, and those of the cluster's that the user may.
// It warns of any that is unreadable, and leaves it out.
func (in *Installer) Records(ctx context.Context, namespace string) ([]*state.Record, error) {
	records, unreadable, err := in.store.Records.LoadAll(ctx, namespace)
	if err == nil && namespace != "" && namespace != state.SystemNamespace {
		shared, more, sharedErr := in.store.Records.LoadAll(ctx, state.SystemNamespace)
		records, unreadable = append(records, shared...), append(unreadable, more...)
		if !apierrors.IsForbidden(sharedErr) {
			err = sharedErr
		}
	}
	for _, fault := range unreadable {
		in.report.Warn(fault.Key.Name, "left out, as "+fault.Error())
	}
	return records, err
}

// Rollback plans to return an instance to an earlier revision: the one before the current, if number is zero.
func (in *Installer) Rollback(ctx context.Context, place installed.Place, name string, number int) (*plan.Plan, error) {
	inst, err := installed.LoadPresent(ctx, in.store, place, name)
	if err != nil {
		return nil, err
	}
	c := txn.NewChange(inst)
	if c.Current == nil {
		return nil, fmt.Errorf("%s has no revision to return to: its install never finished\n%s", name, instance.PendingAdvice(c.Key, c.Record.Pending))
	}
	current := c.Record.Current().Number
	switch {
	case c.Record.Pending != nil:
	case number == 0 && c.Record.RolledBack():
		// A retry must not return to the release that the first attempt left.
		return planNothing(c, fmt.Sprintf("%s is already rolled back. To go to another revision, name one from `kpkg history %[1]s%s`", name, c.Key.NamespaceFlag())), nil
	case number == current, number != 0 && number == c.Record.Current().Restores:
		return planNothing(c, fmt.Sprintf("%s is already at revision %d", name, number)), nil
	}
	if number == 0 && c.Record.Pending != nil && c.Record.Pending.Operation != state.OpRollback {
		return nil, &instance.UnfinishedError{Key: c.Key, Pending: c.Record.Pending}
	}
	if number == 0 && c.Record.Pending != nil {
		number = c.Record.Pending.Restores
	}
	if err := in.chooser().SetRollbackTarget(ctx, c, cmp.Or(number, current-1)); err != nil {
		return nil, err
	}
	c.Target.Input.Serves = c.Current.Input.Serves // going back lets no namespace in again, and puts none out
	return in.resolve(ctx, place, []*choose.Goal{{Change: c}}, instance.Settings{})
}

// Undo plans to abandon an unfinished transaction, or to reverse a finished one.
// With no ID it takes the newest that is unfinished, or else the newest. If that is itself an undo that was cut short, it is finished.
func (in *Installer) Undo(ctx context.Context, place installed.Place, id string) (*plan.Plan, error) {
	records, err := in.Records(ctx, place.Namespace)
	if err != nil {
		return nil, err
	}
	transactions := state.Transactions(state.Mirrors(records))
	var tx state.Transaction
	if id != "" {
		tx, err = state.FindTransaction(transactions, id)
	} else {
		tx, err = lastUndoable(transactions, place.Namespace)
		for _, record := range records {
			if pending := record.Pending; err == nil && pending != nil && pending.Transaction == tx.ID && pending.Undoes != "" {
				tx, err = state.FindTransaction(transactions, pending.Undoes)
			}
		}
	}
	if err := cmp.Or(err, restore.WayBack(tx)); err != nil {
		return nil, err
	}
	// The list of members is only a hint: each one's own record says what it took part in.
	members, err := in.loadMembers(ctx, tx)
	if err != nil {
		return nil, err
	}
	var goals []*choose.Goal
	for _, inst := range members {
		c := txn.NewChange(inst)
		if takesPart, err := in.chooser().SetUndoTarget(ctx, c, tx.ID); err != nil {
			return nil, err
		} else if takesPart {
			c.Undoes, goals = tx.ID, append(goals, &choose.Goal{Change: c})
		}
	}
	found, err := installed.List(ctx, in.store, place, true)
	if err != nil {
		return nil, err
	}
	if id == "" {
		if err := checkIsLast(tx, records, found, place.Namespace); err != nil {
			return nil, err
		}
	}
	if err := found.AddUnrecordedUses(ctx, in.store); err != nil {
		return nil, err
	}
	goals, spared, err := choose.SparingShared(ctx, in.store.Cluster, found, goals)
	if err != nil {
		return nil, err
	}
	if len(goals) == 0 {
		return plan.Empty(append(spared, "transaction "+tx.ID+" has left nothing to undo")...), nil
	}
	var parts []string
	for _, part := range tx.Parts {
		if part.Operation != state.OpBind || len(tx.Parts) == 1 {
			parts = append(parts, string(part.Operation)+" of "+part.Name)
		}
	}
	goals[0].Notice = fmt.Sprintf("This undoes transaction %s: %s, by %s.", tx.ID, message.Shorten(strings.Join(parts, ", "), 200), tx.User)
	p, err := in.resolve(ctx, place, goals, instance.Settings{})
	if err == nil {
		p.Notices = append(p.Notices, spared...)
	}
	return p, err
}

// loadMembers loads the instances that took part in a transaction. Of a large one, only the first member's record lists them all.
func (in *Installer) loadMembers(ctx context.Context, tx state.Transaction) ([]instance.Instance, error) {
	var members []instance.Instance
	for keys := tx.Members(); len(members) < len(keys); {
		loaded, err := in.store.LoadEach(ctx, keys[len(members):])
		if err != nil {
			return nil, err
		}
		members = append(members, loaded...)
		var listed []state.Key
		for _, inst := range loaded {
			listed = append(listed, inst.Record.MembersOf(tx.ID)...)
		}
		keys = collect.Union(keys, listed)
	}
	return members, nil
}

// lastUndoable passes over what only touched cluster-scoped instances, or only bound another namespace's dependent: that is undone by its ID.
func lastUndoable(transactions []state.Transaction, namespace string) (state.Transaction, error) {
	for _, outcomes := range [][]state.Outcome{{state.OutcomeUnfinished, state.OutcomeFailed}, {state.OutcomeDone, state.OutcomeUndone}} {
		for _, tx := range slices.Backward(transactions) {
			if slices.ContainsFunc(tx.Parts, func(part state.Part) bool {
				isOthers := part.Operation == state.OpBind && slices.ContainsFunc(part.Members, func(key state.Key) bool { return key.Namespace != namespace })
				hasEnded := part.Outcome == state.OutcomeDone || part.Outcome == state.OutcomeUndone
				passedOver := isOthers && hasEnded
				return part.Namespace == namespace && slices.Contains(outcomes, part.Outcome) && !passedOver
			}) {
				return tx, nil
			}
		}
	}
	return state.Transaction{}, fmt.Errorf("namespace %s has no transaction to undo\nSee `kpkg history`, and name one by its ID", namespace)
}

// checkIsLast refuses to take a transaction for the newest if a record that couldn't be read has a later one.
func checkIsLast(tx state.Transaction, records []*state.Record, found installed.Set, namespace string) error {
	for _, summary := range found.Summaries {
		read := slices.ContainsFunc(records, func(record *state.Record) bool { return record.Key == summary.Key() })
		if !read && !summary.Cluster && summary.Namespace == namespace && summary.Updated.After(tx.Time) {
			return fmt.Errorf("the newest transaction is one of %s, whose record can't be read\nTo undo another, name it by its ID from `kpkg history`", summary.Name)
		}
	}
	return nil
}
