package e2e

import (
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"kpkg.dev/kpkg/internal/faultproxy"
)

const waitingForLock = "waiting for the lock"

// sideBySide runs tests that mostly wait, all at once.
func sideBySide(t *testing.T, tests map[string]func(*testing.T)) {
	var running sync.WaitGroup
	for name, test := range tests {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()
}

func TestFaults(t *testing.T) {
	l := newLab(t)
	l.buildKillable(t)
	single := l.rehearse(t, []act{
		{command: "install ./v1.kpkg -y", operation: "install of 1.0.0"},
		{command: "install ./v3.kpkg -y", operation: "upgrade to 3.0.0", code: 1},
		{command: "install ./v2.kpkg -y", operation: "upgrade to 2.0.0"},
		{command: "remove killable -y", operation: "remove"},
		{command: "remove killable --purge -y", operation: "purge"},
	})
	pair := l.rehearse(t, []act{{command: "install ./v1.kpkg ./twin.kpkg -y", operation: "install of 1.0.0"}})
	at := func(test func(*site)) func(*testing.T) { return func(t *testing.T) { test(l.newSite(t)) } }
	sideBySide(t, map[string]func(*testing.T){
		"kill":              func(t *testing.T) { l.killAtEveryWrite(t, single) },
		"kill_pair":         func(t *testing.T) { l.killAtEveryWrite(t, pair) },
		"lost_replies":      at(func(s *site) { s.loseEveryReply(single) }),
		"lost_replies_pair": at(func(s *site) { s.loseEveryReply(pair) }),
		"other_machine":     func(t *testing.T) { l.finishElsewhere(t, single) },
		"abandon":           at(func(s *site) { s.abandonKilledUpgrades(single) }),
		"undo_pair":         func(t *testing.T) { l.undoKilledPair(t, pair[0]) },
		"job_killed":        at(func(s *site) { s.stopDuringJob(os.Kill, killed) }),
		"job_interrupted":   at(func(s *site) { s.stopDuringJob(os.Interrupt, 1) }),
		"passing_faults":    at(func(s *site) { s.passingFaults(single) }),
		"dropped_watch":     at((*site).droppedWatch),
		"webhook":           at((*site).lateWebhook),
		"denial":            at((*site).denial),
		"vendor_version":    at((*site).vendorVersion),
		"second_run_waits":  at((*site).secondRunWaits),
		"stale_plan":        at((*site).stalePlan),
		"slow_lock":         at((*site).slowLock),
		"interrupted_lock":  at((*site).interruptedLock),
		"paused_holder":     at((*site).pausedHolder),
		"late_commit":       at((*site).lateCommit),
	})
}

// act is one command of a story, and what it does when nothing goes wrong.
type act struct {
	command string
	// operation is how `status` names it.
	operation     string
	code          int
	writes        int
	before, after scene
}

// isChange leaves out a lease's renewals, whose number depends on the time that a run takes.
func isChange(r *http.Request) bool {
	return faultproxy.IsWrite(r) && (r.Method != http.MethodPut || !strings.Contains(r.URL.Path, "/leases/"))
}

func (l *lab) rehearse(t *testing.T, story []act) []act {
	s := l.newSite(t)
	for i := range story {
		a := &story[i]
		a.before = s.scene()
		p := s.start(a.command, nil)
		p.exits(a.code)
		a.writes, a.after = p.proxy.Count(isChange), s.scene()
		t.Logf("kpkg %s makes %d writes, and leaves\n%s", a.command, a.writes, a.after)
		mustNotSay(t, a.after.String(), "Lease/")
		mustNotSay(t, a.after.String(), "generated: false")
		if a.code != 0 {
			s.mustEqual(a.after, a.before)
		}
	}
	mustSay(t, story[0].after.String(), "killable: part", "killable: installed", "ConfigMap/killable-old")
	return story
}
