package e2e

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"kpkg.dev/kpkg/internal/faultproxy"
)

// firstTries tells a request from its repetitions.
type firstTries struct{ seen sync.Map }

func (f *firstTries) is(r *http.Request) bool {
	body, _ := io.ReadAll(r.Body) // the server refuses one that broke off
	r.Body = io.NopCloser(bytes.NewReader(body))
	_, again := f.seen.LoadOrStore(r.Method+r.URL.String()+string(body), true)
	return !again
}

// endure runs a story under a fault, and wants the clean run's result with no second command.
func (s *site) endure(story []act, fault func() faultproxy.Interceptor, check func(act, *process)) {
	s.t.Helper()
	for _, a := range story {
		p := s.start(a.command, fault())
		p.exits(a.code)
		now := s.scene()
		s.mustEqual(now, a.after)
		if !maps.Equal(now.runs, a.after.runs) {
			s.t.Fatalf("the steps have run %v times, want %v", now.runs, a.after.runs)
		}
		check(a, p)
	}
}

func (s *site) loseEveryReply(story []act) {
	s.endure(story, func() faultproxy.Interceptor {
		var first firstTries
		return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if faultproxy.IsWrite(r) && first.is(r) {
				faultproxy.Swallow(r, server)
				faultproxy.Drop()
			}
			server.ServeHTTP(w, r)
		}
	}, func(a act, p *process) {
		if got := p.proxy.Count(isChange); got != 2*a.writes {
			s.t.Errorf("kpkg %s sent %d writes, want each of %d twice", a.command, got, a.writes)
		}
	})
}

// passingFaults fails the first try of every request, reads too.
func (s *site) passingFaults(story []act) {
	codes := []int{429, 500, 502, 503, 504}
	s.endure(story, func() faultproxy.Interceptor {
		var first firstTries
		var faults atomic.Int32
		return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if first.is(r) {
				faultproxy.Refuse(w, codes[int(faults.Add(1))%len(codes)], "not now")
				return
			}
			server.ServeHTTP(w, r)
		}
	}, func(a act, p *process) {
		if got := p.proxy.Count(isChange); got != 2*a.writes {
			s.t.Errorf("kpkg %s sent %d writes, want each of %d twice", a.command, got, a.writes)
		}
	})
}

func (s *site) droppedWatch() {
	var watches atomic.Int32
	s.start("install ./v1.kpkg -y --set job=true", func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if !r.URL.Query().Has("watch") || !strings.HasSuffix(r.URL.Path, "/jobs") {
			server.ServeHTTP(w, r)
			return
		}
		switch watches.Add(1) {
		case 1:
			_, _ = fmt.Fprint(w, `{"type": "MODIFIED", "object": {"kind": "Jo`)
			w.(http.Flusher).Flush()
			faultproxy.Drop()
		case 2:
			_, _ = fmt.Fprint(w, `{"type": "ERROR", "object": {"kind": "Status", "code": 410, "reason": "Expired"}}`)
		default:
			server.ServeHTTP(w, r)
		}
	}).exits(0)
	if watches.Load() < 3 {
		s.t.Errorf("kpkg watched the Job %d times, want a third after two that broke", watches.Load())
	}
}

func writesOld(r *http.Request) bool {
	return faultproxy.IsWrite(r) && strings.HasSuffix(r.URL.Path, "/configmaps/killable-old")
}

// lateWebhook has the real server call a Service that isn't there, until the test withdraws it.
func (s *site) lateWebhook() {
	const webhooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
	s.createNamespace()
	withdraw := func() { s.deleteLater(webhooks + "/" + s.namespace) }
	s.t.Cleanup(withdraw)
	noError(s.t, s.create(webhooks, fmt.Sprintf(`{"metadata": {"name": %[1]q}, "webhooks": [{
		"name": "late.kpkg.dev", "admissionReviewVersions": ["v1"], "sideEffects": "None", "failurePolicy": "Fail",
		"clientConfig": {"service": {"namespace": %[1]q, "name": "not-up-yet"}},
		"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": %[1]q}},
		"matchConditions": [{"name": "one", "expression": "object.metadata.name == 'killable-old'"}],
		"rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}]}]}`, s.namespace)))
	noError(s.t, retry(patience, func() error {
		err := s.api.Post().AbsPath(s.path("configmaps")).Param("dryRun", "All").SetHeader("Content-Type", "application/json").
			Body([]byte(`{"metadata": {"name": "killable-old"}}`)).Do(s.t.Context()).Error()
		if err == nil || !strings.Contains(err.Error(), "failed calling webhook") {
			return fmt.Errorf("the webhook is not in force: %w", err)
		}
		return nil
	}))

	p := s.start("install ./v1.kpkg -y", nil)
	p.untilItSays("retrying: an admission webhook doesn't answer yet")
	withdraw()
	p.exits(0)
	if tries := p.proxy.Count(writesOld); tries < 2 || !s.scene().has("killable-old") {
		s.t.Errorf("after %d tries the namespace holds\n%s", tries, s.scene())
	}
}

func (s *site) denial() {
	for _, code := range []int{http.StatusBadRequest, http.StatusForbidden, http.StatusUnprocessableEntity} {
		p := s.start("install ./v1.kpkg -y", func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if writesOld(r) {
				faultproxy.Refuse(w, code, `admission webhook "policy" denied the request: too old`)
				return
			}
			server.ServeHTTP(w, r)
		})
		mustSay(s.t, p.exits(1), "denied the request: too old", "The change was undone")
		if tries, left := p.proxy.Count(writesOld), s.scene().objects; tries != 1 || len(left) > 0 {
			s.t.Errorf("a write denied with %d was sent %d times, and the run left %q", code, tries, left)
		}
	}
}

func (s *site) vendorVersion() {
	install := func(version string, code int) string {
		return s.start("install ./v1.kpkg --dry-run", func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if r.URL.Path != "/version" {
				server.ServeHTTP(w, r)
				return
			}
			w.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprintf(w, `{"gitVersion": %q}`, version)
		}).exits(code)
	}
	// As a prerelease, the second would come before 1.30.
	for _, version := range []string{"v1.31.7-eks-4096722", "v1.30.0-gke.1014001", "v1.32.3+k3s1"} {
		install(version, 0)
	}
	mustSay(s.t, install("v1.29.15-eks-4096722", 1), "needs Kubernetes >=1.30, and the cluster runs 1.29.15")
}
