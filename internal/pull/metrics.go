package pull

import (
	"time"

	"kpkg.dev/kpkg/internal/probes"
)

// counts holds what a loop has done since it started.
type counts struct {
	// fetched says that it has had the source at least once.
	fetched           bool
	fetchErrors       int
	succeeded, failed int
	syncing           time.Duration
	lastSuccess       time.Time
}

func (c *counts) note(attempt Attempt, took time.Duration) {
	c.syncing += took
	if attempt.Failure != "" {
		c.failed++
		return
	}
	c.succeeded, c.lastSuccess = c.succeeded+1, time.Now()
}

// NotReady says why the loop isn't ready, or nothing. It is ready once it has fetched the source, whatever becomes of the sync:
// a new pod must not wait for the sync that waits for it, and one that can't reach the source must not replace one that can.
func (l *Loop) NotReady() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.counts.fetched {
		return ""
	}
	return "the source hasn't been fetched yet. " + l.status.Unreachable
}

// Metrics writes the loop's metrics. None names a source or an instance, as any pod can read them.
func (l *Loop) Metrics(m *probes.Metrics) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var failing, differing int
	for _, instance := range l.status.Instances {
		failing, differing = failing+probes.Bool(instance.Failure != ""), differing+probes.Bool(instance.Differs)
	}
	m.Gauge("kpkg_sync_source_up", "Whether the source could be fetched at the last try.", probes.Bool(l.counts.fetched && l.status.Unreachable == ""))
	m.Gauge("kpkg_sync_failing", "Whether the latest commit has failed, wholly or in part.", probes.Bool(len(l.status.Failed) > 0))
	m.Gauge("kpkg_sync_instances", "Instances that the source keeps.", len(l.status.Instances))
	m.Gauge("kpkg_sync_instances_failed", "Instances that failed, or were skipped for one that did.", failing)
	m.Gauge("kpkg_sync_instances_differing", "Instances that a plan would change, if the agent only plans.", differing)
	m.Gauge("kpkg_sync_last_success_timestamp_seconds", "When a sync last ended with no failure, or 0.", int(max(0, l.counts.lastSuccess.Unix())))
	m.Counter("kpkg_sync_fetch_errors_total", "Tries at which the source couldn't be fetched.", l.counts.fetchErrors)
	m.Counters("kpkg_sync_runs_total", "Syncs, by how they ended.", "result", map[string]int{"succeeded": l.counts.succeeded, "failed": l.counts.failed})
	m.Summary("kpkg_sync_duration_seconds", "Time to sync a commit.", l.counts.syncing, l.counts.succeeded+l.counts.failed)
}
