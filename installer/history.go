package installer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

// Records reads the records in a namespace, or in all if it is empty, and those of the cluster's that the user may.
// It warns of any that is unreadable, and leaves it out.
func (in *Installer) Records(ctx context.Context, namespace string) ([]*state.Record, error) {
	records, unreadable, err := in.store.LoadAll(ctx, namespace)
	if err == nil && namespace != "" && namespace != state.SystemNamespace {
		shared, more, sharedErr := in.store.LoadAll(ctx, state.SystemNamespace)
		records, unreadable = append(records, shared...), append(unreadable, more...)
		if !apierrors.IsForbidden(sharedErr) {
			err = sharedErr
		}
	}
	for _, fault := range unreadable {
		in.report(EventWarning, fault.Key.Name, "left out, as "+fault.Error())
	}
	return records, err
}

// Rollback plans to return an instance to an earlier revision: the one before the current, if number is zero.
func (in *Installer) Rollback(ctx context.Context, place Place, name string, number int) (*Plan, error) {
	m, err := in.loadPresent(ctx, place, name)
	if err != nil {
		return nil, err
	}
	if m.current == nil {
		return nil, fmt.Errorf("%s has no revision to return to: its install never finished\n%s", name, PendingAdvice(m.key, m.record.Pending))
	}
	current := m.record.Current().Number
	switch {
	case m.record.Pending != nil:
	case number == 0 && m.record.RolledBack():
		// A retry must not return to the release that the first attempt left.
		return in.planNothing(m, fmt.Sprintf("%s is already rolled back. To go to another revision, name one from `kpkg history %[1]s%s`", name, namespaceFlag(m.key)))
	case number == current, number != 0 && number == m.record.Current().Restores:
		return in.planNothing(m, fmt.Sprintf("%s is already at revision %d", name, number))
	}
	if number == 0 && m.record.Pending != nil && m.record.Pending.Operation != state.OpRollback {
		return nil, m.unfinishedError()
	}
	if number == 0 && m.record.Pending != nil {
		number = m.record.Pending.Restores
	}
	if err := in.aimBack(ctx, m, cmp.Or(number, current-1)); err != nil {
		return nil, err
	}
	return in.resolve(ctx, place, []*wish{{member: m}}, Settings{})
}

// aimBack makes a stored revision the member's target.
func (in *Installer) aimBack(ctx context.Context, m *member, number int) error {
	revision := m.record.Revision(number)
	if revision == nil {
		var kept []string
		for _, revision := range m.record.Revisions {
			kept = append(kept, fmt.Sprintf("%d (%s)", revision.Number, revision.Release.Version))
		}
		if number == 0 {
			return fmt.Errorf("%s has no earlier revision to return to", m.key.Name)
		}
		return fmt.Errorf("%s has no revision %d; its record keeps these: %s", m.key.Name, number, cmp.Or(strings.Join(kept, ", "), "none"))
	}
	var err error
	if m.target, err = in.storedRelease(ctx, m.record, revision); err != nil {
		return err
	}
	if m.current == nil {
		// The uninstall code has run, so putting the objects back would not be enough.
		m.op = state.OpInstall
		return m.checkPending()
	}
	if m.target.Package != m.current.Package {
		return fmt.Errorf("revision %d of %s is of another package, %s\nRemove the instance, and install that one", number, m.key.Name, m.target.Package)
	}
	m.op, m.restores = state.OpRollback, number
	m.replays = slices.ContainsFunc(m.target.output.Steps, func(name string) bool {
		step := m.record.Step("", name)
		return step == nil || !step.Finished || step.Undoing || step.UndoOwed || step.Revision > number
	}) || slices.ContainsFunc(m.target.output.Bound, func(provider string) bool { return !slices.Contains(m.current.output.Bound, provider) })
	return m.checkPending()
}

// Undo plans to abandon an unfinished transaction, or to reverse a finished one.
// With no ID it takes the newest that is unfinished, or else the newest. If that is itself an undo that was cut short, it is finished.
func (in *Installer) Undo(ctx context.Context, place Place, id string) (*Plan, error) {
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
	if err != nil {
		return nil, err
	}
	var wishes []*wish
	for _, key := range tx.Members() {
		// The list of members is only a hint: each one's own record says what it took part in.
		m, err := in.load(ctx, key)
		if err != nil {
			return nil, err
		}
		if takesPart, err := in.aimAgainst(ctx, m, tx.ID); err != nil {
			return nil, err
		} else if takesPart {
			m.undoes, wishes = tx.ID, append(wishes, &wish{member: m})
		}
	}
	found, err := in.survey(ctx, place, true)
	if err != nil {
		return nil, err
	}
	if id == "" {
		if err := checkIsLast(tx, records, found, place.Namespace); err != nil {
			return nil, err
		}
	}
	if err := in.addUnrecordedUses(ctx, &found); err != nil {
		return nil, err
	}
	if wishes = found.sparingShared(wishes); len(wishes) == 0 {
		return in.plan(ctx, nil, "transaction "+tx.ID+" has left nothing to undo")
	}
	var parts []string
	for _, part := range tx.Parts {
		if part.Operation != state.OpBind || len(tx.Parts) == 1 {
			parts = append(parts, string(part.Operation)+" of "+part.Name)
		}
	}
	wishes[0].notice = fmt.Sprintf("This undoes transaction %s: %s, by %s.", tx.ID, shorten(strings.Join(parts, ", "), 200), tx.User)
	return in.resolve(ctx, place, wishes, Settings{})
}

// lastUndoable passes over what only touched cluster-scoped instances: that is undone by its ID.
func lastUndoable(transactions []state.Transaction, namespace string) (state.Transaction, error) {
	for _, outcomes := range [][]state.Outcome{{state.OutcomeUnfinished, state.OutcomeFailed}, {state.OutcomeDone, state.OutcomeUndone}} {
		for _, tx := range slices.Backward(transactions) {
			if slices.ContainsFunc(tx.Parts, func(part state.Part) bool {
				return part.Namespace == namespace && slices.Contains(outcomes, part.Outcome)
			}) {
				return tx, nil
			}
		}
	}
	return state.Transaction{}, fmt.Errorf("namespace %s has no transaction to undo\nSee `kpkg history`, and name one by its ID", namespace)
}

// checkIsLast refuses to take a transaction for the newest if a record that couldn't be read has a later one.
func checkIsLast(tx state.Transaction, records []*state.Record, found survey, namespace string) error {
	for _, summary := range found.summaries {
		read := slices.ContainsFunc(records, func(record *state.Record) bool { return record.Key == summary.Key() })
		if !read && !summary.Cluster && summary.Namespace == namespace && summary.Updated.After(tx.Time) {
			return fmt.Errorf("the newest transaction is one of %s, whose record can't be read\nTo undo another, name it by its ID from `kpkg history`", summary.Name)
		}
	}
	return nil
}

// aimAgainst sets a member to reverse its part in a transaction, if it has one left.
func (in *Installer) aimAgainst(ctx context.Context, m *member, id string) (bool, error) {
	if pending := m.record.Pending; pending != nil && pending.Transaction == id {
		if pending.NoReturn != "" {
			return false, fmt.Errorf("%s has passed its point of no return in %s\n%s", m.key.Name, DescribePending(pending), PendingAdvice(m.key, pending))
		}
		m.op = state.OpAbandon
		return true, nil
	}
	i := slices.IndexFunc(m.record.History, func(e state.Event) bool { return e.Transaction == id && e.Outcome == state.OutcomeDone })
	if i < 0 {
		return false, nil
	}
	event := m.record.History[i]
	if event.Operation == state.OpBind {
		return false, nil // bindings follow their dependents
	}
	for _, later := range m.record.History[i+1:] {
		if later.Outcome == state.OutcomeDone && later.Operation != state.OpRun && later.Operation != state.OpBind {
			return false, fmt.Errorf("%s has changed since, in transaction %s (%s)\nTo return it to a revision all the same, use `kpkg rollback %s REVISION`",
				m.key.Name, later.Transaction, later.Operation, m.key.Name)
		}
	}
	switch event.Operation {
	case state.OpRun:
		return false, fmt.Errorf("the action %s has finished, and kpkg can't undo what it did", event.Action)
	case state.OpPurge:
		return false, errors.New("a purge can't be undone: the data and the revisions of " + m.key.Name + " are gone")
	}
	if event.Adopted > 0 || event.Recovered {
		return false, fmt.Errorf("%s adopted objects that were there before, and undoing that would delete them\nTo let go of the instance and delete nothing, use `kpkg forget %[1]s`", m.key.Name)
	}
	if event.Operation == state.OpInstall {
		m.op = state.OpRemove
		return true, nil
	}
	if event.FromRevision == 0 {
		return false, nil
	}
	return true, in.aimBack(ctx, m, event.FromRevision)
}

// Run plans one of an instance's actions.
func (in *Installer) Run(ctx context.Context, place Place, name string, call protocol.ActionCall) (*Plan, error) {
	m, err := in.loadPresent(ctx, place, name)
	if err != nil {
		return nil, err
	}
	m.op, m.action = state.OpRun, &call
	if err := m.checkPending(); err != nil {
		return nil, err
	}
	var names, lines []string
	for _, action := range m.current.input.Metadata.Actions {
		names, lines = append(names, action.Name), append(lines, fmt.Sprintf("\n  %s: %s", action.Name, action.Summary))
	}
	switch near := pkgformat.Suggest(call.Name, names); {
	case len(names) == 0:
		return nil, fmt.Errorf("%s %s has no actions", m.current.Package, m.current.Version)
	case slices.Contains(names, call.Name):
		return in.plan(ctx, []*member{m})
	case near != "":
		return nil, fmt.Errorf("%s has no action %q; did you mean %s? It has:%s", name, call.Name, near, strings.Join(lines, ""))
	}
	return nil, fmt.Errorf("%s has no action %q. It has:%s", name, call.Name, strings.Join(lines, ""))
}
