package agent

import (
	"sync"
	"time"

	"kpkg.dev/kpkg/internal/probes"
)

// counters holds what the agent has done since it started. The zero value is ready for use.
type counters struct {
	mu                   sync.Mutex
	reconciles, failures int
	reconciling          time.Duration
	events               map[reason]int
}

func (c *counters) reconciled(took time.Duration, failed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reconciles++
	c.reconciling += took
	if failed {
		c.failures++
	}
}

func (c *counters) emitted(why reason) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.events == nil {
		c.events = map[reason]int{}
	}
	c.events[why]++
}

// gauges is the agent's state at one moment.
type gauges struct {
	starting, watchFailing bool
	queued                 int
	// warned is the number of instances with a warning that still stands.
	warned int
}

func (a *agent) gauges() gauges {
	now := gauges{watchFailing: a.watches.failing(), queued: a.queue.Len()}
	a.mu.Lock()
	defer a.mu.Unlock()
	now.starting, now.warned = a.unchecked != nil, len(a.said)
	return now
}

// NotReady implements [probes.Subject].
func (a *agent) NotReady() string {
	switch now := a.gauges(); {
	case now.starting:
		return "still checking the instances"
	case now.watchFailing:
		return "a watch is failing"
	}
	return ""
}

// Metrics implements [probes.Subject].
func (a *agent) Metrics(m *probes.Metrics) { writeMetrics(m, &a.counters, a.gauges()) }

// writeMetrics names no instance, as any pod can read this.
func writeMetrics(m *probes.Metrics, c *counters, now gauges) {
	m.Gauge("kpkg_agent_ready", "Whether every instance has been checked, and no watch is failing.", probes.Bool(!now.starting && !now.watchFailing))
	m.Gauge("kpkg_agent_queue_length", "Instances that wait to be checked.", now.queued)
	m.Gauge("kpkg_agent_instances_with_warnings", "Instances with an object that is contested, can't be repaired or isn't watched.", now.warned)
	c.mu.Lock()
	defer c.mu.Unlock()
	m.Counter("kpkg_agent_reconcile_errors_total", "Checks and repairs of an instance that ended with an error.", c.failures)
	m.Summary("kpkg_agent_reconcile_duration_seconds", "Time to check and repair an instance.", c.reconciling, c.reconciles)
	events := map[string]int{}
	for _, why := range []reason{reasonRepaired, reasonContested, reasonFailed, reasonNotWatched} {
		events[string(why)] = c.events[why]
	}
	m.Counters("kpkg_agent_events_total", "Repairs and warnings, by the reason of their Event.", "reason", events)
}
