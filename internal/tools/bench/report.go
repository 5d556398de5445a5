package main

import (
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"time"
)

// result holds a row's figures. Those of a tool that didn't run are zero.
type result struct {
	*row
	baseline *result
	samples  map[tool][]sample
	// requests has a key for each tool whose requests were counted.
	requests map[tool][]request
	failed   map[tool]bool
}

func newResult(r *row) *result {
	return &result{row: r, samples: map[tool][]sample{}, requests: map[tool][]request{}, failed: map[tool]bool{}}
}

// fail drops a tool's figures.
func (r *result) fail(t tool) {
	r.failed[t] = true
	delete(r.samples, t)
	delete(r.requests, t)
}

func (r *result) runs() (n int) {
	for _, samples := range r.samples {
		n = max(n, len(samples))
	}
	return n
}

func (r *result) median(t tool, figure func(sample) time.Duration) time.Duration {
	var all []time.Duration
	for _, s := range r.samples[t] {
		all = append(all, figure(s))
	}
	if len(all) == 0 {
		return 0
	}
	slices.Sort(all)
	return (all[(len(all)-1)/2] + all[len(all)/2]) / 2
}

func (r *result) wall(t tool) time.Duration {
	return r.median(t, func(s sample) time.Duration { return s.wall })
}

func (r *result) cpu(t tool) time.Duration {
	return r.median(t, func(s sample) time.Duration { return s.cpu })
}

// peakMB is the highest resident size of any run.
func (r *result) peakMB(t tool) float64 {
	var peak int64
	for _, s := range r.samples[t] {
		peak = max(peak, s.peakKiB)
	}
	return megabytes(peak)
}

func megabytes(kib int64) float64 { return float64(kib) * 1024 / 1e6 }

func seconds(d time.Duration) string { return fmt.Sprintf("%.3f s", d.Seconds()) }

func report(w io.Writer, results []*result, opts options) {
	if opts.trace {
		for _, r := range results {
			trace(w, r)
		}
	}
	fmt.Fprint(w, "Median wall time, and kpkg's goals:\n\n")
	table(w, results, slices.Concat(
		[]column{{"Runs", func(r *result) string { return fmt.Sprint(r.runs()) }}},
		toolColumns(opts.tools, timeCell),
		[]column{{"Goals", goalsCell}}))
	fmt.Fprint(w, "\nHighest peak memory, and API requests (of them, writes):\n\n")
	table(w, results, append(toolColumns(opts.tools, costCell),
		column{"kpkg's CPU time", cpuCell}, column{"What kpkg left running: CPU time, memory", backgroundCell}))
}

type column struct {
	title string
	cell  func(*result) string
}

func toolColumns(tools []tool, cell func(*result, tool) string) (columns []column) {
	for _, t := range tools {
		columns = append(columns, column{t.title(), func(r *result) string { return cell(r, t) }})
	}
	return columns
}

func table(w io.Writer, results []*result, columns []column) {
	line := func(first string, text func(column) string) {
		cells := []string{first}
		for _, c := range columns {
			cells = append(cells, text(c))
		}
		fmt.Fprintf(w, "| %s |\n", strings.Join(cells, " | "))
	}
	line("Work", func(c column) string { return c.title })
	fmt.Fprintln(w, strings.Repeat("|---", len(columns)+1)+"|")
	for _, r := range results {
		line(r.title, func(c column) string { return c.cell(r) })
	}
}

func cpuCell(r *result) string {
	if r.cpu(kpkg) == 0 {
		return ""
	}
	return seconds(r.cpu(kpkg))
}

// backgroundCell gives the most of any run. A median could hide work that only some runs start.
func backgroundCell(r *result) string {
	var most background
	for _, s := range r.samples[kpkg] {
		left := s.background
		most = background{max(most.cpu, left.cpu), max(most.peakKiB, left.peakKiB), most.stopped || left.stopped}
	}
	if most.cpu == 0 {
		return ""
	}
	cell := fmt.Sprintf("%s, %.0f MB", seconds(most.cpu), megabytes(most.peakKiB))
	if most.stopped {
		cell += ", until it was killed unfinished"
	}
	return cell
}

func timeCell(r *result, t tool) string {
	if r.failed[t] {
		return "failed"
	}
	if r.wall(t) == 0 {
		return ""
	}
	return seconds(r.wall(t))
}

func costCell(r *result, t tool) string {
	var parts []string
	if peak := r.peakMB(t); peak > 0 {
		parts = append(parts, fmt.Sprintf("%.0f MB", peak))
	}
	if requests, counted := r.requests[t]; counted {
		parts = append(parts, fmt.Sprintf("%d (%d)", len(requests), count(requests, request.isWrite)))
	}
	return strings.Join(parts, ", ")
}

func goalsCell(r *result) string {
	var parts []string
	for _, judge := range r.goals {
		switch v, judged := judge(r); {
		case !judged:
			parts = append(parts, v.goal+": not measured")
		case v.met:
			parts = append(parts, fmt.Sprintf("%s: met (%s)", v.goal, v.found))
		default:
			parts = append(parts, fmt.Sprintf("%s: **missed** (%s)", v.goal, v.found))
		}
	}
	return strings.Join(parts, "; ")
}

func trace(w io.Writer, r *result) {
	fmt.Fprintf(w, "kpkg's requests in row %s, behind the proxy, in milliseconds from its start:\n\n%8s %8s\n", r.name, "sent", "took")
	for _, q := range r.requests[kpkg] {
		target, err := url.PathUnescape(q.URL.RequestURI())
		if err != nil {
			target = q.URL.RequestURI()
		}
		fmt.Fprintf(w, "%8.1f %8.1f  %-6s %s\n", q.sent.Seconds()*1e3, q.took.Seconds()*1e3, q.Method, target)
	}
	fmt.Fprintln(w)
}
