package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"time"
)

// A series is rows that follow each other in each trial, as an install and its repetition do.
type series struct {
	work work
	rows []*row
	// latency is added to each API request.
	latency time.Duration
	// cold gives kpkg an empty home for each trial, and no warm-up. The other tools keep their caches.
	cold bool
	// heavyRuns, if set, is the default number of runs, and by default no further run counts requests.
	heavyRuns int
	// mayFail makes a failure of kpkg a result, and not the end of the benchmark.
	mayFail bool
}

func (s *series) String() string { return s.rows[0].name }

// work is what a series asks of each tool.
type work interface {
	// stage readies what all of the trials share.
	stage(ctx context.Context, b *bench) (staged, error)
}

type staged struct {
	tools []tool
	// prepare readies one trial, untimed.
	prepare func(ctx context.Context, t *trial) (task, error)
	// clear, if set, deletes what stage made.
	clear func(ctx context.Context) error
}

type task struct {
	// timed does the work of the series' row with that index.
	timed func(row int) error
	// finish checks that the work was done, and leaves the cluster at rest for the next trial.
	finish func() error
}

// measureSeries times the tools in turns, and then counts their requests. It returns a result for each row.
func (b *bench) measureSeries(ctx context.Context, s *series) ([]*result, error) {
	stage, err := s.work.stage(ctx, b)
	if err != nil {
		return nil, err
	}
	stage.tools = slices.DeleteFunc(slices.Clone(stage.tools), func(t tool) bool { return !b.uses(t) })
	proxied, err := b.proxied(s.latency)
	if err != nil {
		return nil, err
	}
	defer proxied.proxy.Close()

	m := b.newMatch(s, stage)
	timed := proxied
	if s.latency == 0 {
		timed = b.direct()
	}
	err = m.rounds(ctx, timed, b.runsOf(s), true)
	if err == nil && b.countsRequests(s) && timed != proxied {
		// This needs a warm-up of its own: the tools cache discovery by the server's address.
		err = m.rounds(ctx, proxied, 1, false)
	}
	if err == nil && stage.clear != nil {
		err = stage.clear(ctx)
	}
	return m.results, err
}

// A match is the tools' trials of one series.
type match struct {
	*bench
	series  *series
	stage   staged
	results []*result
}

func (b *bench) newMatch(s *series, stage staged) *match {
	m := &match{bench: b, series: s, stage: stage}
	for _, r := range s.rows {
		m.results = append(m.results, newResult(r))
	}
	return m
}

// warmUps is how many untimed trials come before a tool's timed ones, or before the one that only counts requests.
func (s *series) warmUps(t tool, timed bool) int {
	switch {
	case t == kpkg && s.cold:
		return 0
	case t == floor && s.latency == 0:
		return 0 // it needs only an open connection, which the set-up has made
	case t == kpkg && timed:
		return 2 // it may leave a program uncompiled until its second use
	}
	return 1
}

// rounds warms each tool up, and then gives it n trials. Each round starts with another tool.
func (m *match) rounds(ctx context.Context, via *route, n int, timed bool) error {
	for _, tool := range m.stage.tools {
		for range m.series.warmUps(tool, timed) {
			if _, err := m.attempt(ctx, tool, via, "warm-up"); err != nil {
				return err
			}
		}
	}
	for round := range n {
		for i := range m.stage.tools {
			tool := m.stage.tools[(round+i)%len(m.stage.tools)]
			outcomes, err := m.attempt(ctx, tool, via, fmt.Sprint("run ", round+1))
			if err != nil {
				return err
			}
			for row, o := range outcomes {
				if timed {
					m.results[row].samples[tool] = append(m.results[row].samples[tool], *o.sample)
				}
				if via.proxy != nil {
					m.results[row].requests[tool] = o.requests
				}
			}
		}
	}
	return nil
}

// outcome is what one row cost in one trial.
type outcome struct {
	sample   *sample
	requests []request
}

// attempt runs and logs a trial. If Helm or kubectl fails, the series goes on without it.
func (m *match) attempt(ctx context.Context, tool tool, via *route, what string) ([]outcome, error) {
	if m.results[0].failed[tool] {
		return nil, nil
	}
	outcomes, err := m.newTrial(tool, via, m.series.String()).run(ctx, m.series, m.stage)
	if err != nil {
		mayFail := m.series.mayFail || tool == helm || tool == kubectl
		if !mayFail || ctx.Err() != nil {
			return nil, fmt.Errorf("%s: %w", tool, err)
		}
		log.Printf("%-15s %-7s failed: %v", m.series, tool, err)
		for _, r := range m.results {
			r.fail(tool)
		}
		return nil, nil
	}
	if via.proxy != nil {
		what += ", behind the proxy"
	}
	for row, o := range outcomes {
		log.Printf("%-15s %-7s %9s  %s", m.series.rows[row], tool, seconds(o.sample.wall), what)
	}
	return outcomes, nil
}

// run returns once nothing that the tool started is left to slow the next trial.
func (t *trial) run(ctx context.Context, s *series, stage staged) (outcomes []outcome, err error) {
	limit := patience
	if s.cold && t.tool == kpkg {
		limit = t.backgroundLimit // no later trial gains by that work
		if err := os.RemoveAll(t.home); err != nil {
			return nil, err
		}
	}
	if err := os.MkdirAll(t.home, 0o700); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, t.settle(limit)) }()
	task, err := stage.prepare(ctx, t)
	if err != nil {
		return nil, err
	}
	for i, r := range s.rows {
		if i == 0 || r.settled {
			err = t.settle(patience)
		}
		if err != nil {
			break
		}
		timed := &sample{}
		t.sample = timed
		t.route.restart()
		err = task.timed(i)
		outcomes = append(outcomes, outcome{timed, t.route.restart()})
		t.sample = &sample{}
		if err != nil {
			break
		}
	}
	return outcomes, cmp.Or(err, task.finish())
}
