package e2e

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"kpkg.dev/kpkg/internal/faultproxy"
)

// cut is a moment to kill at: just before a write, counted from 1, or between it and its reply.
type cut struct {
	write int
	after bool
}

func (s *site) kill(command string, at cut) {
	s.t.Helper()
	s.launchToKill(command, at).exits(killed)
}

// killIfItWrites reports whether the command came as far as the cut. If not, it must succeed.
func (s *site) killIfItWrites(command string, at cut) bool {
	s.t.Helper()
	p := s.launchToKill(command, at)
	code := p.wait()
	if code != killed && code != 0 {
		s.t.Fatalf("kpkg %s exited with %d:\n%s", command, code, p.said())
	}
	return code == killed
}

func (s *site) launchToKill(command string, at cut) *process {
	var writes atomic.Int32
	p := s.prepare(command)
	return s.launch(p, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if !isChange(r) {
			server.ServeHTTP(w, r)
			return
		}
		switch n := int(writes.Add(1)); {
		case n < at.write:
			server.ServeHTTP(w, r)
			return
		case n == at.write:
			s.t.Logf("killing kpkg %s at %s %s", command, r.Method, r.URL.Path)
			if at.after {
				faultproxy.Swallow(r, server)
			}
			p.signal(os.Kill)
		}
		faultproxy.Drop()
	})
}

// killAtEveryWrite tells the story once for each cut, killing each of its commands there.
// Outside `make test-full`, it cuts only at every third write.
func (l *lab) killAtEveryWrite(t *testing.T, story []act) {
	most := slices.MaxFunc(story, func(a, b act) int { return a.writes - b.writes }).writes
	for write := 1; write <= most; write++ {
		if !full && write%3 != 0 {
			continue
		}
		tell := func(after bool) func(*testing.T) {
			return func(t *testing.T) {
				s := l.newSite(t)
				for i, a := range story {
					if write <= a.writes {
						s.kill(a.command, cut{write, after})
						s.checkStatus(a)
						mustNotSay(t, s.finish(a), waitingForLock)
					} else if slices.ContainsFunc(story[i:], func(later act) bool { return write <= later.writes }) {
						s.finish(a)
					}
				}
			}
		}
		sideBySide(t, map[string]func(*testing.T){fmt.Sprint("before_", write): tell(false), fmt.Sprint("after_", write): tell(true)})
	}
}

// checkStatus wants every instance to be whole, or `status` to say why not. All commit, or none.
func (s *site) checkStatus(a act) {
	s.t.Helper()
	now := s.scene()
	if !now.unfinished() {
		if !slices.Equal(now.objects, a.before.objects) && !slices.Equal(now.objects, a.after.objects) {
			s.t.Fatalf("no record shows a change, yet the namespace holds\n%s", now)
		}
		return
	}
	committed := now.statuses["killable"] == "installed"
	for instance := range now.statuses {
		said := s.run("status " + instance)
		switch {
		case committed:
			mustSay(s.t, said, "installed, ready")
		case now.statuses[instance] == "failed":
			mustSay(s.t, said, "Failed: "+a.operation, "kpkg history undo")
		default:
			mustSay(s.t, said, "Cut short: "+a.operation, "Run the same command again")
		}
	}
}

// stepFollowers names, for each step's counter, the ConfigMaps that the program writes only after that step.
var stepFollowers = map[string][]string{
	"killable-seed": {"killable-old", "killable-new"}, "killable-migrate": {"killable-new"}, "twin-seed": {"twin-old"},
}

// finish runs an act's command, and wants the clean run's result.
func (s *site) finish(a act) string {
	s.t.Helper()
	before := s.scene()
	said := s.start(a.command, nil).exits(a.code)
	after := s.scene()
	s.mustEqual(after, a.after)
	for counter, runs := range after.runs {
		finished := slices.ContainsFunc(stepFollowers[counter], before.has)
		if was := before.runs[counter]; finished && runs != was || runs > was+1 {
			s.t.Fatalf("the step of %s had run %d times (finished: %t), and now %d:\n%s", counter, was, finished, runs, said)
		}
	}
	for instance, password := range after.passwords {
		if was := before.passwords[instance]; was != "" && was != password {
			s.t.Fatalf("the password of %s has changed", instance)
		}
	}
	return said
}

func (l *lab) finishElsewhere(t *testing.T, story []act) {
	tests := map[string]func(*testing.T){}
	for i, a := range story {
		for _, write := range []int{a.writes / 2, a.writes - 1} {
			tests[fmt.Sprint(a.operation, " ", write)] = func(t *testing.T) {
				s := l.newSite(t)
				for _, earlier := range story[:i] {
					s.finish(earlier)
				}
				s.kill(a.command, cut{write, true})
				mustSay(t, s.otherMachine().finish(a), waitingForLock)
			}
		}
	}
	sideBySide(t, tests)
}

func (s *site) abandonKilledUpgrades(story []act) {
	install, upgrade := story[0], story[2]
	s.finish(install)
	// The first write takes the lock, and the last two commit and release it.
	for write := 2; write <= upgrade.writes-2; write++ {
		s.kill(upgrade.command, cut{write, true})
		migrated := s.scene().has("killable-migrate")
		if said := s.run("history undo -y"); migrated {
			mustSay(s.t, said, "taking back migrate")
		}
		s.mustEqual(s.scene(), install.after)
	}
}

// undoKilledPair cuts a transaction of two around its commit. Whichever side that falls on, both are undone.
func (l *lab) undoKilledPair(t *testing.T, a act) {
	// The last five writes prepare the second, commit both, and release both.
	for write := a.writes - 4; write <= a.writes-2; write++ {
		s := l.newSite(t)
		s.kill(a.command, cut{write, true})
		s.run("history undo -y")
		if now := s.scene(); len(now.objects) > 0 || now.unfinished() || strings.Contains(now.String(), "Lease/") {
			t.Errorf("after write %d, undoing leaves\n%s", write, now)
		}
	}
}

func isJobWrite(r *http.Request) bool {
	return faultproxy.IsWrite(r) && strings.Contains(r.URL.Path, "/jobs")
}

func (s *site) stopDuringJob(signal os.Signal, code int) {
	const command = "install ./v1.kpkg -y --set job=true"
	first := s.start(command, nil)
	first.untilItSays("job begun")
	first.signal(signal)
	if said := first.exits(code); code != killed {
		mustSay(s.t, said, "interrupted", "Run the same command again")
		mustNotSay(s.t, s.scene().String(), "Lease/")
	}
	mustSay(s.t, s.run("status killable"), "Cut short: install", "step seed: finished", "step job: begun, not finished")

	second := s.start(command, nil)
	said := second.exits(0)
	mustSay(s.t, said, "job ended")
	mustNotSay(s.t, said, waitingForLock)
	if before, after := first.proxy.Count(isJobWrite), second.proxy.Count(isJobWrite); before != 1 || after != 0 {
		s.t.Errorf("the first run wrote the Job %d times and the second %d, want 1 and 0", before, after)
	}
	if now := s.scene(); now.runs["killable-seed"] != 1 || now.unfinished() {
		s.t.Errorf("the steps have run %v times, and the namespace holds\n%s", now.runs, now)
	}
}
