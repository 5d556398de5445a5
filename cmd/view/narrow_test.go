package view

import (
	"strings"
	"testing"
	"time"

	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer/inspect"
	"kpkg.dev/kpkg/installer/overview"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/internal/pull"
	"kpkg.dev/kpkg/state"
)

// onTerminal fails if a line is wider than 80 columns, or if one of the texts isn't there once.
func onTerminal(t *testing.T, show func(*terminal.Screen), texts ...string) {
	t.Helper()
	var out strings.Builder
	screen := terminal.NewScreen(&out)
	screen.Terminal = true
	show(screen)
	for line := range strings.Lines(out.String()) {
		if terminal.Columns(strings.TrimSuffix(line, "\n")) > 80 {
			t.Errorf("too wide: %q", line)
		}
	}
	for _, text := range texts {
		if strings.Count(out.String(), text) != 1 {
			t.Errorf("%q isn't there once:\n%s", text, &out)
		}
	}
}

var longWorker = state.ObjectID{Kind: "Deployment", Name: "notification-dispatcher-worker"}

func longNamed() Listed {
	return Listed{
		Name: "notification-dispatcher", Namespace: "day-production-eu", Package: "app", Version: "1.0.0", Status: state.StatusInstalled, Health: overview.Unhealthy,
		Causes:  []overview.Cause{{Object: longWorker, Reason: "crash loop of web, exit code 3"}},
		Matches: []overview.ImageUse{{Image: "docker.io/library/busybox:1.35", Object: longWorker, Pods: 2}},
	}
}

func TestLongNamesGetLinesOfTheirOwn(t *testing.T) {
	instances := []Listed{longNamed()}
	onTerminal(t, func(out *terminal.Screen) { Instances(out, instances) },
		"day-production-eu/notification-dispatcher\n  Deployment/notification-dispatcher-worker: crash loop of web, exit code 3\n")
	onTerminal(t, func(out *terminal.Screen) { Matches(out, instances) },
		"  day-production-eu/notification-dispatcher\n    Deployment/notification-dispatcher-worker  2 pods\n")
}

func TestStatusTellsAFailureOnce(t *testing.T) {
	const detail = "pod notification-dispatcher-worker-5d8f7c9b6d-x2x9z: crash loop: container web exited with code 3"
	record := state.NewRecord(state.Key{Namespace: "day-production-eu", Name: "notification-dispatcher"})
	record.Pending = &state.Pending{Operation: state.OpUpgrade, Transaction: "8de35d9e"}
	status := &inspect.Status{Record: record, Summary: record.Summary()}
	d := Described{Listed: longNamed(), Objects: []inspect.ObjectStatus{{ObjectID: longWorker, Detail: detail}}}
	d.Unfinished = &unfinished{
		Failure: "timed out after 20s (see --timeout) while waiting for " + longWorker.String() + ": " + detail,
		Steps:   []stepProgress{{"the pre-upgrade hooks", true}, {"seed", true}},
	}
	show := func(out *terminal.Screen) { Status(out, status, d) }
	onTerminal(t, show, "crash", "\n  the pre-upgrade hooks: finished\n  step seed: finished\n", "not ready, for the reason above")

	// What the failure doesn't tell stays.
	d.Unfinished.Failure = "the check has failed"
	onTerminal(t, show, "exit code 3", "  "+longWorker.String()+"\n    not ready: pod notification-dispatcher-worker-5d8f7c9b6d-x2x9z:")

	d.Unfinished, d.Objects[0].Detail = nil, inspect.DetailMissing
	onTerminal(t, show, "`kpkg repair notification-dispatcher -n day-production-eu`")
}

func TestLongAddressesBreakBetweenTheirParts(t *testing.T) {
	const repository = "git+https://git.example.com/platform-engineering/fleet-configuration"
	change := changeOf(state.OpInstall, "shop", "web")
	change.Origin = repository + "#" + strings.Repeat("0123456789", 4) + ":clusters/production/charts/web"
	p := &plan.Plan{Changes: []*plan.Change{change}, Notices: []string{"In namespace shop, web is left to packages.yaml (at /srv/checkouts/fleet-configuration/packages.yaml), which keeps it."}}
	onTerminal(t, func(out *terminal.Screen) { Plan(out, ClusterName{}, p, false) }, "from "+repository+"\n   #0123456789:clusters/production/charts/web\n")
	onTerminal(t, func(out *terminal.Screen) { Source(out, pull.Status{Source: repository + "#main"}, time.Now()) }, "Synced from\n  "+repository+"#main\n")
}
