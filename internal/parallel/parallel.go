// Package parallel runs one function over many items at once, and lets such calls share their reads.
package parallel

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// CallsAtOnce bounds the calls of one [Each]. They are mostly requests, which the server throttles itself.
const CallsAtOnce = 32

// Each calls do for every item, many at once, and returns the first error. After
// an error it starts no more calls, but lets those under way finish.
func Each[T any](ctx context.Context, items []T, do func(index int, item T) error) error {
	if len(items) == 1 {
		return do(0, items[0])
	}
	group, stopped := errgroup.WithContext(ctx)
	group.SetLimit(CallsAtOnce)
	for i, item := range items {
		group.Go(func() error {
			if stopped.Err() != nil {
				return context.Cause(stopped)
			}
			return do(i, item)
		})
	}
	return group.Wait()
}
