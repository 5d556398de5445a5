package main

import (
	"fmt"
	"slices"
	"time"

	"kpkg.dev/kpkg/internal/tools/bench/objects"
)

// A row is one timed piece of work, and kpkg's goals for it.
type row struct {
	name, title string
	// settled starts it only once the processes that the series' earlier rows left running have ended.
	settled bool
	// baseline is an earlier row that goals compare with.
	baseline *row
	goals    []goal
}

func (r *row) String() string { return r.name }

var (
	web = []app{{name: "web"}}

	earlyUse  = []goal{timeWithin(1.25, helm), memoryAtMost(130)}
	row300    = &row{name: "300", title: "install 300 objects", goals: []goal{timeWithin(1.5, floor)}}
	rowList10 = &row{name: "list-10", title: "`list -A` with 10 instances"}

	// suite ends with the series that leave the cluster's controllers the most to do.
	suite = []*series{
		{work: install{apps: idleServers(1), uses: 4}, cold: true, rows: []*row{
			{name: "first", title: "install 3 objects, no wait: first use, from an empty `KPKG_HOME`", goals: earlyUse},
			{name: "second", title: "its second use", goals: earlyUse},
			{name: "third", title: "its third use", goals: earlyUse},
			{name: "later", title: "a later use", settled: true, goals: []goal{timeWithin(0.5, helm)}},
		}},
		{work: install{apps: web, uses: 1, wait: true}, heavyRuns: 3, rows: []*row{
			{name: "ready", title: "install 3 objects, until ready", goals: []goal{timeWithin(1, helm)}},
		}},
		{work: offline{kpkg: {"--help"}, helm: {"--help"}, kubectl: {"--help"}}, rows: []*row{
			{name: "help", title: "`--help`", goals: []goal{timeUnder(50 * time.Millisecond)}},
		}},
		{work: offline{kpkg: {"version"}, helm: {"version"}, kubectl: {"version", "--client"}}, rows: []*row{
			{name: "version", title: "`version`", goals: []goal{timeUnder(50 * time.Millisecond)}},
		}},
		{work: install{apps: []app{{"maps", 300}}, uses: 1}, rows: []*row{
			row300,
			{name: "unchanged", title: "the 300 again, unchanged", settled: true, goals: []goal{timeWithin(0.04, helm), noWrite}},
		}},
		{work: install{apps: idleServers(10), uses: 1}, latency: 50 * time.Millisecond, heavyRuns: 1, rows: []*row{
			{name: "latency", title: "10 packages of 3 objects, 50 ms added to each API request", goals: []goal{timeWithin(0.2, helm)}},
		}},
		{work: changedIndex{}, cold: true, heavyRuns: 1, rows: []*row{
			{name: "index", title: "fetch a changed index of 100,000 builds, mean of 3 in each run", goals: []goal{timeUnder(1500 * time.Millisecond), memoryAtMost(200)}},
		}},
		{work: siteUpgrade{}, cold: true, heavyRuns: 2, rows: []*row{
			{name: "site", title: "upgrade caddy to another site of 10 MB", goals: []goal{cpuAtMost(2 * time.Second), memoryAtMost(250)}},
		}},
		{work: certManager{}, heavyRuns: 3, rows: []*row{
			{name: "chart", title: "install cert-manager's chart, no wait", goals: []goal{timeWithin(0.8, helm), memoryWithin(1.5, helm)}},
			{name: "chart-unchanged", title: "the chart again, unchanged", settled: true, goals: []goal{timeWithin(0.2, helm)}},
		}},
		{work: list{10}, rows: []*row{rowList10}},
		{work: list{1000}, rows: []*row{
			{name: "list", title: "`list -A` with 1,000 instances and their health", baseline: rowList10, goals: []goal{timeUnder(2 * time.Second), onlyPagesGrow}},
		}},
		{work: syncFile{instances: 30, programs: 30}, cold: true, heavyRuns: 1, rows: []*row{
			{name: "sync-30", title: "sync 30 different programs, from an empty `KPKG_HOME`", goals: []goal{memoryAtMost(500)}},
			{name: "sync-30-second", title: "that sync a second time, unchanged", goals: []goal{cpuAtMost(2 * time.Second)}},
			{name: "sync-30-third", title: "and a third time", goals: []goal{cpuAtMost(2 * time.Second)}},
		}},
		{work: undo{50}, cold: true, heavyRuns: 1, mayFail: true, rows: []*row{
			{name: "undo", title: "`history undo` of 50 instances with dead locks, from another machine", goals: []goal{succeeds, oneLockTimeout}},
		}},
		{work: syncFile{instances: 200, programs: 200}, cold: true, heavyRuns: 1, mayFail: true, rows: []*row{
			{name: "sync-200", title: "sync 200 different programs, from an empty `KPKG_HOME`", goals: []goal{succeeds, memoryAtMost(800)}},
		}},
		{work: syncFile{instances: 500, programs: 1}, latency: 200 * time.Millisecond, cold: true, heavyRuns: 1, mayFail: true, rows: []*row{
			{name: "sync-500", title: "sync 500 instances, 200 ms added to each API request", goals: []goal{succeeds, littleLockTraffic}},
		}},
		// Helm sends all 3,000 requests at once, which the test cluster doesn't stand.
		{work: install{apps: []app{{"many", 3000}}, uses: 1, only: []tool{kpkg, floor}}, heavyRuns: 1, rows: []*row{
			{name: "3000", title: "install 3,000 objects", baseline: row300, goals: []goal{timeGrowsWithin(12), memoryGrowsWithin(12)}},
		}},
	}

	rows = rowsOf(suite)
)

// idleServers returns n web servers with no pods, each a package with a program of its own.
func idleServers(n int) []app {
	apps := make([]app, n)
	for i := range apps {
		apps[i].name = fmt.Sprint(objects.Idle, i)
	}
	return apps
}

func rowsOf(all []*series) (rows []*row) {
	for _, s := range all {
		rows = append(rows, s.rows...)
	}
	return rows
}

// seriesFor returns the series that hold the chosen rows and their baselines.
func seriesFor(chosen []*row) []*series {
	return slices.DeleteFunc(slices.Clone(suite), func(s *series) bool {
		return !slices.ContainsFunc(chosen, func(c *row) bool {
			return slices.Contains(s.rows, c) || slices.Contains(s.rows, c.baseline)
		})
	})
}
