package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/state"
)

// Failures is an error that says which instances can't be planned, and why.
type Failures map[state.Key]error

func (f *Failures) Error() string { return errors.Join(f.Unwrap()...).Error() }

func (f *Failures) Unwrap() (errs []error) {
	for _, key := range slices.SortedFunc(maps.Keys(*f), state.Key.Compare) {
		errs = append(errs, fmt.Errorf("%s: %w", key.Name, (*f)[key]))
	}
	return errs
}

// OrNil returns nil if nothing has failed, and else a *Failures: errors get compared, which maps cannot be.
func (f Failures) OrNil() error {
	if len(f) == 0 {
		return nil
	}
	return &f
}

// performAll plans each member's work. With KeepGoing it passes over only those whose providers have failed.
func (pl Planner) performAll(ctx context.Context, p *Plan, changes []*txn.Change, members map[*txn.Change]*Member) error {
	var mu sync.Mutex
	failures, stopped := Failures{}, map[*txn.Change]bool{}
	err := p.Graph.InOrder(ctx, changes, func(ctx context.Context, c *txn.Change) error {
		mu.Lock()
		stopped[c] = slices.ContainsFunc(p.Graph.Providers(c), func(provider *txn.Change) bool { return stopped[provider] })
		passedOver := stopped[c]
		mu.Unlock()
		if passedOver {
			return nil
		}
		err := members[c].perform(ctx)
		// These two call for another plan of the same instance.
		_, asksForOptional := errors.AsType[*effects.OptionalError](err)
		_, lostRecord := errors.AsType[*instance.LostRecordError](err)
		if err == nil || !pl.Options.KeepGoing || asksForOptional || lostRecord || cluster.Interrupted(ctx, err) {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		failures[c.Key], stopped[c] = err, true
		return nil
	})
	return cmp.Or(err, failures.OrNil())
}
