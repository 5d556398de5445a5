// Package phase says how far a record's change has come, and what becomes of a new command. It is pure.
package phase

import (
	"fmt"
	"slices"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/state"
)

// Phase is how far a record's change has come. It is derived from the record, and not stored.
type Phase string

// The phases. All but the first two have a pending change, which is either running or was cut short.
const (
	// Absent is an instance that was never installed, or is removed.
	Absent    Phase = "absent"
	Installed Phase = "installed"
	// Applying has declared its intent, and may have written objects. It has begun no step.
	Applying Phase = "applying"
	// Stepping has begun steps, which must be either finished or undone.
	Stepping Phase = "stepping"
	// Pruning has run its program to the end, and has begun to delete what is no longer wanted.
	Pruning Phase = "pruning"
	// Prepared has done all its work, and waits for the first member's commit.
	Prepared Phase = "prepared"
	// NoReturn has passed a point after which it can't be undone.
	NoReturn Phase = "no return"
	// Purging has begun to delete data.
	Purging Phase = "purging"
)

// Of returns a record's phase.
func Of(record *state.Record) Phase {
	pending := record.Pending
	switch {
	case pending == nil && record.Installed:
		return Installed
	case pending == nil:
		return Absent
	case pending.Purging():
		return Purging
	case pending.NoReturn != "":
		return NoReturn
	case pending.Prepared:
		return Prepared
	case pending.Pruning:
		return Pruning
	case hasBegunSteps(record):
		return Stepping
	}
	return Applying
}

// CanUnwind reports whether a change in this phase can be taken back.
func (p Phase) CanUnwind() bool {
	return p == Applying || p == Stepping || p == Pruning || p == Prepared
}

func hasBegunSteps(record *state.Record) bool {
	return len(record.StepsAfter(record.LastRevision)) > 0
}

// Command is a change, as far as [Admit] is concerned.
type Command struct {
	Op state.Operation
	// Target is the release that is to be installed, if any. Its values don't count.
	Target   *state.Release
	Restores int
	Action   *protocol.ActionCall
	// Backup is the ID of the backup that it restores, if it does. Rotates says that Action is a rotation.
	Backup  string
	Rotates bool
}

// Admission is what becomes of a command, given the record that it meets.
type Admission string

// The admissions.
const (
	// Start begins a change where none is pending.
	Start Admission = "start"
	// Resume goes on with the pending change, in its transaction.
	Resume Admission = "resume"
	// Supersede ends the pending change. The new one takes over the objects that it wrote.
	Supersede Admission = "supersede"
	// Abandon unwinds the pending change.
	Abandon Admission = "abandon"
	// Refuse comes with an error that says what the user can do.
	Refuse Admission = "refuse"
)

// Admit decides what becomes of a command. It is pure, and docs/transactions.md has it as a table.
func Admit(record *state.Record, command Command) (Admission, error) {
	phase, key, pending := Of(record), record.Key, record.Pending
	abandons := command.Op == state.OpAbandon
	switch {
	case pending == nil && abandons:
		return Refuse, fmt.Errorf("%s has no unfinished change to abandon", key.Name)
	case pending == nil:
		return Start, nil
	case abandons && phase.CanUnwind():
		return Abandon, nil
	case abandons:
		return Refuse, fmt.Errorf("%s has passed its point of no return in %s\n%s", key.Name, instance.DescribePending(pending), instance.PendingAdvice(key, pending))
	case phase == Purging && command.Op != state.OpPurge:
		// Anything else would go on with part of the data.
		return Refuse, fmt.Errorf("its purge is unfinished, and %s\nFinish it with `kpkg remove --purge %s%s`", state.PurgeBegun, key.Name, key.NamespaceFlag())
	case isSame(pending, command):
		return Resume, nil
	case maySupersede(record, command):
		return Supersede, nil
	}
	return Refuse, &instance.UnfinishedError{Key: key, Pending: pending}
}

// isSame reports whether a command asks for the pending change. A purge resumes a removal, and the reverse.
func isSame(pending *state.Pending, command Command) bool {
	switch {
	case command.Op.Removes() || pending.Operation.Removes():
		return command.Op.Removes() && pending.Operation.Removes()
	case command.Op == state.OpBind:
		return pending.Operation == state.OpBind
	case command.Op == state.OpRun:
		sameCall := pending.Action == command.Action.Name && slices.Equal(pending.Args, command.Action.Args)
		return sameCall && command.Rotates == (pending.Rotation != nil)
	case pending.Target == nil || command.Target == nil, backupOf(pending) != command.Backup:
		return false
	}
	return instance.SameBuild(pending.Target.Release, *command.Target) && pending.Restores == command.Restores
}

func backupOf(pending *state.Pending) string {
	if pending.Restore == nil {
		return ""
	}
	return pending.Restore.Backup
}

// maySupersede reports whether a different operation may take the place of a record's pending change.
func maySupersede(record *state.Record, command Command) bool {
	pending, op := record.Pending, command.Op
	switch {
	case op.Removes():
		return true // a removal undoes the pending steps first
	case op == state.OpRun, op == state.OpBind:
		return false // these rely on the installed revision being whole
	case pending.Restore != nil:
		return command.Backup != "" // anything else would serve part of the data
	case pending.Rotation != nil && pending.NoReturn != "":
		return false // only the journal has both passwords
	}
	uninstalled := pending.Operation.Removes() && pending.Pruning
	strandsSteps := hasBegunSteps(record) && !uninstalled
	if Of(record) != NoReturn {
		return !strandsSteps
	}
	// A rollback has undone steps that the installed revision relies on, and an action holds a secret's new value.
	if pending.Operation == state.OpRollback || len(pending.Renewed) > 0 {
		return false
	}
	// The only way is forward, perhaps to a release that mends the fault.
	return op != state.OpRollback || !strandsSteps
}
