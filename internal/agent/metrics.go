package agent

import (
	"fmt"
	"runtime"
	"runtime/metrics"
	"strings"
	"sync"
	"time"
)

const metricsContentType = "text/plain; version=0.0.4; charset=utf-8"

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

// exposition returns the metrics in Prometheus's text format. All labels are constants, which need no client library to
// escape them. None names an instance, as any pod can read this.
func exposition(c *counters, now gauges) string {
	var text strings.Builder
	family := func(name, kind, help string) {
		fmt.Fprintf(&text, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, help, kind)
	}
	single := func(name, kind, help string, value int) {
		family(name, kind, help)
		fmt.Fprintf(&text, "%s %d\n", name, value)
	}
	ready := 1
	if now.starting || now.watchFailing {
		ready = 0
	}
	single("kpkg_agent_ready", "gauge", "Whether every instance has been checked, and no watch is failing.", ready)
	single("kpkg_agent_queue_length", "gauge", "Instances that wait to be checked.", now.queued)
	single("kpkg_agent_instances_with_warnings", "gauge", "Instances with an object that is contested, can't be repaired or isn't watched.", now.warned)
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(heap)
	single("go_memstats_heap_alloc_bytes", "gauge", "Bytes of allocated objects on the heap.", int(heap[0].Value.Uint64()))
	single("go_goroutines", "gauge", "Goroutines that exist.", runtime.NumGoroutine())

	c.mu.Lock()
	defer c.mu.Unlock()
	single("kpkg_agent_reconcile_errors_total", "counter", "Checks and repairs of an instance that ended with an error.", c.failures)
	family("kpkg_agent_reconcile_duration_seconds", "summary", "Time to check and repair an instance.")
	fmt.Fprintf(&text, "kpkg_agent_reconcile_duration_seconds_sum %g\n", c.reconciling.Seconds())
	fmt.Fprintf(&text, "kpkg_agent_reconcile_duration_seconds_count %d\n", c.reconciles)
	family("kpkg_agent_events_total", "counter", "Repairs and warnings, by the reason of their Event.")
	// Each is there from the start, or increase() would miss the first.
	for _, why := range []reason{reasonRepaired, reasonContested, reasonFailed, reasonNotWatched} {
		fmt.Fprintf(&text, "kpkg_agent_events_total{reason=%q} %d\n", why, c.events[why])
	}
	return text.String()
}
