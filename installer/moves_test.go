package installer_test

import (
	"context"
	"strings"
	"testing"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/internal/installertest"
)

// newMovingFleet has the ConfigMap "shared", which owner drops and taker gains at 1.1.
func newMovingFleet(t *testing.T) *fleet {
	f := newFleet(t)
	f.add(metadata("owner", "1.0.0"), func(p *script) { p.apply(configMap("shared", "owner"), configMap(p.Name, p.Version)) })
	f.add(metadata("owner", "1.1.0"), func(p *script) { p.apply(configMap(p.Name, p.Version)) })
	f.add(metadata("taker", "1.0.0"), func(*script) {})
	f.add(metadata("taker", "1.1.0"), func(p *script) { p.apply(configMap("shared", "taker")) })
	f.sync("o=owner@1.0 t=taker@1.0", "o:changed t:changed")
	return f
}

func (f *fleet) wantShared(want bool) {
	f.t.Helper()
	if got := f.has(object.ConfigMaps.ID(installertest.Namespace, "shared")); got != want {
		f.t.Fatalf("the object's being there is %t, want %t", got, want)
	}
}

func TestAnUpgradePutsOffItsDeletionsWhileAnEntrysObjectsAreUnknown(t *testing.T) {
	f := newMovingFleet(t)
	f.faults["t"] = "plan"
	f.sync("o=owner@1.1 t=taker@1.1", "o:changed t:failed")
	f.wantInstalled("o@1.1.0 t@1.0.0")
	f.sync("o=owner@1.1 t=taker@1.1", "o:unchanged t:failed")
	f.wantShared(true)

	clear(f.faults)
	f.sync("o=owner@1.1 t=taker@1.1", "o:unchanged t:failed")
	f.wantShared(true)
	if reason := f.reasonOf("t"); !strings.Contains(reason, "has it in neither o nor t") {
		t.Errorf("t has failed as %q", reason)
	}
	f.sync("o=owner@1.1 t=taker@1.0", "o:changed t:unchanged")
	f.wantShared(false)
	f.sync("o=owner@1.1 t=taker@1.1", "o:unchanged t:changed")
}

func TestASkippedEntryMayWantAnObjectToo(t *testing.T) {
	f := newMovingFleet(t)
	f.faults["pg"] = "plan"
	f.sync("o=owner@1.1 t=taker@1.0 a=app@1.0", "a:skipped o:changed pg:failed t:unchanged")
	f.wantShared(true)
}

func TestAPlanAfterAFailedRunStillSparesWhatMoves(t *testing.T) {
	f := newMovingFleet(t)
	f.faults["a"] = "check"
	f.sync("o=owner@1.1 t=taker@1.1 a=app@1.0", "a:failed o:changed pg:skipped t:failed")
	f.wantShared(true)
}

func TestAnEntryThatFailsInItsRunHoldsBackNoDeletion(t *testing.T) {
	f := newMovingFleet(t)
	f.faults["a"] = "check"
	f.sync("o=owner@1.1 t=taker@1.0 a=app@1.0", "a:failed o:changed pg:skipped t:unchanged")
	f.wantShared(false)
	if kept := f.record(keyOf("o")).Kept; len(kept) > 0 {
		t.Errorf("o keeps %v", kept)
	}
}

func TestARemovalWaitsForAnEntryThatMayTakeItsObjects(t *testing.T) {
	f := newMovingFleet(t)
	f.faults["t"], f.authored = "plan", []string{"t"}
	f.sync("t=taker@1.1", "o:skipped t:failed")
	f.wantShared(true)
	if reason := f.reasonOf("o"); reason != "its objects may move to t, which failed" {
		t.Errorf("o stays as %q", reason)
	}
	clear(f.faults)
	f.sync("t=taker@1.0", "o:changed t:unchanged")
	f.wantInstalled("t@1.0.0")
}

func TestTheBindingOfAnAppThatNeverCameIsReleased(t *testing.T) {
	releases := map[string]func(*fleet){
		"by a sync that drops it":       func(f *fleet) { f.sync("good=app@1.0", "good:unchanged pg:changed") },
		"with its listed provider left": func(f *fleet) { f.sync("pg=pg@1.0", "good:changed pg:changed") },
		"by a removal": func(f *fleet) {
			must(f.t, f.plan(func(in *installer.Installer) (*plan.Plan, error) {
				return in.Remove(f.t.Context(), installertest.Place, []string{"bad"}, false)
			}).execute())
		},
	}
	for name, release := range releases {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			f.faults["bad"] = "check"
			f.sync("bad=app@1.0 good=app@1.0", "bad:failed good:changed pg:changed")
			f.faults["bad"] = "plan"
			f.sync("bad=app@1.0 good=app@1.0", "bad:failed good:unchanged")
			if f.record(keyOf("pg")).Binding("bad").Released {
				t.Fatal("it is released while the file still lists it")
			}
			release(f)
			if binding := f.record(keyOf("pg")).Binding("bad"); binding == nil || !binding.Released {
				t.Errorf("its binding is %+v, want one that keeps only its data", binding)
			}
		})
	}
}

func TestAProviderThatNoEntryUsesAnyMoreIsUnboundToo(t *testing.T) {
	f := newFleet(t)
	f.install("pg")
	f.faults["a"], f.faults["b"] = "check", "check"
	f.sync("a=app@2.0 b=app@2.0", "a:failed b:failed pg:changed")
	f.sync("s=solo@1.0", "pg:changed s:changed")
	for _, binding := range f.record(keyOf("pg")).Bindings {
		if !binding.Released {
			t.Errorf("%s is still bound", binding)
		}
	}
	f.sync("s=solo@1.0", "s:unchanged")
}

func TestUnbindingSurvivesAKillAtAnyWrite(t *testing.T) {
	for writes, killed := 0, true; killed; writes++ {
		f := newFleet(t)
		f.install("pg")
		f.faults["a"], f.faults["b"] = "check", "check"
		f.sync("a=app@2.0 b=app@2.0", "")
		killed, _ = f.syncKilled(writes, "")
		f.sync("", "")
		f.wantInstalled("pg@2.0.0")
		if pg := f.record(keyOf("pg")); !pg.Binding("a").Released || !pg.Binding("b").Released {
			t.Fatalf("after a kill at write %d, the bindings are %+v", writes, pg.Bindings)
		}
	}
}

func TestAForgottenAppKeepsItsBinding(t *testing.T) {
	f := newFleet(t)
	f.sync("pg=pg@1.0 a=app@1.0 b=app@1.0", "")
	_, err := f.run(-1, func(ctx context.Context, in *installer.Installer) (*plan.Plan, error) {
		return plan.Empty(), in.Forget(ctx, keyOf("b"))
	})
	must(t, err)
	f.sync("pg=pg@1.0 a=app@1.0", "")
	if f.record(keyOf("pg")).Binding("b").Released {
		t.Error("it still runs, and is unbound")
	}
}

func TestAnAppThatNeverBeganIsUnboundToo(t *testing.T) {
	f := newFleet(t)
	needy := metadata("needy", "1.0.0")
	needy.Requires = map[string]string{"pg": "^1", "solo": "^1"}
	f.add(needy, clientCode)
	f.faults["s"] = "check"
	f.sync("s=solo@1.0 n=needy@1.0 a=app@1.0", "a:changed n:skipped pg:changed s:failed")
	if f.record(keyOf("pg")).Binding("n").Released {
		t.Fatal("it was not bound ahead")
	}
	f.sync("a=app@1.0", "a:unchanged pg:changed")
	if !f.record(keyOf("pg")).Binding("n").Released {
		t.Error("it is still bound")
	}
}

func TestANamedEntrySparesWhatMayMoveToAnother(t *testing.T) {
	f := newMovingFleet(t)
	f.only, f.authored = []string{"o"}, []string{"t"}
	f.sync("o=owner@1.1 t=taker@1.0", "o:changed")
	f.wantShared(true)
	f.only = nil
	f.sync("o=owner@1.1 t=taker@1.0", "o:changed t:unchanged")
	f.wantShared(false)
}

func TestTwoMakersOfOneObjectAreFoundInThePlan(t *testing.T) {
	for range 20 { // they are planned side by side
		f := newMovingFleet(t)
		f.sync("", "")
		f.sync("t=taker@1.1 u=taker@1.1", "")
		if reasons := f.reasonOf("t") + f.reasonOf("u"); strings.Count(reasons, "is also made by the instance") != 1 {
			t.Fatalf("the reasons are %q", reasons)
		}
		f.wantNeverUndone("t", "u")
	}
}

func TestAnAppThatArrivesAfterThePlanIsNotUnbound(t *testing.T) {
	f := newFleet(t)
	f.faults["bad"] = "check"
	f.sync("bad=app@1.0 good=app@1.0", "")
	removal := f.plan(func(in *installer.Installer) (*plan.Plan, error) {
		return in.Remove(t.Context(), installertest.Place, []string{"bad"}, false)
	})
	clear(f.faults)
	f.sync("bad=app@1.0 good=app@1.0", "bad:changed good:unchanged")
	if err := removal.execute(); err == nil || f.record(keyOf("pg")).Binding("bad").Released {
		t.Errorf("the stale plan has run, with the error %v", err)
	}
}
