package main

import (
	"fmt"
	"time"
)

// A goal is judged by a figure of kpkg's. It returns false if something that it needs wasn't measured.
type goal func(*result) (v verdict, judged bool)

type verdict struct {
	goal, found string
	met         bool
}

func ratio(what string, figure, other, most float64, of string) (verdict, bool) {
	decimals := 2
	if most < 0.1 {
		decimals = 3
	}
	return verdict{
		goal:  fmt.Sprintf("%s at most %g × %s", what, most, of),
		found: fmt.Sprintf("%.*f ×", decimals, figure/other),
		met:   figure <= most*other,
	}, figure > 0 && other > 0
}

func timeWithin(most float64, peer tool) goal {
	return func(r *result) (verdict, bool) {
		return ratio("time", r.wall(kpkg).Seconds(), r.wall(peer).Seconds(), most, peer.title())
	}
}

func memoryWithin(most float64, peer tool) goal {
	return func(r *result) (verdict, bool) {
		return ratio("memory", r.peakMB(kpkg), r.peakMB(peer), most, peer.title())
	}
}

func timeGrowsWithin(most float64) goal {
	return func(r *result) (verdict, bool) {
		return ratio("time", r.wall(kpkg).Seconds(), r.baseline.wall(kpkg).Seconds(), most, "that of "+r.baseline.name)
	}
}

func memoryGrowsWithin(most float64) goal {
	return func(r *result) (verdict, bool) {
		return ratio("memory", r.peakMB(kpkg), r.baseline.peakMB(kpkg), most, "that of "+r.baseline.name)
	}
}

func timeUnder(limit time.Duration) goal {
	return func(r *result) (verdict, bool) {
		wall := r.wall(kpkg)
		return verdict{fmt.Sprintf("under %g s", limit.Seconds()), seconds(wall), wall < limit}, wall > 0
	}
}

func cpuAtMost(limit time.Duration) goal {
	return func(r *result) (verdict, bool) {
		cpu := r.cpu(kpkg)
		return verdict{fmt.Sprintf("at most %g s of CPU", limit.Seconds()), seconds(cpu), cpu <= limit}, cpu > 0
	}
}

// lockTimeout is how long kpkg watches a lock before it takes it for dead.
const lockTimeout = 12 * time.Second

// oneLockTimeout wants the whole command to be too short for a second timeout.
func oneLockTimeout(r *result) (verdict, bool) {
	wall := r.wall(kpkg)
	return verdict{fmt.Sprintf("one lock timeout in all, so under %g s", 2*lockTimeout.Seconds()), seconds(wall), wall < 2*lockTimeout}, wall > 0
}

func succeeds(r *result) (verdict, bool) {
	if r.failed[kpkg] {
		return verdict{"succeeds", "see the log", false}, true
	}
	return verdict{"succeeds", "result checked", true}, r.wall(kpkg) > 0
}

// littleLockTraffic counts every request for Leases, reads too, against all writes.
func littleLockTraffic(r *result) (verdict, bool) {
	leases, writes := count(r.requests[kpkg], request.isLease), count(r.requests[kpkg], request.isWrite)
	return verdict{"Lease requests under a tenth of the writes", fmt.Sprintf("%d to %d", leases, writes), 10*leases < writes}, writes > 0
}

func memoryAtMost(limitMB float64) goal {
	return func(r *result) (verdict, bool) {
		peak := r.peakMB(kpkg)
		return verdict{fmt.Sprintf("at most %g MB", limitMB), fmt.Sprintf("%.0f MB", peak), peak <= limitMB}, peak > 0
	}
}

func noWrite(r *result) (verdict, bool) {
	requests, counted := r.requests[kpkg]
	writes := count(requests, request.isWrite)
	return verdict{"no write", fmt.Sprint(writes), writes == 0}, counted
}

// onlyPagesGrow wants no more requests than the baseline made, but for those that fetch a list's next page.
func onlyPagesGrow(r *result) (verdict, bool) {
	requests, counted := r.requests[kpkg]
	base, pages := r.baseline.requests[kpkg], count(requests, request.isNextPage)
	return verdict{
		goal:  "no more requests than for 10, but for further pages",
		found: fmt.Sprintf("%d + %d, against %d", len(requests)-pages, pages, len(base)),
		met:   len(requests)-pages <= len(base)-count(base, request.isNextPage),
	}, counted
}
