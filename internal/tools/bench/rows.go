package main

import (
	"fmt"
	"slices"
	"time"

	"kpkg.dev/kpkg/internal/tools/bench/objects"
)

// A row is one piece of work that each tool does, and kpkg's goals for it.
type row struct {
	name, title string
	work        work
	// latency is added to each API request.
	latency time.Duration
	// cold empties KPKG_HOME before each run. The other tools keep their caches.
	cold bool
	// baseline is an earlier row that goals compare with.
	baseline *row
	goals    []goal
}

func (r *row) String() string { return r.name }

var (
	web = []app{{name: "web"}}

	row300 = &row{
		name: "300", title: "install 300 objects", work: install{apps: []app{{"maps", 300}}},
		goals: []goal{timeWithin(0.5, helm), timeWithin(2, floor)},
	}
	rowList10 = &row{name: "list-10", title: "`list -A` with 10 instances", work: list{10}}

	rows = []*row{
		{
			name: "warm", title: "install 3 objects, no wait, package used before", work: install{apps: web},
			goals: []goal{timeWithin(0.7, helm), memoryWithin(1, helm)},
		},
		{
			name: "cold", title: "the same with an empty `KPKG_HOME`", work: install{apps: web}, cold: true,
			goals: []goal{timeWithin(1.5, helm), memoryAtMost(130)},
		},
		{
			name: "ready", title: "install 3 objects, until ready", work: install{apps: web, wait: true},
			goals: []goal{timeWithin(1, helm)},
		},
		row300,
		{
			name: "unchanged", title: "the 300 again, unchanged", work: install{apps: []app{{"maps", 300}}, again: true},
			goals: []goal{timeWithin(0.1, helm), noWrite},
		},
		{
			name: "latency", title: "10 packages of 3 objects, 50 ms added to each API request",
			work: install{apps: idleServers(10)}, latency: 50 * time.Millisecond,
			goals: []goal{timeWithin(0.2, helm)},
		},
		{
			name: "3000", title: "install 3,000 objects", work: install{apps: []app{{"many", 3000}}}, baseline: row300,
			goals: []goal{timeGrowsWithin(12), memoryGrowsWithin(12)},
		},
		rowList10,
		{
			name: "list", title: "`list -A` with 1,000 instances", work: list{1000}, baseline: rowList10,
			goals: []goal{timeUnder(time.Second), onlyPagesGrow},
		},
		{
			name: "help", title: "`--help`", work: offline{kpkg: {"--help"}, helm: {"--help"}, kubectl: {"--help"}},
			goals: []goal{timeUnder(50 * time.Millisecond)},
		},
		{
			name: "version", title: "`version`", work: offline{kpkg: {"version"}, helm: {"version"}, kubectl: {"version", "--client"}},
			goals: []goal{timeUnder(50 * time.Millisecond)},
		},
	}
)

func idleServers(n int) []app {
	apps := make([]app, n)
	for i := range apps {
		apps[i].name = fmt.Sprint(objects.Idle, i)
	}
	return apps
}

func withBaselines(chosen []*row) []*row {
	return slices.DeleteFunc(slices.Clone(rows), func(r *row) bool {
		return !slices.ContainsFunc(chosen, func(c *row) bool { return c == r || c.baseline == r })
	})
}
