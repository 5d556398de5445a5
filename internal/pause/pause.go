// Package pause keeps the time that a command spends on a login out of its timeouts. It is not for import.
//
// A login may wait minutes for a person, and no request can be sent meanwhile.
package pause

import (
	"context"
	"math"
	"sync"
	"time"
)

type clockKey struct{}

// clock adds up the pauses of one command. A nil clock never pauses.
type clock struct {
	onPause func() (onResume func())

	mu sync.Mutex
	// open counts the pauses under way, the first of which began at since.
	open  int
	since time.Time
	ended time.Duration
}

// NewContext returns a context whose timeouts and stopwatches can be paused. onPause, if set, is called as each pause begins.
func NewContext(ctx context.Context, onPause func() (onResume func())) context.Context {
	return context.WithValue(ctx, clockKey{}, &clock{onPause: onPause})
}

func clockOf(ctx context.Context) *clock {
	c, _ := ctx.Value(clockKey{}).(*clock)
	return c
}

// Begin pauses the timeouts and stopwatches of all contexts that come from the same [NewContext], until end is called.
func Begin(ctx context.Context) (end func()) {
	c := clockOf(ctx)
	if c == nil {
		return func() {}
	}
	c.mu.Lock()
	if c.open == 0 {
		c.since = time.Now()
	}
	c.open++
	c.mu.Unlock()
	onResume := func() {}
	if c.onPause != nil {
		onResume = c.onPause()
	}
	return func() {
		onResume()
		c.mu.Lock()
		defer c.mu.Unlock()
		c.open--
		if c.open == 0 {
			c.ended += time.Since(c.since)
		}
	}
}

func (c *clock) total() time.Duration {
	if c == nil {
		return 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open > 0 {
		return c.ended + time.Since(c.since)
	}
	return c.ended
}

// Stopwatch measures the time since its start.
type Stopwatch struct {
	clock        *clock
	started      time.Time
	pausedBefore time.Duration
}

// StartStopwatch returns a stopwatch that stands still during the context's pauses.
func StartStopwatch(ctx context.Context) Stopwatch {
	c := clockOf(ctx)
	return Stopwatch{clock: c, started: time.Now(), pausedBefore: c.total()}
}

// Paused returns how long the stopwatch has stood still.
func (s Stopwatch) Paused() time.Duration { return s.clock.total() - s.pausedBefore }

// Elapsed returns how long the stopwatch has run.
func (s Stopwatch) Elapsed() time.Duration { return time.Since(s.started) - s.Paused() }

// WithTimeoutCause is [context.WithTimeoutCause] for a timeout that pauses extend. The context has no deadline, as none can be known.
func WithTimeoutCause(ctx context.Context, timeout time.Duration, cause error) (context.Context, context.CancelFunc) {
	// minWait keeps a pause that begins just before the end from being polled in a tight loop.
	const minWait = 10 * time.Millisecond
	stopwatch := StartStopwatch(ctx)
	outer := ctx
	timeLeft := func() time.Duration { return min(timeout-stopwatch.Elapsed(), TimeLeft(outer)) }
	ctx, cancel := context.WithCancelCause(context.WithValue(ctx, timeLeftKey{}, timeLeft))
	go func() {
		for left := timeout; left > 0; left = timeout - stopwatch.Elapsed() {
			select {
			case <-ctx.Done():
				return
			case <-time.After(max(left, minWait)):
			}
		}
		cancel(cause)
	}()
	return ctx, func() { cancel(nil) }
}

type timeLeftKey struct{}

// TimeLeft returns how long a context has until it times out, if nothing pauses it. With no timeout that is very long.
func TimeLeft(ctx context.Context) time.Duration {
	left := time.Duration(math.MaxInt64)
	if deadline, bounded := ctx.Deadline(); bounded {
		left = time.Until(deadline)
	}
	if timeLeft, bounded := ctx.Value(timeLeftKey{}).(func() time.Duration); bounded {
		left = min(left, timeLeft())
	}
	return left
}

// Sleep waits for some time, or returns the cause if the context ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
