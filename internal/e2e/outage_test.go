package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"kpkg.dev/kpkg/internal/faultproxy"
)

const outageLength = 30 * time.Second

func TestOutages(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.buildKillable(t)
	tests := map[string]func(*testing.T){
		"lease_taken": func(t *testing.T) { l.newSite(t).leaseTakenDuringOutage() },
	}
	for _, outage := range []faultproxy.Outage{faultproxy.Reset, faultproxy.BlackHole, faultproxy.BadGateway, faultproxy.Unavailable} {
		tests["apply_"+string(outage)] = func(t *testing.T) { l.newSite(t).outageDuringApply(outage) }
	}
	for _, outage := range []faultproxy.Outage{faultproxy.Reset, faultproxy.BlackHole, faultproxy.Unavailable} {
		tests["job_"+string(outage)] = func(t *testing.T) { l.newSite(t).outageDuringJob(outage) }
	}
	sideBySide(t, tests)
}

func writesNew(r *http.Request) bool {
	return faultproxy.IsWrite(r) && strings.HasSuffix(r.URL.Path, "/configmaps/killable-new")
}

func (s *site) outageDuringApply(outage faultproxy.Outage) {
	s.run("install ./v1.kpkg -y")
	upgrade := s.hold("install ./v2.kpkg -y", writesNew)
	end := upgrade.proxy.BeginOutage(outage)
	upgrade.release() // the write lands, and its reply is lost
	time.Sleep(outageLength)
	end()
	upgrade.exits(0)
	s.mustBeUpgraded()
	if runs := s.scene().runs["killable-migrate"]; runs != 1 {
		s.t.Errorf("the migration has run %d times", runs)
	}
}

func (s *site) outageDuringJob(outage faultproxy.Outage) {
	s.run("install ./v1.kpkg -y")
	upgrade := s.start("install ./v2.kpkg -y --set job=true", nil)
	upgrade.untilItSays("job begun")
	end := upgrade.proxy.BeginOutage(outage)
	time.Sleep(outageLength)
	end()
	said := upgrade.exits(0)
	for _, line := range []string{"job begun", "job ended"} {
		if count := strings.Count(said, "| "+line); count != 1 {
			s.t.Errorf("the Job's line %q is shown %d times:\n%s", line, count, said)
		}
	}
	s.mustBeUpgraded()
}

// leaseTakenDuringOutage lets another machine take the lease, finish and delete it, while the first is cut off.
func (s *site) leaseTakenDuringOutage() {
	first := s.hold("install ./v1.kpkg -y", writesOld)
	end := first.proxy.BeginOutage(faultproxy.Unavailable)
	first.release()
	mustSay(s.t, s.otherMachine().run("install ./v1.kpkg -y --set note=second"), waitingForLock)
	want := s.scene()
	mustSay(s.t, want.String(), "note:second", "killable: installed, revision 1")

	seen := len(first.proxy.Requests())
	end()
	mustSay(s.t, first.exits(1), "the lock has expired", "Another run may have taken over")
	for _, r := range first.proxy.Requests()[seen:] {
		if isChange(r) {
			s.t.Errorf("after the outage it sent %s %s", r.Method, r.URL)
		}
	}
	s.mustEqual(s.scene(), want)
}
