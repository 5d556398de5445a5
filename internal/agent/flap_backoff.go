package agent

import (
	"maps"
	"sync"
	"time"

	"kpkg.dev/kpkg/state"
)

const (
	// freeRepairs is how often in a row an object is repaired at once. After that, something is fighting over it.
	freeRepairs = 6
	// firstDelay doubles with each further repair, up to longestDelay.
	firstDelay   = 5 * time.Second
	longestDelay = 5 * time.Minute
	// resetAfter is how long an object must stay as it is, beyond its delay, to start afresh.
	resetAfter = time.Minute
)

// flapBackoff counts the recent repairs of objects. Its zero value is ready to use.
type flapBackoff struct {
	mu     sync.Mutex
	recent map[state.ObjectID]flap
}

type flap struct {
	repairs int
	// until is when the next repair may be.
	until time.Time
}

// wait returns how long an object must still be left alone.
func (c *flapBackoff) wait(id state.ObjectID) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return max(0, time.Until(c.recent[id].until))
}

// note counts a repair, and returns how long the next must wait.
func (c *flapBackoff) note(id state.ObjectID) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.recent == nil {
		c.recent = map[state.ObjectID]flap{}
	}
	maps.DeleteFunc(c.recent, func(_ state.ObjectID, old flap) bool { return time.Since(old.until) > resetAfter })
	repairs := c.recent[id].repairs + 1
	var delay time.Duration
	if repairs >= freeRepairs {
		delay = min(firstDelay<<min(repairs-freeRepairs, 10), longestDelay)
	}
	c.recent[id] = flap{repairs, time.Now().Add(delay)}
	return delay
}
