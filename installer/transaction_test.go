package installer_test

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/phase"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/internal/installertest"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state/statetest"
)

func TestAPlansCRDsShowInNoOtherPass(t *testing.T) {
	s := newSite(t)
	var seen [][]string
	m := metadata("operator", "1.0.0")
	m.Scope, m.Permissions.Write = pkgformat.ScopeCluster, []string{object.KindCRD}
	s.Catalog.Add(m, scripted(func(p *script) {
		seen = append(seen, p.ask(protocol.Request{Facts: &protocol.Empty{}}).Facts.APIs)
		p.apply(manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.com",
			`"spec":{"group":"example.com","names":{"kind":"Widget","plural":"widgets"},"versions":[{"name":"v1","served":true}]}`))
		seen = append(seen, p.ask(protocol.Request{Facts: &protocol.Empty{}}).Facts.APIs)
	}))
	first := s.planInstall("operator")
	_, err := first.in.Install(t.Context(), installertest.Place, []choose.InstallRequest{installertest.Request("", "operator", "")}, nil)
	must(t, err)
	must(t, first.execute())
	before, after := []string{"v1"}, []string{"example.com/v1", "v1"}
	if want := [][]string{before, after, before, after, before, after}; !reflect.DeepEqual(seen, want) {
		t.Errorf("a plan, another and the run saw %q, want %q", seen, want)
	}
}

func TestAFailureLetsAnotherMembersWriteFinish(t *testing.T) {
	for _, held := range []string{"record", "object"} {
		t.Run(held, func(t *testing.T) {
			s := newSite(t)
			inFlight := make(chan struct{})
			// slowContext is that of the slow member's program, once that runs for real.
			var slowContext atomic.Pointer[context.Context]
			var once sync.Once
			// hold has a write land, and loses its reply if its context ends along with the program's.
			hold := func(ctx context.Context, do func() error) (err error) {
				err = do()
				if program := slowContext.Load(); program != nil {
					once.Do(func() {
						close(inFlight)
						<-(*program).Done()
						err = ctx.Err()
					})
				}
				return err
			}
			s.Catalog.Add(metadata("slow", "1.0.0"), scripted(func(p *script) {
				p.apply(configMap("slow", ""))
				if !p.exec("real?").Unknown {
					slowContext.Store(&p.ctx)
				}
				if held == "record" {
					p.step("work", func() {})
				}
				p.apply(configMap("late", ""))
			}))
			s.Catalog.Add(metadata("failing", "1.0.0"), scripted(func(p *script) {
				p.apply(configMap("failing", ""))
				p.exec("fail")
			}))
			s.Cluster.Fails = func(command []string) bool {
				if command[0] == "fail" {
					<-inFlight
				}
				return command[0] == "fail"
			}
			cutOff := false
			if held == "record" {
				s.Records.Intercept = func(ctx context.Context, _ statetest.Write, do func() error) error { return hold(ctx, do) }
			} else {
				s.Cluster.Intercept = func(ctx context.Context, w installertest.Write, do func() error) error {
					if w.Verb != installertest.Apply || w.Object.GetName() != "late" {
						return do()
					}
					err := hold(ctx, do)
					cutOff = err != nil
					return err
				}
			}
			wantError(t, s.planInstall("slow", "failing").execute(), "The change was undone")
			if cutOff || s.record(keyOf("slow")).Pending != nil || len(s.Cluster.Objects()) > 0 {
				t.Errorf("cut off: %t; the cluster has %v", cutOff, slices.Collect(maps.Keys(s.Cluster.Objects())))
			}
		})
	}
}

func TestUnwindingLeavesWhatTheRunNeverReached(t *testing.T) {
	s := newSite(t)
	for _, version := range []string{"1.0.0", "1.1.0"} {
		s.Catalog.Add(metadata("app", version), scripted(func(p *script) {
			p.apply(configMap("app", p.Version))
			p.exec(p.Version)
			p.apply(configMap("later", p.Version))
		}))
	}
	s.install("app@1.0.0")
	s.Cluster.Fails = func([]string) bool {
		s.edit("later", "hot fix")
		return true
	}
	wantError(t, s.planInstall("app@1.1.0").execute(), "The change was undone")
	if reached, later := s.value("app"), s.value("later"); reached != "1.0.0" || later != "hot fix" {
		t.Errorf("the object that it reached has %q, and the other %q", reached, later)
	}
}

func TestUnwindingTakesBackAPatch(t *testing.T) {
	for _, value := range []string{"as installed", "applied anew"} {
		s := newSite(t)
		s.Catalog.Add(metadata("app", "1.0.0"), scripted(func(p *script) { p.apply(configMap("app", "as installed")) }))
		s.Catalog.Add(metadata("app", "1.1.0"), scripted(func(p *script) {
			p.apply(configMap("app", value))
			p.patch("app", `{"data":{"added":"by the patch"}}`)
			p.exec("fail")
		}))
		s.install("app@1.0.0")
		before := s.Cluster.Objects()[idOf("ConfigMap", "app")]
		s.Cluster.Fails = func([]string) bool { return true }
		wantError(t, s.planInstall("app@1.1.0").execute(), "The change was undone")
		if after := s.Cluster.Objects()[idOf("ConfigMap", "app")]; !object.SameContent(before, after) {
			t.Errorf("%s: it went from %v to %v", value, before, after)
		}
	}
}

func TestNoProgramTakesAKeepMarkOff(t *testing.T) {
	s := newSite(t)
	marked := json.RawMessage(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"key","annotations":{"kpkg.dev/keep":"true"}}}`)
	s.Catalog.Add(metadata("app", "1.0.0"), scripted(func(p *script) { p.apply(marked) }))
	s.Catalog.Add(metadata("app", "1.1.0"), scripted(func(p *script) {
		p.apply(configMap("key", "unmarked"))
		p.ask(protocol.Request{Delete: new(configMapRef("key"))})
	}))
	s.install("app@1.0.0")
	s.install("app@1.1.0")
	if id := idOf("ConfigMap", "key"); !s.has(id) || s.record(keyOf("app")).KeptObject(id) == nil {
		t.Error("it isn't kept")
	}
}

// The first removal is killed at each of its writes in turn, some of which leave only some members prepared.
func TestRemovalOfSomeMembersCommitsNoOthers(t *testing.T) {
	for killAt := int64(1); ; killAt++ {
		s := newSite(t)
		s.Catalog = modelCatalog()
		s.install("cache@1.0.0", "app@1.0.0")
		revive := s.killAtRecordWrite(killAt)
		first := s.plan(func(in *installer.Installer) (*plan.Plan, error) {
			return in.Remove(t.Context(), installertest.Place, []string{"cache", "app"}, false)
		})
		if first.execute() == nil {
			return
		}
		revive()
		must(t, s.planRemove("cache", true).execute())
		left := s.record(keyOf("app")).Pending
		if left != nil && !left.Prepared && s.record(keyOf("cache")).Committed(first.ID) {
			t.Errorf("after a kill at write %d, the transaction has committed without app", killAt)
		}
	}
}

// The removal is killed at each of its writes in turn.
func TestRemovalResumedAsAPurgeDropsTheDatabase(t *testing.T) {
	for killAt := int64(1); ; killAt++ {
		s := newSite(t)
		s.Catalog = modelCatalog()
		s.install("app@1.0.0")
		revive := s.killAtRecordWrite(killAt)
		err := s.planRemove("app", false).execute()
		dropped := false
		revive()
		s.Cluster.Fails = func(command []string) bool {
			dropped = dropped || slices.Equal(command, []string{execDrop, "app"})
			return false
		}
		must(t, s.planRemove("app", true).execute())
		if !dropped {
			t.Errorf("after a kill at write %d, the purge left the database", killAt)
		}
		if err == nil {
			return
		}
	}
}

// Under the race detector this shows that dependents, which are planned side by side, share their provider's pass safely.
func TestDependentsOfAProviderWhosePlanIsCutShort(t *testing.T) {
	s := newSite(t)
	s.Catalog.Add(metadata("db", "1.0.0", protocol.EntryBind), scripted(func(p *script) {
		if p.Entry == protocol.EntryBind {
			p.apply(configMap("db-"+p.Binding.Dependent, ""))
			return
		}
		p.apply(configMap(p.Name, ""))
		p.needResult()
	}))
	names := []string{"a", "b", "c", "d"}
	for _, name := range names {
		m := metadata(name, "1.0.0")
		m.Requires = map[string]string{"db": "*"}
		s.Catalog.Add(m, scripted(func(p *script) { p.ask(protocol.Request{Bind: &protocol.Bind{Requirement: "db"}}) }))
	}
	s.install("db")
	s.install(append(names, "db")...)
	if bindings := s.record(keyOf("db")).Bindings; len(bindings) != len(names) {
		t.Errorf("the bindings are %+v", bindings)
	}
}

func TestAnotherBuildOfKpkgResumesABasePackage(t *testing.T) {
	s := newSite(t)
	publish := func(digest string) {
		s.Catalog = &installertest.Catalog{}
		s.Catalog.AddAt(registry.Origin{Repository: repoindex.Base}, digest, metadata("app", "1.0.0"), scripted(func(p *script) {
			p.apply(configMap(p.Name, ""))
			p.step("migrate", func() { p.exec("migrate") })
		}))
	}
	publish("sha256:first")
	s.options.KeepFailed, s.Cluster.Fails = true, func([]string) bool { return true }
	wantError(t, s.planInstall("app").execute(), "The change is unfinished")
	publish("sha256:second")
	s.Cluster.Fails = nil
	p := s.planInstall("app")
	must(t, p.execute())
	if !p.Changes[0].Resumes || len(s.record(keyOf("app")).History) != 1 {
		t.Errorf("it didn't resume: the history is %+v", s.record(keyOf("app")).History)
	}
}

func TestUnwindingAFailedPurgeIsNoPurge(t *testing.T) {
	s := newSite(t)
	s.Catalog.Add(metadata("app", "1.0.0", protocol.EntryUninstall), scripted(func(p *script) {
		if p.Entry == protocol.EntryUninstall {
			p.apply(configMap("farewell", ""))
			p.exec("drain")
			return
		}
		p.apply(configMap(p.Name, ""), claim("data"))
	}))
	s.install("app")
	s.Cluster.Fails = func([]string) bool { return true }
	s.Cluster.Intercept = func(_ context.Context, w installertest.Write, do func() error) error {
		if w.Verb == installertest.Delete {
			return &cluster.UnreachableError{Cause: errors.New("killed")}
		}
		return do()
	}
	wantError(t, s.planRemove("app", true).execute(), "Undoing the change failed too")
	if got := phase.Of(s.record(keyOf("app"))); got != phase.Applying {
		t.Errorf("the phase is %q", got)
	}
}

func TestStepsPastNoReturnOutlastARemoval(t *testing.T) {
	s := newSite(t)
	s.Catalog = modelCatalog()
	s.Cluster.Fails = func(command []string) bool { return slices.Equal(command, []string{execProbe, "cache", "end"}) }
	wantError(t, s.planInstall("cache@1.2.0").execute(), "It can't be undone")
	must(t, s.planRemove("cache", false).execute())
	s.Cluster.Fails = func(command []string) bool { return command[0] == execStep }
	s.install("cache@1.2.0")
}

// The second install is killed at each of its writes in turn.
func TestDataThatAnUnfinishedInstallTookBackStaysListed(t *testing.T) {
	for killAt := int64(1); ; killAt++ {
		s := newSite(t)
		s.Catalog = modelCatalog()
		s.install("cache@1.0.0")
		must(t, s.planRemove("cache", false).execute())
		revive := s.killAtRecordWrite(killAt)
		err := s.planInstall("app@1.0.0", "cache@1.0.0").execute()
		revive()
		must(t, s.planRemove("cache", true).execute())
		if s.has(idOf("PersistentVolumeClaim", "cache")) {
			t.Errorf("after a kill at write %d, the purge left the claim", killAt)
		}
		if err == nil {
			return
		}
	}
}

// killAtRecordWrite fails every write to a record or a lock from the given one on, until revive is called.
func (s *site) killAtRecordWrite(killAt int64) (revive func()) {
	healthy := s.Records
	var writes atomic.Int64
	s.Records = healthy.Client(func(_ context.Context, _ statetest.Write, do func() error) error {
		if writes.Add(1) >= killAt {
			return &cluster.UnreachableError{Cause: errors.New("killed")}
		}
		return do()
	})
	return func() { s.Records = healthy }
}
