package agent

import (
	"strings"
	"testing"
	"time"

	"kpkg.dev/kpkg/internal/probes"
)

func TestExposition(t *testing.T) {
	var c counters
	c.reconciled(time.Second, false)
	c.reconciled(time.Second/2, true)
	c.emitted(reasonRepaired)
	c.emitted(reasonRepaired)
	text := probes.Exposition(func(m *probes.Metrics) { writeMetrics(m, &c, gauges{queued: 3, warned: 4}) })
	for _, line := range []string{
		"kpkg_agent_ready 1", "kpkg_agent_queue_length 3", "kpkg_agent_instances_with_warnings 4",
		"# TYPE kpkg_agent_reconcile_errors_total counter", "kpkg_agent_reconcile_errors_total 1",
		"kpkg_agent_reconcile_duration_seconds_sum 1.5", "kpkg_agent_reconcile_duration_seconds_count 2",
		`kpkg_agent_events_total{reason="Repaired"} 2`, `kpkg_agent_events_total{reason="RepairFailed"} 0`,
	} {
		if !strings.Contains(text, "\n"+line+"\n") {
			t.Errorf("the line %q is missing from:\n%s", line, text)
		}
	}
	for _, now := range []gauges{{starting: true}, {watchFailing: true}} {
		if !strings.Contains(probes.Exposition(func(m *probes.Metrics) { writeMetrics(m, &c, now) }), "\nkpkg_agent_ready 0\n") {
			t.Errorf("it is ready with %+v", now)
		}
	}
}
