package probes

import (
	"fmt"
	"maps"
	"runtime"
	"runtime/metrics"
	"slices"
	"strings"
	"time"
)

// Metrics writes Prometheus's text format. All names and labels are constants, which need no client library to escape them.
type Metrics struct{ text strings.Builder }

// Exposition returns what write adds, with the figures that any Go program has.
func Exposition(write func(*Metrics)) string {
	var m Metrics
	write(&m)
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(heap)
	m.Gauge("go_memstats_heap_alloc_bytes", "Bytes of allocated objects on the heap.", int(heap[0].Value.Uint64()))
	m.Gauge("go_goroutines", "Goroutines that exist.", runtime.NumGoroutine())
	return m.text.String()
}

// Bool returns a truth as a metric's value.
func Bool(truth bool) int {
	if truth {
		return 1
	}
	return 0
}

func (m *Metrics) family(name, kind, help string) {
	fmt.Fprintf(&m.text, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, help, kind)
}

// Gauge adds a value that may go down.
func (m *Metrics) Gauge(name, help string, value int) {
	m.family(name, "gauge", help)
	fmt.Fprintf(&m.text, "%s %d\n", name, value)
}

// Counter adds a value that only grows.
func (m *Metrics) Counter(name, help string, value int) {
	m.family(name, "counter", help)
	fmt.Fprintf(&m.text, "%s %d\n", name, value)
}

// Counters adds a counter for each value of a label. Give all values from the start, or increase() would miss the first event.
func (m *Metrics) Counters(name, help, label string, counts map[string]int) {
	m.family(name, "counter", help)
	for _, value := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(&m.text, "%s{%s=%q} %d\n", name, label, value, counts[value])
	}
}

// Summary adds the time that a number of runs have taken together.
func (m *Metrics) Summary(name, help string, total time.Duration, runs int) {
	m.family(name, "summary", help)
	fmt.Fprintf(&m.text, "%s_sum %g\n%[1]s_count %[3]d\n", name, total.Seconds(), runs)
}
