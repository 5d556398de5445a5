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

// peakMB is the highest resident size of any run.
func (r *result) peakMB(t tool) float64 {
	var peak int64
	for _, s := range r.samples[t] {
		peak = max(peak, s.peakKiB)
	}
	return float64(peak) * 1024 / 1e6
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.3f s", d.Seconds()) }

func report(w io.Writer, results []*result, opts options) {
	if opts.trace {
		for _, r := range results {
			trace(w, r)
		}
	}
	fmt.Fprintf(w, "Median wall time (runs: %d), and kpkg's goals:\n\n", opts.runs)
	table(w, results, opts.tools, timeCell, "Goals", goalsCell)
	fmt.Fprint(w, "\nHighest peak memory, and API requests (of them, writes):\n\n")
	table(w, results, opts.tools, costCell, "kpkg's CPU time", func(r *result) string {
		if cpu := r.median(kpkg, func(s sample) time.Duration { return s.cpu }); cpu > 0 {
			return seconds(cpu)
		}
		return ""
	})
}

func table(w io.Writer, results []*result, tools []tool, cell func(*result, tool) string, lastTitle string, last func(*result) string) {
	line := func(first string, each func(tool) string, last string) {
		cells := []string{first}
		for _, t := range tools {
			cells = append(cells, each(t))
		}
		fmt.Fprintf(w, "| %s | %s |\n", strings.Join(cells, " | "), last)
	}
	line("Work", tool.title, lastTitle)
	fmt.Fprintln(w, strings.Repeat("|---", len(tools)+2)+"|")
	for _, r := range results {
		line(r.title, func(t tool) string { return cell(r, t) }, last(r))
	}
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
