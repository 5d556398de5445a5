package installer_test

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"testing"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/installertest"
)

// writesOf returns, as "VERB KIND/NAME", the writes that some work makes.
func (s *site) writesOf(work func()) (writes []string) {
	var mu sync.Mutex
	s.Cluster.Intercept = func(_ context.Context, w installertest.Write, do func() error) error {
		mu.Lock()
		defer mu.Unlock()
		writes = append(writes, string(w.Verb)+" "+object.IDOf(w.Object).String())
		return do()
	}
	defer func() { s.Cluster.Intercept = nil }()
	work()
	return writes
}

func wantOrder(t *testing.T, writes []string, first, second string) {
	t.Helper()
	if i := slices.Index(writes, first); i < 0 || slices.Index(writes, second) < i {
		t.Errorf("want %q before %q, and got %q", first, second, writes)
	}
}

func TestATokenFollowsItsAccount(t *testing.T) {
	s := newSite(t)
	s.Catalog.Add(metadata("app", "1.0.0"), scripted(func(p *script) {
		p.apply(json.RawMessage(`{"apiVersion":"v1","kind":"Secret","type":"kubernetes.io/service-account-token",`+
			`"metadata":{"name":"token","annotations":{"kubernetes.io/service-account.name":"robot"}}}`), manifest("v1", "ServiceAccount", "robot", `"secrets":[]`))
	}))
	wantOrder(t, s.writesOf(func() { s.install("app") }), "apply ServiceAccount/robot", "apply Secret/token")
}

func TestARenamedWorkloadGoesFirstOnlyIfItHoldsSomethingScarce(t *testing.T) {
	for name, c := range map[string]struct {
		pod       string
		displaces bool
	}{
		"a host port":      {`"containers":[{"name":"main","ports":[{"containerPort":80,"hostPort":80}]}]`, true},
		"a one-node claim": {`"containers":[{"name":"main"}],"volumes":[{"name":"v","persistentVolumeClaim":{"claimName":"once"}}]`, true},
		"a shared claim":   {`"containers":[{"name":"main"}],"volumes":[{"name":"v","persistentVolumeClaim":{"claimName":"many"}}]`, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.options.AllowBrokenLinks = true
			for version, workload := range map[string]string{"1.0.0": "old", "1.1.0": "new"} {
				s.Catalog.Add(metadata("app", version), scripted(func(p *script) {
					p.apply(manifest("v1", "PersistentVolumeClaim", "once", `"spec":{"accessModes":["ReadWriteOnce"]}`),
						manifest("v1", "PersistentVolumeClaim", "many", `"spec":{"accessModes":["ReadWriteMany"]}`),
						manifest("apps/v1", "Deployment", workload, `"spec":{"template":{"spec":{`+c.pod+`}}}`))
				}))
			}
			s.install("app@1.0.0")
			order := []string{"apply Deployment/new", "delete Deployment/old"}
			if c.displaces {
				slices.Reverse(order)
			}
			wantOrder(t, s.writesOf(func() { s.install("app@1.1.0") }), order[0], order[1])
		})
	}
}

func TestWhatAPodNeedsIsPrunedOnceThePodHasGone(t *testing.T) {
	s := newSite(t)
	for _, version := range []string{"1.0.0", "1.1.0"} {
		s.Catalog.Add(metadata("app", version), scripted(func(p *script) { p.apply(configMap("conf-"+p.Version, "x")) }))
	}
	s.install("app@1.0.0")
	pod := s.putByHand(manifest("v1", "Pod", "user", `"spec":{"containers":[{"envFrom":[{"configMapRef":{"name":"conf-1.0.0"}}]}]}`))
	old := idOf("ConfigMap", "conf-1.0.0")

	// The run deletes nothing that the plan showed as kept, even if the pod has gone since.
	p := s.planInstall("app@1.1.0")
	s.Cluster.Remove(pod)
	must(t, p.execute())
	if !s.has(old) {
		t.Fatal("it was pruned")
	}
	s.install("app@1.1.0")
	if s.has(old) || len(s.record(keyOf("app")).Kept) > 0 {
		t.Error("it outlasts its pod")
	}
}

func TestAProgramsJobRunsOnceForOneManifest(t *testing.T) {
	s := newSite(t)
	for version, image := range map[string]string{"1.0.0": "a", "1.1.0": "a", "1.2.0": "b"} {
		s.Catalog.Add(metadata("app", version), scripted(func(p *script) {
			p.apply(manifest("batch/v1", "Job", "seed", `"spec":{"ttlSecondsAfterFinished":0,"template":{"spec":{"containers":[{"name":"main","image":"`+image+`"}]}}}`))
		}))
	}
	job := object.Jobs.ID(installertest.Namespace, "seed")
	var runs []bool
	for _, version := range []string{"1.0.0", "1.0.0", "1.1.0", "1.2.0"} {
		s.install("app@" + version)
		runs = append(runs, s.has(job))
		s.Cluster.Remove(job)
	}
	if !slices.Equal(runs, []bool{true, false, false, true}) {
		t.Errorf("got the runs %v", runs)
	}
}
