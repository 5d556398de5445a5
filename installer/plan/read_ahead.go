package plan

import (
	"context"
	"slices"
	"sync"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/state"
)

// readAhead returns objects that are being read while the program loads. It waits for them.
type readAhead func() map[object.Target]cluster.Found

// startReadAhead reads the installed objects of a change that runs the same release again, and so is all but sure to apply them.
// It ignores errors, as the plan then reads for itself.
func startReadAhead(ctx context.Context, live cluster.Reader, c *txn.Change) readAhead {
	if c.Op != state.OpUpgrade || !c.Target.SameAs(c.Current) {
		return func() map[object.Target]cluster.Found { return nil }
	}
	read := sync.OnceValue(func() map[object.Target]cluster.Found {
		ids, _ := c.Current.IDs()
		targets, _ := cluster.Locate(ctx, live, c.Scope, slices.DeleteFunc(ids, object.IsJob))
		found, err := live.Lookup(ctx, targets, c.Selector())
		if err != nil {
			return nil
		}
		byTarget := map[object.Target]cluster.Found{}
		for _, target := range targets {
			byTarget[target] = found[target.ID()]
		}
		return byTarget
	})
	go read()
	return read
}

// lookupLive looks objects up in the cluster as it is, without the overlay.
func (rec *recorder) lookupLive(ctx context.Context, targets []object.Target) (map[object.ID]cluster.Found, error) {
	early := rec.readAhead()
	unread := slices.DeleteFunc(slices.Clone(targets), func(target object.Target) bool {
		_, read := early[target]
		return read
	})
	selector := rec.change.Selector()
	if !rec.change.Present() && rec.change.Recovery == nil {
		selector = "" // a first install expects to find nothing
	}
	found, err := rec.live.Lookup(ctx, unread, selector)
	if err != nil {
		return found, err
	}
	for _, target := range targets {
		if result, read := early[target]; read {
			found[target.ID()] = result
		}
	}
	return found, nil
}
