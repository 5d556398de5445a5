package installer

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/state"
)

// newRun starts a pass over a member, on a copy of its record with the change pending.
func (in *Installer) newRun(m *member, intent state.Pending) (*run, error) {
	ledger, err := m.record.Clone()
	if err != nil {
		return nil, err
	}
	r := &run{member: m, in: in, ledger: ledger, unwinding: m.op == state.OpAbandon}
	m.run = r
	if r.unwinding {
		return r, nil
	}
	intent.Operation, intent.Restores, intent.Undoes, intent.Redo = m.op, m.restores, m.undoes, m.redo
	if m.target != nil {
		if ledger.Package == "" {
			ledger.DataID = intent.Transaction
		}
		ledger.UseStepsOf(m.target.Package)
	}
	if m.recovery != nil {
		// To unwind it would be to delete what was there before.
		intent.Recovers, intent.NoReturn = true, "it rebuilds the record of objects that were there before"
		ledger.Kept = slices.Clone(m.recovery.objects)
	}
	if m.action != nil {
		intent.Action = m.action.Name
		intent.Args = m.action.Args
	}
	if earlier := ledger.Pending; earlier != nil {
		// What the earlier run wrote is this one's to finish or clear away.
		intent.Touched, intent.Adopted = earlier.Touched, earlier.Adopted
		if !m.op.Removes() || m.resumes() || earlier.Target != nil {
			intent.NoReturn = earlier.NoReturn
		}
		if m.op.Removes() {
			intent.Target = earlier.Target
		} else {
			intent.Recovers = earlier.Recovers
		}
		if m.resumes() {
			intent.Renewed, intent.Pruning = earlier.Renewed, earlier.Pruning
			intent.Redone = earlier.Redone && earlier.Redo == intent.Redo
		} else {
			ledger.Supersede()
		}
	}
	ledger.Namespace, ledger.Reason, ledger.Sync, ledger.Pending = m.namespace, m.reason, m.syncer, &intent
	if m.target != nil {
		intent.Target = &state.Revision{Number: ledger.LastRevision + 1, Release: m.target.Release, Relations: m.relations}
	}
	return r, nil
}

// resumes reports whether the member's work is that of its record's pending change.
func (m *member) resumes() bool {
	pending := m.record.Pending
	switch {
	case pending == nil || m.op == state.OpAbandon:
		return false
	case m.op.Removes():
		return pending.Operation.Removes()
	case m.op == state.OpBind:
		return pending.Operation == state.OpBind
	case m.op == state.OpRun:
		return pending.Action == m.action.Name && slices.Equal(pending.Args, m.action.Args)
	}
	return m.unfinished != nil && !pending.Operation.Removes() && m.unfinished.Digest == m.target.Digest && pending.Restores == m.restores
}

// checkPending refuses work that would strand the steps of a different, unfinished change.
func (m *member) checkPending() error {
	pending := m.record.Pending
	if pending == nil || m.resumes() || m.op.Removes() || m.op == state.OpAbandon {
		return nil
	}
	// Past the point of no return the only way is forward, perhaps to a release that mends the fault.
	replaceable := pending.Operation.Removes() && pending.Pruning || len(m.record.StepsAfter(m.record.LastRevision)) == 0 || pending.NoReturn != "" && m.op != state.OpRollback
	if pending.Operation == state.OpRollback && pending.NoReturn != "" {
		replaceable = false // it has undone steps that the installed revision relies on
	}
	if replaceable && m.op != state.OpRun && m.op != state.OpBind && (len(pending.Renewed) == 0 || pending.NoReturn == "") {
		return nil
	}
	return m.unfinishedError()
}

// checkAmendment is for a planned member that resumes its change with other values. It refuses those that would leave a begun step half done.
func (m *member) checkAmendment() error {
	if m.target == nil || !m.resumes() || m.target.sameAs(m.unfinished) {
		return nil
	}
	stranded := slices.ContainsFunc(m.record.StepsAfter(m.record.LastRevision), func(step state.Step) bool {
		return step.Scope == "" && !step.Finished && !slices.Contains(m.planned.result.steps, step.Name)
	})
	if stranded && m.record.Pending.NoReturn == "" {
		return m.unfinishedError()
	}
	m.planned.tell(newsWarning, "these values and patches replace those of the unfinished change")
	return nil
}

func (m *member) unfinishedError() error {
	pending := m.record.Pending
	return fmt.Errorf("%s has an unfinished change: %s\n%s", m.key.Name, DescribePending(pending), PendingAdvice(m.key, pending))
}

// checkPurge refuses all but a purge once one has begun to delete: anything else would go on with part of the data.
func (m *member) checkPurge() error {
	if !m.record.Pending.Purging() || m.op == state.OpPurge {
		return nil
	}
	return fmt.Errorf("its purge is unfinished, and %s\nFinish it with `kpkg remove --purge %s%s`", state.PurgeBegun, m.key.Name, namespaceFlag(m.key))
}

// namespaceFlag is what a command needs to find an instance from any context.
func namespaceFlag(key state.Key) string {
	if key.ClusterScoped() {
		return ""
	}
	return " -n " + key.Namespace
}

// checkWhole refuses to take over one part of an unfinished transaction, as its other parts could then be neither finished nor undone.
func (in *Installer) checkWhole(ctx context.Context, members []*member) error {
	for _, m := range members {
		pending := m.record.Pending
		if pending == nil || m.op.Removes() || m.op == state.OpAbandon {
			continue
		}
		for _, key := range pending.Members {
			if slices.Contains(keysOf(members), key) {
				continue
			}
			// A record that can't be read is no obstacle: its user may never come back.
			if other, err := in.store.Load(ctx, key); err == nil && other.Pending != nil && other.Pending.Transaction == pending.Transaction && !other.Pending.Prepared {
				return fmt.Errorf("%s is part of an unfinished change of %s: %s\n%s", m.key.Name, key.Name, DescribePending(other.Pending), PendingAdvice(key, other.Pending))
			}
		}
	}
	return nil
}

// DescribePending says in a few words what a pending change was doing.
func DescribePending(pending *state.Pending) string {
	what := string(pending.Operation)
	switch {
	case pending.Operation == state.OpRun:
		what = "the action " + strings.Join(append([]string{pending.Action}, pending.Args...), " ")
	case pending.Operation == state.OpBind:
		what = "a change of its bindings, for its dependents"
	case pending.Operation == state.OpInstall:
		what += " of " + pending.Target.Release.Version
	case pending.Target != nil && !pending.Operation.Removes():
		what += " to " + pending.Target.Release.Version
	}
	what += fmt.Sprintf(" (transaction %s, by %s", pending.Transaction, pending.User)
	if pending.Undoes != "" {
		what += ", for `kpkg history undo " + pending.Undoes + "`"
	}
	if len(pending.Members) > 1 {
		names := make([]string, len(pending.Members))
		for i, key := range pending.Members {
			names[i] = key.Name
		}
		what += ", of " + shorten(strings.Join(names, ", "), 200)
	}
	return what + ")"
}

// PendingAdvice says what the user can do about a pending change.
func PendingAdvice(key state.Key, pending *state.Pending) string {
	if pending.NoReturn != "" {
		return "Run the same command again to finish it. It can't be undone, as " + pending.NoReturn
	}
	return fmt.Sprintf("Run the same command again to finish it, or abandon it with `kpkg history undo %s%s`", pending.Transaction, namespaceFlag(key))
}
