package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"kpkg.dev/kpkg/internal/faultproxy"
)

// heldRun is a run of which one request is held at the proxy until release is called.
type heldRun struct {
	*process
	release func()
	// answer is the server's status code for that request.
	answer atomic.Int32
}

// hold starts a command, and returns once its first matching request has arrived.
func (s *site) hold(command string, match func(*http.Request) bool) *heldRun {
	s.t.Helper()
	var arrived atomic.Bool
	released := make(chan struct{})
	h := &heldRun{release: sync.OnceFunc(func() { close(released) })}
	h.process = s.start(command, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if match(r) && arrived.CompareAndSwap(false, true) {
			<-released
			w = statusSpy{w, &h.answer}
		}
		server.ServeHTTP(w, r)
	})
	s.t.Cleanup(h.release)
	h.until("the request to hold", arrived.Load)
	return h
}

type statusSpy struct {
	http.ResponseWriter
	code *atomic.Int32
}

func (s statusSpy) WriteHeader(code int) {
	s.code.Store(int32(code))
	s.ResponseWriter.WriteHeader(code)
}

func (s *site) secondRunWaits() {
	first := s.hold("install ./v1.kpkg -y", writesOld)
	holder := fmt.Sprintf("(pid %d)", first.cmd.Process.Pid)
	second := s.otherMachine().start("install ./v2.kpkg -y", nil)
	second.untilItSays(waitingForLock)
	mustSay(s.t, second.said(), holder)
	mustSay(s.t, s.run("status killable"), "Running: install", holder)
	mustSay(s.t, s.start("remove killable -y --timeout 1s", nil).exits(1), "is locked by", holder)
	mustNotSay(s.t, s.run("install ./twin.kpkg -y"), waitingForLock)

	// A holder that renews keeps its lock for longer than a lease lasts.
	first.until("8 renewals", func() bool {
		return first.proxy.Count(func(r *http.Request) bool { return faultproxy.IsWrite(r) && !isChange(r) }) >= 8
	})
	if writes := second.proxy.Count(faultproxy.IsWrite); writes > 0 {
		s.t.Errorf("the waiting run made %d writes", writes)
	}
	first.release()
	first.exits(0)
	second.exits(0)
	s.mustBeUpgraded()
}

func (s *site) mustBeUpgraded() {
	s.t.Helper()
	now := s.scene().String()
	mustSay(s.t, now, "killable: installed, revision 2", "version:2.0.0")
	mustNotSay(s.t, now, "killable-old")
	mustNotSay(s.t, now, "Lease/")
}

func takesLock(r *http.Request) bool { return isChange(r) && strings.HasSuffix(r.URL.Path, "/leases") }

// slowLock delays the taking of the lock for longer than a holder trusts its lease.
func (s *site) slowLock() {
	slow := s.hold("install ./v1.kpkg -y", takesLock)
	time.Sleep(10 * time.Second)
	slow.release()
	slow.exits(0)
}

// interruptedLock presses Ctrl-C when the lock is taken, but the run doesn't know it yet.
func (s *site) interruptedLock() {
	p := s.hold("install ./v1.kpkg -y", takesLock)
	p.signal(os.Interrupt)
	p.untilItSays("interrupted")
	p.release()
	p.exits(1)
	mustSay(s.t, s.scene().String(), "Lease/")
	mustNotSay(s.t, s.run("install ./v1.kpkg -y"), waitingForLock)
}

// stalePlan lets a whole install pass between another's plan and its lock.
func (s *site) stalePlan() {
	late := s.hold("install ./v2.kpkg -y", takesLock)
	s.run("install ./v1.kpkg -y")
	late.release()
	mustSay(s.t, late.exits(0), "planning again")
	s.mustBeUpgraded()
}

// overtake pauses a run until another has taken its lock and finished, and then wakes it.
func (s *site) overtake(paused *heldRun) {
	// A renewal that passed its check just before the pause would be no new request, but would look like one.
	seen := len(paused.proxy.Requests())
	paused.until("a renewal", func() bool { return len(paused.proxy.Requests()) > seen })
	time.Sleep(200 * time.Millisecond)
	paused.signal(syscall.SIGSTOP)
	mustSay(s.t, s.run("install ./v1.kpkg -y --set note=second"), waitingForLock)
	want := s.scene()
	mustSay(s.t, want.String(), "note:second", "killable: installed, revision 1")

	seen = len(paused.proxy.Requests())
	paused.release()
	paused.until("the held request's answer", func() bool { return paused.answer.Load() != 0 })
	paused.signal(syscall.SIGCONT)
	mustSay(s.t, paused.exits(1), "the lock has expired", "Another run may have taken over")
	for _, r := range paused.proxy.Requests()[seen:] {
		// Only its lease can tell it that it has been overtaken.
		if !strings.Contains(r.URL.Path, "/leases/") || isChange(r) {
			s.t.Errorf("after waking it sent %s %s", r.Method, r.URL)
		}
	}
	s.mustEqual(s.scene(), want)
}

func (s *site) pausedHolder() { s.overtake(s.hold("install ./v1.kpkg -y", writesOld)) }

// lateCommit delivers the paused run's commit, which was on its way, after the other run's.
func (s *site) lateCommit() {
	paused := s.hold("install ./v1.kpkg -y", func(r *http.Request) bool {
		body, _ := io.ReadAll(r.Body) // the server refuses one that broke off
		r.Body = io.NopCloser(bytes.NewReader(body))
		return bytes.Contains(body, []byte(`\"status\":\"installed\"`))
	})
	s.overtake(paused)
	if code := paused.answer.Load(); code != http.StatusConflict {
		s.t.Errorf("the server answered the late commit with %d", code)
	}
}
