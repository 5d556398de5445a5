package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"kpkg.dev/kpkg/internal/faultproxy"
)

func (s *site) editNote(instance, note string) {
	patch := fmt.Appendf(nil, `{"data": {"note": %q}}`, note)
	noError(s.t, s.api.Patch(types.MergePatchType).AbsPath(s.path("configmaps"), instance).Param("fieldManager", "rival").Body(patch).Do(s.t.Context()).Error())
}

// note is empty if the instance's ConfigMap is gone.
func (s *site) note(instance string) string {
	for _, m := range listIn[corev1.ConfigMap](s, "configmaps") {
		if m.Name == instance {
			return m.Data["note"]
		}
	}
	return ""
}

func (s *site) hasEvent(reason, text string) bool {
	return slices.ContainsFunc(listIn[corev1.Event](s, "events"), func(e corev1.Event) bool { return e.Reason == reason && strings.Contains(e.Message, text) })
}

// watching installs killable and its twin, and starts the agent. The twin, once repaired, shows that the agent has seen all that came before.
func watching(l *lab, t *testing.T) (s *site, agent *process, caughtUp func()) {
	t.Parallel()
	s = l.newSite(t)
	s.run("install ./v1.kpkg ./twin.kpkg -y")
	agent = s.start("repair --watch", nil)
	agent.untilItSays("records checked: 2")
	return s, agent, func() {
		s.editNote("twin", "edited")
		agent.until("the twin's repair", func() bool { return s.note("twin") == "none" })
	}
}

func TestWatch(t *testing.T) {
	l := newLab(t)
	l.buildKillable(t)

	t.Run("repairs, and then rests", func(t *testing.T) {
		s, agent, _ := watching(l, t)
		s.editNote("killable", "edited")
		agent.until("an Event", func() bool { return s.hasEvent("Repaired", "restored ConfigMap/killable: rival changed .data.note") })
		before := s.scene()
		s.deleteLater(s.path("secrets") + "/killable")
		agent.until("an Event", func() bool { return s.hasEvent("Repaired", "restored Secret/killable: it was deleted") })
		s.mustEqual(s.scene(), before)
		agent.until("a rest", func() bool {
			requests := len(agent.proxy.Requests())
			time.Sleep(2 * time.Second)
			return len(agent.proxy.Requests()) == requests
		})
		agent.signal(syscall.SIGTERM)
		agent.exits(0)
	})

	t.Run("pauses", func(t *testing.T) {
		s, agent, caughtUp := watching(l, t)
		s.run("repair --pause killable")
		s.editNote("killable", "edited")
		caughtUp()
		if note := s.note("killable"); note != "edited" {
			t.Fatalf("a paused instance has the note %q", note)
		}
		s.run("repair --resume killable")
		agent.until("the repair", func() bool { return s.note("killable") == "none" })
	})

	t.Run("leaves a transaction alone", func(t *testing.T) {
		s, agent, caughtUp := watching(l, t)
		held, release := make(chan struct{}), make(chan struct{})
		hold := sync.OnceFunc(func() { close(held); <-release })
		upgrade := s.start("install ./v2.kpkg --set note=new -y", func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if faultproxy.IsWrite(r) && strings.HasSuffix(r.URL.Path, "/killable-new") {
				hold()
			}
			server.ServeHTTP(w, r)
		})
		<-held
		caughtUp()
		note := s.note("killable")
		close(release)
		upgrade.exits(0)
		s.run("remove killable -y")
		caughtUp()
		if note != "new" || s.note("killable") != "" {
			t.Errorf("the note was %q during the upgrade, and is %q after the removal", note, s.note("killable"))
		}
		mustNotSay(t, agent.said(), "/killable:")
	})

	t.Run("backs off", func(t *testing.T) {
		s, agent, caughtUp := watching(l, t)
		agent.until("a back-off", func() bool {
			s.editNote("killable", "mine")
			return s.hasEvent("RepairBackOff", "rival changed .data.note")
		})
		caughtUp()
		if repairs := strings.Count(agent.said(), "restored ConfigMap/killable"); repairs > 7 {
			t.Errorf("it made %d repairs before backing off", repairs)
		}
		agent.until("a later repair", func() bool { return s.note("killable") == "none" })
	})
}
