package state

import (
	"encoding/json"
	"slices"
	"time"
)

// Bounds on a record's history.
const (
	MaxEvents    = 50
	MaxRevisions = 10
	// maxRevisionBytes bounds the compressed size of revisions beyond the last two.
	maxRevisionBytes = 32 << 20
)

// Operation is what a transaction does to one instance.
type Operation string

// The operations.
const (
	OpInstall   Operation = "install"
	OpUpgrade   Operation = "upgrade"
	OpDowngrade Operation = "downgrade"
	OpReinstall Operation = "reinstall"
	OpRollback  Operation = "rollback"
	OpRemove    Operation = "remove"
	OpPurge     Operation = "purge"
	OpRun       Operation = "run"
	// OpBind changes only a provider's bindings.
	OpBind Operation = "bind"
	// OpAbandon unwinds a pending change. It is never itself pending.
	OpAbandon Operation = "abandon"
)

// Removes reports whether the instance is gone after the operation.
func (op Operation) Removes() bool { return op == OpRemove || op == OpPurge }

// Pending is the intent and the journal of a change that has not ended.
type Pending struct {
	Transaction string `json:"transaction"`
	// Members lists the transaction's instances. The first one's record decides the commit.
	Members []Key `json:"members"`
	// MoreMembers counts those that Members leaves out, and that only the first one's record lists. See [ListMembers].
	MoreMembers int       `json:"moreMembers,omitempty"`
	Operation   Operation `json:"operation"`
	User        string    `json:"user"`
	Started     time.Time `json:"started"`
	// Target is the revision being made. An action has none, and a removal only
	// that of an unfinished change which it replaced, and whose steps it must undo.
	Target *Revision `json:"target,omitempty"`
	// Restores is the number of the revision that a rollback returns to.
	Restores int `json:"restores,omitempty"`
	// Undoes is the transaction that `history undo` is reversing.
	Undoes string `json:"undoes,omitempty"`
	// Action is the name of the action that is run.
	Action string   `json:"action,omitempty"`
	Args   []string `json:"args,omitempty"`
	// Redo is the step that the user wants run again, and Redone says that it has been.
	Redo   StepRef `json:"redo,omitzero"`
	Redone bool    `json:"redone,omitempty"`
	// Recovers says that the change rebuilds a lost record.
	Recovers bool `json:"recovers,omitempty"`
	// Touched lists the objects that may have been written, each before its write.
	Touched []ObjectID `json:"touched,omitempty"`
	// Adopted holds the objects that the change has taken over, as they were before.
	Adopted []json.RawMessage `json:"adopted,omitempty"`
	// Overwritten holds the objects that the change has patched, or has written over the edits of others, as they were before.
	Overwritten []json.RawMessage `json:"overwritten,omitempty"`
	// Unapproved holds what the change stopped short of, as its plan could not foresee it. The next plan calls it out.
	Unapproved []string `json:"unapproved,omitempty"`
	// PurgedBindings names the dependents whose data the change has begun to delete.
	PurgedBindings []string `json:"purgedBindings,omitempty"`
	// TakenBack holds what the change has taken off the list of kept data. It goes back there unless the change commits.
	TakenBack []KeptObject `json:"takenBack,omitempty"`
	// Renewed holds an action's new values for generated secrets.
	Renewed  map[string]string `json:"renewed,omitempty"`
	NoReturn string            `json:"noReturn,omitempty"`
	// Restore is set if the change installs a release from a backup. Loaded may also be for a provider that only takes its dependents' data.
	Restore *Restore `json:"restore,omitempty"`
	Loaded  Loaded   `json:"loaded,omitzero"`
	// Rotation is set if the change renews the generated secrets that Args names.
	Rotation *Rotation `json:"rotation,omitempty"`
	// Failure is set when the change failed, as opposed to being cut short.
	Failure string `json:"failure,omitempty"`
	// Bindings, if not nil, is what the record's bindings become.
	Bindings []Binding `json:"bindings,omitzero"`
	// Pruning says that the program has run to its end, and deletion has begun.
	Pruning bool `json:"pruning,omitempty"`
	// Prepared says that all work is done, and only the commit is missing.
	Prepared bool `json:"prepared,omitempty"`
}

// PurgeBegun is the point of no return of a purge.
const PurgeBegun = "it has begun to delete the data"

// Purging reports whether the change is a purge that may have deleted data.
func (p *Pending) Purging() bool { return p != nil && p.Operation == OpPurge && p.Pruning }

// Outcome says how a transaction ended.
type Outcome string

// The outcomes.
const (
	OutcomeDone Outcome = "done"
	// OutcomeUndone is a change that failed or was abandoned, and was unwound.
	OutcomeUndone Outcome = "undone"
	// OutcomeSuperseded is an unfinished change that gave way to a different one.
	OutcomeSuperseded Outcome = "superseded"
	// OutcomeFailed and OutcomeUnfinished describe a change that is still pending.
	OutcomeFailed     Outcome = "failed"
	OutcomeUnfinished Outcome = "unfinished"
)

// Event is one instance's part in a transaction. It holds no secrets.
type Event struct {
	Transaction string    `json:"transaction"`
	Members     []Key     `json:"members"`
	Operation   Operation `json:"operation"`
	Action      string    `json:"action,omitempty"`
	User        string    `json:"user"`
	Time        time.Time `json:"time"`
	Package     string    `json:"package"`
	// FromRevision and ToRevision are zero where the instance was not installed.
	FromVersion  string  `json:"fromVersion,omitempty"`
	FromRevision int     `json:"fromRevision,omitempty"`
	ToVersion    string  `json:"toVersion,omitempty"`
	ToRevision   int     `json:"toRevision,omitempty"`
	Outcome      Outcome `json:"outcome"`
	Failure      string  `json:"failure,omitempty"`
	// Adopted counts the objects that it took over.
	Adopted int `json:"adopted,omitempty"`
	// Recovered says that it rebuilt a lost record.
	Recovered bool `json:"recovered,omitempty"`
	// Restore is set for [OpRestore].
	Restore *Restore `json:"restore,omitempty"`
}

// Events returns the record's history, oldest first, with the pending change last.
func (r *Record) Events() []Event {
	switch {
	case r.Pending == nil:
		return r.History
	case r.Pending.Failure != "":
		return append(slices.Clone(r.History), r.pendingEvent(OutcomeFailed))
	default:
		return append(slices.Clone(r.History), r.pendingEvent(OutcomeUnfinished))
	}
}

func (r *Record) pendingEvent(outcome Outcome) Event {
	p := r.Pending
	event := Event{
		Transaction: p.Transaction, Members: p.Members, Operation: p.Operation, Action: p.Action,
		User: p.User, Time: p.Started, Package: r.release().Package, Outcome: outcome, Failure: p.Failure, Adopted: len(p.Adopted),
		Recovered: p.Recovers,
	}
	if p.Restore != nil {
		event.Operation, event.Restore = OpRestore, p.Restore
	}
	if current := r.Current(); current != nil {
		event.FromVersion, event.FromRevision = current.Release.Version, current.Number
	}
	if p.Target != nil && !p.Operation.Removes() {
		event.ToVersion = p.Target.Release.Version
		if outcome == OutcomeDone {
			event.ToRevision = p.Target.Number
		}
	}
	return event
}

// release returns the release that best describes the instance.
func (r *Record) release() Release {
	switch {
	case !r.Installed && r.Pending != nil && r.Pending.Target != nil:
		return r.Pending.Target.Release
	case r.Latest() != nil:
		return r.Latest().Release
	case len(r.History) > 0:
		return Release{Package: r.History[len(r.History)-1].Package}
	}
	return Release{}
}

// RolledBack reports whether a rollback made the installed revision.
func (r *Record) RolledBack() bool {
	current := r.Current()
	if current == nil {
		return false
	}
	// An older record says so only in its history.
	return current.Restores != 0 || slices.ContainsFunc(r.History, func(e Event) bool {
		return e.Operation == OpRollback && e.ToRevision == current.Number
	})
}

// Committed reports whether the record has committed the transaction.
func (r *Record) Committed(transaction string) bool {
	return slices.ContainsFunc(r.History, func(e Event) bool {
		return e.Transaction == transaction && e.Outcome == OutcomeDone
	})
}

// Commit makes the pending change the record's present.
func (r *Record) Commit() {
	p := r.Pending
	r.end(OutcomeDone)
	if p.Operation != OpRemove {
		r.Undone = nil
	}
	if p.Bindings != nil {
		r.Bindings = p.Bindings
	}
	switch {
	case p.Operation == OpPurge:
		r.Bindings, r.RemoteProviders, r.Package, r.OtherSteps, r.DataID, r.LastBackup = nil, nil, "", nil, "", BackupMark{}
		r.Installed, r.Held, r.Paused, r.Revisions, r.Steps, r.Kept = false, false, false, nil, nil, nil
	case p.Operation == OpRemove:
		// Undoing the removal needs the last revision, and nothing needs the others.
		r.Installed, r.Held, r.Paused, r.Revisions = false, false, false, r.Revisions[max(0, len(r.Revisions)-1):]
		r.keepPendingSteps()
	case p.Target != nil:
		r.Installed, r.LastRevision, p.Target.Restores = true, p.Target.Number, p.Restores
		if p.Operation != OpRollback {
			p.Target.NoReturn = p.NoReturn
		}
		r.Revisions = boundRevisions(append(r.Revisions, *p.Target))
	}
	r.DropSteps(func(s Step) bool { return s.Scope == ScopeRun || s.Revision > r.LastRevision })
}

// keepPendingSteps keeps the marks of the steps that an unfinished change had finished, and that its removal couldn't undo
// past a point of no return. Their work is in the kept data.
func (r *Record) keepPendingSteps() {
	for i, step := range r.Steps {
		if step.Revision > r.LastRevision && step.Finished && !step.Undoing {
			r.Steps[i].Revision = 0
		}
	}
}

// Supersede ends the pending change, whose objects another will take over.
func (r *Record) Supersede() {
	r.end(OutcomeSuperseded)
	r.DropSteps(func(s Step) bool { return s.Scope == ScopeRun })
}

// Abandon ends the pending change, which has been unwound.
func (r *Record) Abandon() {
	r.end(OutcomeUndone)
	// A binding's steps are not undone, so what they made is kept data.
	for _, step := range r.Steps {
		if dependent, ok := step.Scope.Dependent(); ok && r.Binding(dependent) == nil {
			r.Bindings = append(r.Bindings, Binding{Dependent: dependent, Released: true})
		}
	}
}

func (r *Record) end(outcome Outcome) {
	r.History = append(r.History, r.pendingEvent(outcome))
	r.History = r.History[max(0, len(r.History)-MaxEvents):]
	r.Pending = nil
}

func boundRevisions(revisions []Revision) []Revision {
	size := 0
	for count := 1; count <= len(revisions); count++ {
		revision := revisions[len(revisions)-count]
		size += revision.Input.Size + revision.Output.Size
		tooLarge := count > 2 && size > maxRevisionBytes
		if count > MaxRevisions || tooLarge {
			return revisions[len(revisions)-count+1:]
		}
	}
	return revisions
}
