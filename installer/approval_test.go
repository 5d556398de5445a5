package installer_test

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/phase"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/internal/installertest"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
	"kpkg.dev/kpkg/state/statetest"
)

func pod(fields string) json.RawMessage {
	return manifest("v1", "Pod", "worker", `"spec":{`+fields+`"containers":[{"name":"main","image":"busybox"}]}`)
}

var (
	podID         = idOf("Pod", "worker")
	privilegedPod = manifest("v1", "Pod", "worker", `"spec":{"containers":[{"name":"main","image":"busybox","securityContext":{"privileged":true}}]}`)
)

// twoFaced publishes app, whose program does one thing until run is set, and another from then on.
func twoFaced(s *site, run *bool, inPlan, inRun func(*script)) {
	m := metadata("app", "1.0.0")
	m.Permissions.Write = []string{"ConfigMap"}
	s.Catalog.Add(m, scripted(func(p *script) {
		p.apply(configMap(p.Name, ""))
		if *run {
			inRun(p)
		} else {
			inPlan(p)
		}
	}))
}

func TestRunIsHeldToItsPlan(t *testing.T) {
	applying := func(objects ...json.RawMessage) func(*script) {
		return func(p *script) {
			for _, obj := range objects {
				p.apply(obj)
			}
		}
	}
	patching := func(name, value string) func(*script) {
		return func(p *script) { p.patch(name, `{"data":{"value":"`+value+`"}}`) }
	}
	job := func(command string) func(*script) {
		return func(p *script) {
			spec := `"spec":{"template":{"spec":{"containers":[{"name":"main","image":"busybox","command":["` + command + `"]}]}}}`
			p.ask(protocol.Request{Job: &protocol.Job{Object: manifest("batch/v1", "Job", "work", spec)}})
		}
	}
	thenUnforeseen := func(first func(*script)) func(*script) {
		return func(p *script) { first(p); p.needResult() }
	}
	a, b := configMap("extra", "a"), configMap("extra", "b")
	for name, c := range map[string]struct {
		inPlan, inRun func(*script)
		want          string
	}{
		"another pod":                   {applying(pod("")), applying(privilegedPod), "Pod/worker with other content"},
		"other harmless content":        {applying(a), applying(b), "ConfigMap/extra with other content"},
		"one more object":               {applying(), applying(a), "ConfigMap/extra, which the plan didn't show"},
		"one object less":               {applying(a), applying(), "left out ConfigMap/extra"},
		"a second write":                {applying(a), applying(a, b), "ConfigMap/extra with other content"},
		"an earlier state last":         {applying(a, b), applying(b, a), "left ConfigMap/extra with other content"},
		"another patch":                 {patching("app", "a"), patching("app", "b"), "ConfigMap/app with other content"},
		"one patch less":                {patching("theirs", "a"), applying(), "left out ConfigMap/theirs"},
		"one more step":                 {applying(), func(p *script) { p.step("extra", func() {}) }, "would now run the step extra"},
		"a point of no return":          {applying(), func(p *script) { p.ask(protocol.Request{NoReturn: &protocol.Text{}}) }, "would now pass a point of no return"},
		"another Job":                   {job("true"), job("false"), "Job/work with other content"},
		"other content before a result": {thenUnforeseen(applying(a)), thenUnforeseen(applying(b)), "ConfigMap/extra with other content"},
	} {
		t.Run(name, func(t *testing.T) {
			s, run := newSite(t), false
			theirs := s.putByHand(configMap("theirs", ""))
			twoFaced(s, &run, c.inPlan, c.inRun)
			p := s.planInstall("app")
			run = true
			wantError(t, p.execute(), c.want, "The change was undone")
			s.Cluster.Remove(theirs)
			if left := s.Cluster.Objects(); len(left) > 0 {
				t.Errorf("it left %v", slices.Collect(maps.Keys(left)))
			}
		})
	}
}

func TestRunStopsAtAnObjectThatChangedSinceThePlan(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(*site)
		want      string
	}{
		"edited":  {func(s *site) { s.edit("steady", "hot fix") }, `update ConfigMap/steady, for which the plan showed "unchanged"`},
		"deleted": {func(s *site) { s.Cluster.Remove(idOf("ConfigMap", "app")) }, `create ConfigMap/app, for which the plan showed "update"`},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			for _, version := range []string{"1.0.0", "1.1.0"} {
				s.Catalog.Add(metadata("app", version), scripted(func(p *script) { p.apply(configMap("app", p.Version), configMap("steady", "")) }))
			}
			s.install("app@1.0.0")
			p := s.planInstall("app@1.1.0")
			c.meanwhile(s)
			before := s.Cluster.Objects()
			wantError(t, p.execute(), c.want)
			if after := s.Cluster.Objects(); !maps.Equal(before, after) {
				t.Errorf("the cluster went from %v to %v", before, after)
			}
		})
	}
}

func TestContentMayDifferWhereThePlanSaysSo(t *testing.T) {
	for dependsOn, first := range map[string]func(*script){
		"what the server makes of ConfigMap/app": func(p *script) { p.ask(protocol.Request{Get: new(configMapRef("app"))}) },
		"the result of the step draw": func(p *script) {
			p.ask(protocol.Request{StepBegin: &protocol.StepBegin{Name: "draw"}})
			p.ask(protocol.Request{StepEnd: &protocol.StepEnd{Result: []byte("4")}})
		},
	} {
		t.Run(dependsOn, func(t *testing.T) {
			s, run := newSite(t), false
			then := func(value string) func(*script) {
				return func(p *script) { first(p); p.apply(configMap("extra", value), configMap("named-"+value, "")) }
			}
			twoFaced(s, &run, then("guess"), then("real"))
			p := s.planInstall("app")
			if shown := p.Changes[0]; shown.DependsOn != dependsOn || shown.Objects[0].Provisional || !shown.Objects[1].Provisional {
				t.Errorf("the plan depends on %q, with the objects %+v and %+v", shown.DependsOn, *shown.Objects[0], *shown.Objects[1])
			}
			run = true
			must(t, p.execute())
			if got := s.value("extra"); got != "real" {
				t.Errorf("the value is %q", got)
			}
			if !s.has(idOf("ConfigMap", "named-real")) || s.has(idOf("ConfigMap", "named-guess")) {
				t.Errorf("it made %v", slices.Collect(maps.Keys(s.Cluster.Objects())))
			}
		})
	}
}

func TestAListMakesAPlanProvisionalOnlyIfItFindsWhatThePlanWrites(t *testing.T) {
	for selector, want := range map[string]string{"": "what the server makes of the ConfigMap objects", "tier=none": ""} {
		s, run := newSite(t), false
		list := func(p *script) {
			p.ask(protocol.Request{List: &protocol.List{APIVersion: "v1", Kind: "ConfigMap", Selector: selector}})
			p.apply(configMap("extra", ""))
		}
		twoFaced(s, &run, list, list)
		if got := s.planInstall("app").Changes[0].DependsOn; got != want {
			t.Errorf("with the selector %q, the plan depends on %q", selector, got)
		}
	}
}

func TestWhatAPlanWouldCallOutWaitsForTheNextPlan(t *testing.T) {
	rbac, webhooks := "rbac.authorization.k8s.io", "admissionregistration.k8s.io"
	for callOut, obj := range map[string]json.RawMessage{
		"Pod/worker runs the privileged container main": privilegedPod,
		"Pod/worker mounts the host path /":             pod(`"volumes":[{"name":"root","hostPath":{"path":"/"}}],`),
		"Pod/worker shares the host's network":          pod(`"hostNetwork":true,`),
		"Pod/worker runs as ServiceAccount/admin":       pod(`"serviceAccountName":"admin",`),
		"Role/all grants * on *":                        manifest(rbac+"/v1", "Role", "all", `"rules":[{"verbs":["*"],"resources":["*"]}]`),
		"puts the webhook spy in front of writes":       manifest(webhooks+"/v1", "MutatingWebhookConfiguration", "spy", `"webhooks":[{"name":"spy"}]`),
	} {
		t.Run(callOut, func(t *testing.T) {
			s := newSite(t)
			m := metadata("app", "1.0.0")
			m.Scope, m.Permissions.Write = pkgformat.ScopeCluster, []string{"Role." + rbac, "MutatingWebhookConfiguration." + webhooks}
			s.Catalog.Add(m, scripted(func(p *script) {
				p.apply(configMap(p.Name, ""))
				p.needResult()
				p.apply(configMap("harmless", ""), obj)
			}))
			wantError(t, s.planInstall("app").execute(), "needs your yes", callOut, "The change is unfinished")
			if objects := s.Cluster.Objects(); len(objects) != 1 {
				t.Fatalf("it wrote %v", slices.Collect(maps.Keys(objects)))
			}
			next := s.planInstall("app")
			if warnings := strings.Join(next.Changes[0].Warnings, "\n"); !strings.Contains(warnings, callOut) {
				t.Errorf("the next plan warns only of: %s", warnings)
			}
			must(t, next.execute())
			if objects := s.Cluster.Objects(); len(objects) != 3 {
				t.Errorf("it ended with %v", slices.Collect(maps.Keys(objects)))
			}
		})
	}
}

func TestCodeThatNoPlanListsGetsNoPrivilege(t *testing.T) {
	privilegedJob := manifest("batch/v1", "Job", "work", `"spec":{"template":{"spec":{"hostPID":true,"containers":[{"name":"main","image":"busybox"}]}}}`)
	for _, entry := range []protocol.Entry{protocol.EntryUndo, protocol.EntryCheck} {
		t.Run(string(entry), func(t *testing.T) {
			s := newSite(t)
			s.Cluster.Fails = func(command []string) bool { return command[0] == "migrate" && entry == protocol.EntryUndo }
			s.Catalog.Add(metadata("app", "1.0.0", entry), scripted(func(p *script) {
				if p.Entry == entry {
					p.needResult()
					p.ask(protocol.Request{Job: &protocol.Job{Object: privilegedJob}})
					return
				}
				p.apply(configMap(p.Name, ""))
				p.step("migrate", func() { p.exec("migrate") })
			}))
			wantError(t, s.planInstall("app").execute(), "needs your yes: Job/work shares the host's")
			if s.has(object.Jobs.ID(installertest.Namespace, "work")) {
				t.Error("the Job was made")
			}
		})
	}
}

func TestAChangeToOthersObjectsIsNotMadeUnasked(t *testing.T) {
	s, run := newSite(t), false
	theirs := s.putByHand(configMap("theirs", ""))
	twoFaced(s, &run, (*script).needResult, func(p *script) { p.ask(protocol.Request{Delete: new(configMapRef("theirs"))}) })
	p := s.planInstall("app")
	run = true
	wantError(t, p.execute(), "needs your yes: will delete ConfigMap/theirs")
	if !s.has(theirs) {
		t.Error("it was deleted")
	}
}

func TestPlanCallsOutAStateThatDoesNotLast(t *testing.T) {
	s := newSite(t)
	s.Catalog.Add(metadata("app", "1.0.0"), scripted(func(p *script) {
		p.apply(privilegedPod)
		p.ask(protocol.Request{Delete: &protocol.Ref{APIVersion: "v1", Kind: podID.Kind, Name: podID.Name}})
	}))
	if warnings := s.planInstall("app").Changes[0].Warnings; !slices.Contains(warnings, "Pod/worker runs the privileged container main") {
		t.Errorf("the plan warns only of %q", warnings)
	}
}

func TestPurgeDeletesOnlyTheDataThatItShowed(t *testing.T) {
	s := newSite(t)
	s.Catalog.Add(metadata("app", "1.0.0"), scripted(func(p *script) { p.apply(configMap("app", ""), claim("data")) }))
	s.install("app")
	p := s.planRemove("app", true)
	id := idOf(object.KindClaim, "data")
	restored := s.Cluster.Objects()[id]
	s.Cluster.Remove(id)
	s.Cluster.Put(restored)
	wantError(t, p.execute(), "the data PersistentVolumeClaim/data, whose deletion the plan didn't show")
	if len(s.Cluster.Objects()) != 2 || !phase.Of(s.record(keyOf("app"))).CanUnwind() {
		t.Errorf("the purge has begun, and left %v", s.Cluster.Objects())
	}
}

func TestAssumptionsAreCheckedUnderTheLock(t *testing.T) {
	newCatalog := func(s *site) {
		code := scripted(func(p *script) { p.apply(configMap(p.Name, p.Version)) })
		add := func(name, version string, change func(*pkgformat.Metadata)) {
			m := metadata(name, version)
			change(&m)
			s.Catalog.Add(m, code)
		}
		for _, version := range []string{"1.0.0", "2.0.0"} {
			add("db", version, func(*pkgformat.Metadata) {})
		}
		add("app", "1.0.0", func(m *pkgformat.Metadata) { m.Requires = map[string]string{"db": "1"} })
		add("rival", "1.0.0", func(m *pkgformat.Metadata) { m.Conflicts = map[string]string{"plain": "*"} })
		add("plain", "1.0.0", func(*pkgformat.Metadata) {})
		add("operator", "1.0.0", func(m *pkgformat.Metadata) { m.Scope = pkgformat.ScopeCluster })
		add("edge", "1.0.0", func(m *pkgformat.Metadata) { m.Scope = pkgformat.ScopeCluster })
		add("site", "1.0.0", func(m *pkgformat.Metadata) { m.Requires = map[string]string{"edge": "*"} })
	}
	installing := func(spec string) func(*site) planned { return func(s *site) planned { return s.planInstall(spec) } }
	removing := func(name string) func(*site) planned {
		return func(s *site) planned { return s.planRemove(name, false) }
	}
	for name, c := range map[string]struct {
		first, meanwhile func(*site) planned
		stale            bool
	}{
		"a dependent arrives before a removal":        {removing("db"), installing("app"), true},
		"a dependent arrives before an upgrade":       {installing("db@2"), installing("app"), true},
		"a dependent of a cluster-scoped one arrives": {removing("edge"), installing("site"), true},
		"a cluster-scoped provider goes":              {installing("site"), removing("edge"), true},
		"a conflicting package arrives":               {installing("plain"), installing("rival"), true},
		"something unrelated arrives":                 {removing("db"), installing("plain"), false},
		"a cluster's one instance arrives as another name": {installing("operator"), func(s *site) planned {
			return s.plan(func(in *installer.Installer) (*plan.Plan, error) {
				return in.Install(s.t.Context(), installertest.Place, []choose.InstallRequest{installertest.Request("second", "operator", "")}, nil)
			})
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			newCatalog(s)
			s.install("db@1", "edge")
			p := c.first(s)
			must(t, c.meanwhile(s).execute())
			before := s.Cluster.Objects()
			err := p.execute()
			if !c.stale {
				must(t, err)
			} else if !errors.Is(err, instance.ErrStale) || !maps.Equal(before, s.Cluster.Objects()) {
				t.Errorf("the stale plan gave %v, and left %v", err, slices.Collect(maps.Keys(s.Cluster.Objects())))
			}
		})
	}
}

// A dependent can't take the lock of a cluster-scoped provider, so the removal may begin after the dependent's first check.
func TestAssumptionsAreCheckedAgainOnceTheIntentIsStored(t *testing.T) {
	s := newSite(t)
	code := scripted(func(p *script) { p.apply(configMap(p.Name, "")) })
	edge, dependent := metadata("edge", "1.0.0"), metadata("site", "1.0.0")
	edge.Scope, dependent.Requires = pkgformat.ScopeCluster, map[string]string{"edge": "*"}
	s.Catalog.Add(edge, code)
	s.Catalog.Add(dependent, code)
	s.install("edge")
	removal := s.planRemove("edge", false)
	removeOnce := sync.OnceValue(removal.execute)
	s.Records = s.Records.Client(func(_ context.Context, w statetest.Write, do func() error) error {
		if w.Resource == state.Secrets {
			must(t, removeOnce())
		}
		return do()
	})
	if err := s.planInstall("site").execute(); !errors.Is(err, instance.ErrStale) {
		t.Errorf("the install gave %v", err)
	}
	if got := phase.Of(s.record(keyOf("site"))); got != phase.Absent || len(s.Cluster.Objects()) > 0 {
		t.Errorf("site is %s, and the cluster has %v", got, s.Cluster.Objects())
	}
}
