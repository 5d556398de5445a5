package installer

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// rehearse plans a member's work, up to its pruning.
func (in *Installer) rehearse(ctx context.Context, m *member, transaction string, shared *overlay) error {
	if err := m.checkPurge(); err != nil {
		return err
	}
	r, err := in.newRun(m, state.Pending{Transaction: transaction, Members: []state.Key{m.key}})
	if err != nil {
		return err
	}
	m.planned = newRecorder(r, shared)
	err = m.planned.excuse(r.perform(ctx))
	if m.planned.cutShort = errors.Is(err, errUnforeseen); m.planned.cutShort {
		return nil
	}
	return err
}

// excuse allows for a program that fails for want of what a Job, not run here, would have made.
func (rec *recorder) excuse(err error) error {
	if failure, ok := errors.AsType[*programError](err); ok && rec.unforeseenFrom != "" {
		rec.tell(newsWarning, "with that unknown, the program stopped in the plan: "+failure.message)
		return errUnforeseen
	}
	return err
}

// conclude plans the rest of a member's work, once that of its dependents is planned.
func (rec *recorder) conclude(ctx context.Context) error {
	for _, dependent := range rec.dependents {
		if dependent.planned.cutShort && dependent.planned.changes() && rec.binds() && rec.bound[dependent.key.Name] == nil {
			rec.tell(newsWork, "bind "+dependent.key.Name+", if it asks")
			_ = rec.unforeseen("what " + dependent.key.Name + " asks for") // only noted here
		}
	}
	var err error
	switch {
	case rec.cutShort && rec.in.Looking && rec.target.sameAs(rec.current):
		// With the same input, the record stands in for the rest of the program.
		err = rec.restore(ctx, rec.current.output, func(id object.ID) bool { return rec.byID[id] == nil })
	case rec.cutShort && rec.target != nil:
		// What the program would still have applied can't be told from what it would have dropped.
		err = rec.showVanished(ctx)
	case rec.cutShort && !rec.op.Removes():
	default:
		if err = rec.prune(ctx); err == nil {
			rec.showKept()
		}
		if err == nil && rec.unwinding {
			err = rec.awaitRestored(ctx)
		}
	}
	if err == nil && rec.changes() && len(rec.problems) == 0 {
		err = rec.rehearseCheck(ctx)
	}
	rec.checkRedo()
	rec.checkRecovery()
	rec.vault.unstage()
	rec.audit()
	rec.settleBorrowed(ctx)
	return err
}

// rehearseCheck learns which rights the check needs. Its verdict means nothing in a plan.
func (rec *recorder) rehearseCheck(ctx context.Context) error {
	unforeseen, work := rec.unforeseenFrom, rec.work
	err := rec.check(ctx)
	rec.unforeseenFrom, rec.work = unforeseen, work
	if _, failed := errors.AsType[*programError](err); failed || errors.Is(err, errUnforeseen) {
		return nil
	}
	return err
}

// showVanished counts it as work if an incomplete plan leaves out installed objects that are gone.
func (rec *recorder) showVanished(ctx context.Context) error {
	ids, err := rec.current.ids()
	if err != nil {
		return err
	}
	targets, err := rec.in.locateStored(ctx, rec.member, slices.DeleteFunc(ids, func(id object.ID) bool { return rec.byID[id] != nil || isJob(id) }))
	if err != nil {
		return err
	}
	found, err := rec.lookup(ctx, targets)
	for _, target := range targets {
		if found[target.ID()].Object == nil {
			rec.tell(newsWork, "restore "+target.ID().String()+", if the program still wants it")
		}
	}
	return err
}

func (rec *recorder) showKept() {
	for _, id := range rec.ledger.KeptIDs() {
		if rec.op.Removes() || rec.record.KeptObject(id) == nil {
			rec.show(id, ActionKeep, nil, nil)
			rec.byID[id].Reason = rec.keptFor[id]
		}
	}
}

// settleBorrowed refuses the use of any Secret that the instance turns out not to own.
func (rec *recorder) settleBorrowed(ctx context.Context) {
	for id, refusal := range rec.borrowed {
		if rec.byID[id] != nil && rec.byID[id].Action != ActionDelete {
			continue
		}
		if own, err := rec.ownsLive(ctx, id); !own {
			rec.refuse(cmp.Or(err, refusal))
		}
	}
}
