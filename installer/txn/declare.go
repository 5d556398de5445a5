package txn

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/phase"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/state"
)

// Intent is what all members of a transaction declare alike.
type Intent struct {
	Transaction string
	// Members lists the instances that change. The first one's record decides the commit.
	Members []state.Key
	User    string
	Started time.Time
}

// ID returns the ID of the transaction that the changes resume or abandon, or else a new one.
// A removal of only some of its members gets a new one, or its commit would count for the prepared ones that it leaves out.
func ID(changes []*Change) string {
	keys := sets.New(Keys(changes)...)
	for _, c := range changes {
		pending := c.Record.Pending
		hasAll := pending != nil && pending.MoreMembers == 0 && keys.HasAll(pending.Members...)
		resumesWhole := c.Resumes() && (!c.Op.Removes() || hasAll)
		if resumesWhole || c.Op == state.OpAbandon {
			return pending.Transaction
		}
	}
	var id [4]byte
	_, _ = rand.Read(id[:]) // it never fails
	return hex.EncodeToString(id[:])
}

// Declare returns a copy of a change's record, with the change pending. It writes nothing.
func Declare(c *Change, intent Intent) (*state.Record, error) {
	admission, err := phase.Admit(c.Record, c.Command())
	if err != nil {
		return nil, err
	}
	record, err := c.Record.Clone()
	if err != nil {
		return nil, err
	}
	if admission != phase.Start {
		record.RestoreKept()
	}
	if admission == phase.Abandon {
		beginUnwinding(record)
		return record, nil
	}
	pending := &state.Pending{
		Transaction: intent.Transaction, User: intent.User, Started: intent.Started,
		Operation: c.Op, Restores: c.Restores, Undoes: c.Undoes, Redo: c.Redo,
	}
	pending.Members, pending.MoreMembers = state.ListMembers(intent.Members, c.Key)
	if c.Action != nil {
		pending.Action, pending.Args = c.Action.Name, c.Action.Args
	}
	if c.Target != nil {
		if record.Package == "" {
			record.DataID = intent.Transaction
		}
		record.UseStepsOf(c.Target.Package)
	}
	if c.Recovery != nil {
		// Unwinding would delete what was there before.
		pending.Recovers, pending.NoReturn = true, "it rebuilds the record of objects that were there before"
		record.Kept = slices.Clone(c.Recovery.Objects)
	}
	if admission != phase.Start {
		inherit(pending, record.Pending, admission)
	}
	if c.Procedure != nil {
		c.Procedure.Declare(pending, record.Pending)
	}
	if admission == phase.Supersede {
		record.Supersede()
	}
	if admission == phase.Resume && c.Target != nil && !c.Target.SameAs(c.Unfinished) {
		// With other values, a chart's hooks are other hooks.
		record.DropHooks()
	}
	if c.Target != nil {
		pending.Target = &state.Revision{Number: record.LastRevision + 1, Release: c.Target.Release, Relations: c.Relations}
		remote := slices.DeleteFunc(c.Relations.AllProviders(), func(key state.Key) bool { return key.Within(c.Namespace) })
		record.RemoteProviders = collect.Union(record.RemoteProviders, remote)
	}
	record.Namespace, record.Reason, record.Sync, record.Pending = c.Namespace, c.Reason, c.Syncer, pending
	return record, nil
}

// inherit gives a change what it must know of the earlier one that it resumes or supersedes.
func inherit(pending, earlier *state.Pending, admission phase.Admission) {
	// What the earlier run wrote is this one's to finish or clear away.
	pending.Touched, pending.Adopted, pending.Overwritten = earlier.Touched, earlier.Adopted, earlier.Overwritten
	removes := pending.Operation.Removes()
	if removes {
		// It must undo the steps of the unfinished release.
		pending.Target = earlier.Target
	} else {
		pending.Recovers = earlier.Recovers
	}
	// An action's point of no return doesn't bind a removal.
	if !removes || admission == phase.Resume || earlier.Target != nil {
		pending.NoReturn = earlier.NoReturn
	}
	if admission == phase.Resume {
		pending.Renewed, pending.Pruning = earlier.Renewed, earlier.Pruning
		pending.Unapproved, pending.PurgedBindings = earlier.Unapproved, earlier.PurgedBindings
		pending.Redone = earlier.Redone && earlier.Redo == pending.Redo
	}
}

// beginUnwinding takes back what a record says of work being done, as that work is about to be undone.
// If the unwinding is cut short and the change resumed, the change then does it all again.
func beginUnwinding(record *state.Record) {
	record.Pending.Prepared = false
	if record.Pending.Operation.Removes() || record.Pending.Operation == state.OpBind {
		record.Pending.Pruning = false
	}
}

// CheckWhole refuses to take over only part of an unfinished transaction, as the rest could then be neither finished nor undone with it.
// A removal may, since it must always be possible.
func CheckWhole(ctx context.Context, store *instance.Store, changes []*Change) error {
	type reading struct {
		transaction string
		key         state.Key
		listsMore   bool
	}
	keys, checked := sets.New(Keys(changes)...), sets.New[reading]()
	for _, c := range changes {
		pending := c.Record.Pending
		if pending == nil || c.Op.Removes() || c.Op == state.OpAbandon {
			continue
		}
		for unchecked := slices.Clone(pending.Members); len(unchecked) > 0; unchecked = unchecked[1:] {
			key := unchecked[0]
			listsMore := pending.MoreMembers > 0 && key == pending.Members[0]
			takenOver := keys.Has(key) && !listsMore
			if takenOver || checked.Has(reading{pending.Transaction, key, listsMore}) {
				continue
			}
			checked.Insert(reading{pending.Transaction, key, listsMore})
			other, err := store.Read(ctx, key)
			if cluster.Interrupted(ctx, err) {
				return err
			}
			// A record that can't be read is no obstacle: its user may never come back.
			if err != nil {
				continue
			}
			rest := other.Record.Pending
			if !keys.Has(key) && rest != nil && rest.Transaction == pending.Transaction {
				return fmt.Errorf("%s is part of an unfinished change of %s: %s\n%s", c.Key.Name, key.Name, instance.DescribePending(rest), instance.PendingAdvice(key, rest))
			}
			if listsMore {
				unchecked = append(unchecked, other.Record.MembersOf(pending.Transaction)...)
			}
		}
	}
	return nil
}
