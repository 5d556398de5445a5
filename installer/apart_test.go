package installer_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/apart"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/reconcile"
	"kpkg.dev/kpkg/internal/installertest"
	"kpkg.dev/kpkg/pkgformat"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
	"kpkg.dev/kpkg/state/statetest"
)

// fleet is a site that is synced. It has the provider pg, app which binds to it, and solo which needs nothing.
type fleet struct {
	*shopSite
	// faults maps an instance to where it fails: in the "plan", at its "check", or in its provider's "bind".
	faults map[string]string
	// only names the entries to sync, and authored those that the user can put any object into.
	only, authored []string
	tally          reconcile.Tally
}

func newFleet(t *testing.T) *fleet {
	f := &fleet{shopSite: &shopSite{site: newSite(t)}, faults: map[string]string{}}
	f.options.Apart = true
	for _, version := range []string{"1.0.0", "1.1.0", "2.0.0"} {
		f.add(metadata("pg", version, protocol.EntryBind, protocol.EntryUnbind), pgCode)
		f.add(metadata("solo", version), func(p *script) { p.apply(configMap(p.Name, p.Version)) })
		app := metadata("app", version)
		app.Requires = map[string]string{"pg": "^" + version[:1]}
		f.add(app, clientCode)
	}
	return f
}

func clientCode(p *script) {
	var exports struct{ Secret string }
	if json.Unmarshal(p.ask(protocol.Request{Bind: &protocol.Bind{Requirement: "pg"}}).Exports, &exports) == nil {
		p.apply(configMap(p.Name, exports.Secret))
	}
}

func (f *fleet) add(m pkgformat.Metadata, code func(*script)) {
	m.Entries = append(m.Entries, string(protocol.EntryCheck))
	f.Catalog.Add(m, scripted(func(p *script) {
		switch fault := f.faults[p.Name]; {
		case p.Entry == protocol.EntryBind && f.faults[p.Binding.Instance] == "bind" && !p.exec("create").Unknown:
			p.done.Error = "it is broken"
		case fault == "plan", fault == "check" && p.Entry == protocol.EntryCheck:
			p.done.Error = "it is broken"
		case p.Entry != protocol.EntryCheck:
			code(p)
		}
	}))
}

// desired reads entries such as "shop=app@1.0". Where pg isn't listed, it is pinned at 1.0.
func (f *fleet) desired(ctx context.Context, entries []string, present []state.Summary) reconcile.Desired {
	syncer := state.Syncer{ID: "file"}
	desired := reconcile.Desired{Syncer: syncer, Claims: map[state.Syncer]reconcile.Claim{syncer: reconcile.ClaimKeep}, Settled: f.tally.Settled()}
	desired.Syncer.Namespace = installertest.Namespace
	find := func(pkg, version string) repoindex.Build {
		builds, err := f.Catalog.Named(ctx, installertest.Request("", pkg, version).Spec, false)
		must(f.t, err)
		return builds[0]
	}
	var names []string
	for _, entry := range entries {
		name, spec, _ := strings.Cut(entry, "=")
		pkgName, version, _ := strings.Cut(spec, "@")
		pkg, err := f.Catalog.Open(ctx, find(pkgName, version))
		must(f.t, err)
		names = append(names, name)
		desired.Instances = append(desired.Instances, reconcile.DesiredInstance{
			Name: name, Package: pkg, Authored: slices.Contains(f.authored, name), Reason: state.ReasonUser, CheckRunning: func(pkgformat.Manifest) error { return nil },
		})
	}
	if !strings.Contains(strings.Join(entries, " "), "=pg@") {
		desired.Dependencies = map[state.Key]repoindex.Build{keyOf("pg"): find("pg", "1.0")}
	}
	for _, summary := range present {
		if !slices.Contains(names, summary.Name) && summary.Sync.ID == syncer.ID {
			desired.Unlisted = append(desired.Unlisted, summary.Key())
		}
	}
	for _, name := range f.only {
		desired.Only = append(desired.Only, keyOf(name))
	}
	return desired
}

// syncWith plans and executes as the command does, until nothing calls for another plan.
func (f *fleet) syncWith(ctx context.Context, in *installer.Installer, entries []string) error {
	f.tally = reconcile.Tally{}
	for again := true; again; {
		found, err := in.ListInstalled(ctx, installertest.Place)
		if err != nil {
			return err
		}
		desired := f.desired(ctx, entries, found.Present)
		desired.NeverInstalled = found.NeverInstalled
		p, err := in.Sync(ctx, installertest.Place, desired, found.Present)
		if err != nil {
			return err
		}
		f.tally.Planned(p)
		result, err := in.Execute(ctx, p.Plan)
		if err != nil && !errors.Is(err, apart.ErrSomeFailed) {
			return err
		}
		again = f.tally.Ran(p, result.Fates, true)
	}
	return nil
}

// syncKilled is a sync that dies after some writes, unless the number is negative.
func (f *fleet) syncKilled(writes int, entries string) (killed bool, err error) {
	return f.run(writes, func(ctx context.Context, in *installer.Installer) (*plan.Plan, error) {
		return plan.Empty(), f.syncWith(ctx, in, strings.Fields(entries))
	})
}

// sync wants outcomes such as "a:changed b:failed", sorted by name.
func (f *fleet) sync(entries, want string) {
	f.t.Helper()
	_, err := f.syncKilled(-1, entries)
	must(f.t, err)
	var got []string
	for _, o := range f.tally.Outcomes() {
		got = append(got, o.Name+":"+string(o.Result))
	}
	slices.Sort(got)
	if want != "" && strings.Join(got, " ") != want {
		f.t.Fatalf("the sync of %s has the outcomes %+v, want %s", entries, f.tally.Outcomes(), want)
	}
}

// wantInstalled wants instances such as "a@1.0.0", sorted, with nothing pending.
func (f *fleet) wantInstalled(want string) {
	f.t.Helper()
	summaries, err := state.NewStore(f.Records.Client(nil)).List(f.t.Context(), "")
	must(f.t, err)
	var got []string
	for _, s := range summaries {
		if installed.IsPresent(s) {
			got = append(got, s.Name+"@"+s.Release.Version+string(s.Operation))
		}
	}
	slices.Sort(got)
	if strings.Join(got, " ") != want {
		f.t.Fatalf("installed are %q, want %s", got, want)
	}
}

func (f *fleet) wantNeverUndone(names ...string) {
	f.t.Helper()
	for _, name := range names {
		if slices.ContainsFunc(f.record(keyOf(name)).History, func(e state.Event) bool { return e.Outcome != state.OutcomeDone }) {
			f.t.Errorf("a change of %s was undone: %+v", name, f.record(keyOf(name)).History)
		}
	}
}

func (f *fleet) reasonOf(name string) string {
	outcomes := f.tally.Outcomes()
	return outcomes[slices.IndexFunc(outcomes, func(o reconcile.Outcome) bool { return o.Name == name })].Reason
}

func TestOneBadAppLeavesTheOtherOfItsProvider(t *testing.T) {
	for _, fault := range []string{"plan", "check", "bind"} {
		for name, before := range map[string]string{"new": "", "installed": "pg=pg@1.0", "upgraded": "pg=pg@1.0"} {
			t.Run(fault+", with a provider that is "+name, func(t *testing.T) {
				f, version := newFleet(t), map[bool]string{true: "1.1", false: "1.0"}[name == "upgraded"]
				f.sync(before, "")
				f.faults["bad"] = fault
				f.sync("pg=pg@"+version+" bad=app@1.0 good=app@1.0", "bad:failed good:changed pg:changed")
				f.wantInstalled("good@1.0.0 pg@" + version + ".0")
				f.wantNeverUndone("good")
				if got := f.value("good"); got != "binding.pg.good" {
					t.Errorf("good has the binding %s", got)
				}
				clear(f.faults)
				f.sync("pg=pg@"+version+" bad=app@1.0 good=app@1.0", "")
				f.wantInstalled("bad@1.0.0 good@1.0.0 pg@" + version + ".0")
			})
		}
	}
}

func TestUpgradesOnAnUnchangedProviderFailApart(t *testing.T) {
	f := newFleet(t)
	f.sync("a=app@1.0 b=app@1.0", "a:changed b:changed pg:changed")
	f.faults["a"] = "check"
	f.sync("a=app@1.1 b=app@1.1", "a:failed b:changed")
	f.wantInstalled("a@1.0.0 b@1.1.0 pg@1.0.0")
	f.wantNeverUndone("b", "pg")
}

func TestADependencyComesAndGoesWithItsOnlyApp(t *testing.T) {
	f := newFleet(t)
	f.faults["a"] = "check"
	f.sync("a=app@1.0 s=solo@1.0", "a:failed pg:skipped s:changed")
	f.wantInstalled("s@1.0.0")
}

func TestDependentsOfAFailedProviderAreSkipped(t *testing.T) {
	for _, fault := range []string{"plan", "check"} {
		for provider, listed := range map[string]string{"pg": "", "db": " db=pg@1.0"} {
			f := newFleet(t)
			f.faults[provider] = fault
			want := strings.Fields("a:skipped b:skipped " + provider + ":failed s:changed")
			f.sync("a=app@1.0 b=app@1.0 s=solo@1.0"+listed, strings.Join(want, " "))
			f.wantInstalled("s@1.0.0")
			if reason := f.reasonOf("b"); reason != "it depends on "+provider+", which failed" {
				t.Errorf("b is skipped as %q", reason)
			}
		}
	}
}

func TestAProviderStaysWhereAFailedAppNeedsIt(t *testing.T) {
	f := newFleet(t)
	f.sync("pg=pg@1.0 a=app@1.0 b=app@1.0 s=solo@1.0", "")
	f.faults["a"] = "check"
	f.sync("pg=pg@2.0 a=app@2.0 b=app@2.0 s=solo@2.0", "a:failed b:skipped pg:failed s:changed")
	f.wantInstalled("a@1.0.0 b@1.0.0 pg@1.0.0 s@2.0.0")
}

func TestTheResolversRefusalIsOneEntrys(t *testing.T) {
	f := newFleet(t)
	f.sync("a=app@1.0 b=app@2.0 c=app@1.0 s=solo@1.0", "a:changed b:failed c:changed pg:changed s:changed")
}

func TestAFailedEntryIsNotTakenForDropped(t *testing.T) {
	f := newFleet(t)
	f.sync("a=app@1.0 s=solo@1.0", "")
	f.faults["a"] = "plan"
	f.sync("a=app@1.1", "a:failed s:changed")
	f.wantInstalled("a@1.0.0 pg@1.0.0")
}

func TestARemovalWaitsForItsReplacement(t *testing.T) {
	for _, fault := range []string{"plan", "check"} {
		f := newFleet(t)
		f.sync("old=app@1.0", "")
		f.faults["new"] = fault
		f.sync("new=solo@1.0", "")
		f.wantInstalled("old@1.0.0 pg@1.0.0")
		if reason := f.reasonOf("old"); !strings.Contains(reason, "may be replaced by new") {
			t.Errorf("old stays as %q", reason)
		}
	}
}

func TestAnObjectStaysUntilItsNewOwnerCanHaveIt(t *testing.T) {
	f := newFleet(t)
	f.add(metadata("owner", "1.0.0"), func(p *script) { p.apply(configMap("shared", "owner")) })
	f.add(metadata("owner", "1.1.0"), func(*script) {})
	f.add(metadata("taker", "1.0.0"), func(p *script) { p.apply(configMap("shared", "taker")) })
	f.sync("o=owner@1.0", "")
	f.sync("t=taker@1.0 o=owner@1.0 s=solo@1.0", "o:unchanged s:changed t:failed")
	f.sync("t=taker@1.0 o=owner@1.1 s=solo@1.1", "o:skipped s:changed t:failed")
	if got := f.value("shared"); got != "owner" {
		t.Errorf("the object is that of %s", got)
	}
}

func TestAClassOutlastsTheRoutesThroughIt(t *testing.T) {
	f := newFleet(t)
	for version, class := range map[string]string{"1.0.0": "old", "1.1.0": "new"} {
		edge := metadata("edge", version)
		edge.Scope, edge.Permissions.Write = pkgformat.ScopeCluster, []string{"IngressClass.networking.k8s.io"}
		f.add(edge, func(p *script) { p.apply(manifest("networking.k8s.io/v1", "IngressClass", class, `"spec":{}`)) })
		f.add(metadata("site", version), func(p *script) { p.apply(ingress(p.Name, class)) })
	}
	f.sync("edge=edge@1.0 web=site@1.0", "edge:changed web:changed")
	f.faults["web"] = "check"
	f.sync("edge=edge@1.1 web=site@1.1 s=solo@1.0", "edge:failed s:changed web:failed")
	if !f.has(object.IngressClasses.ID("", "old")) {
		t.Error("the class that the route went back to is gone")
	}
}

func TestAnObjectFollowsItsCRD(t *testing.T) {
	f := newFleet(t)
	operator, user := metadata("operator", "1.0.0"), metadata("user", "1.0.0")
	operator.Scope, operator.Permissions.Write, user.Permissions.Write = pkgformat.ScopeCluster, []string{object.KindCRD}, []string{"Widget.example.com"}
	f.add(operator, func(p *script) {
		p.apply(json.RawMessage(`{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition","metadata":{"name":"widgets.example.com"},` +
			`"spec":{"group":"example.com","scope":"Namespaced","names":{"kind":"Widget","plural":"widgets"},"versions":[{"name":"v1","served":true}]}}`))
	})
	f.add(user, func(p *script) { p.apply(widget(p.Name)) })
	f.onWrite = func(w installertest.Write) {
		if w.Object.GetKind() == "Widget" && !f.record(state.Key{Namespace: state.SystemNamespace, Name: "operator"}).Installed {
			t.Error("the Widget is written before the instance with its CRD has committed")
		}
	}
	f.sync("u=user@1.0 operator=operator@1.0", "operator:changed u:changed")
}

func TestNamedEntriesTakeOnlyWhatTheyNeed(t *testing.T) {
	f := newFleet(t)
	f.sync("dropped=solo@1.0 s=solo@1.0", "")
	f.only = []string{"a"}
	f.sync("db=pg@1.0 a=app@1.0 b=app@1.0 s=solo@1.1", "a:changed db:changed")
	f.wantInstalled("a@1.0.0 db@1.0.0 dropped@1.0.0 s@1.0.0")
}

func TestSyncSurvivesAKillAtAnyWrite(t *testing.T) {
	const file = "a=app@1.0 b=app@1.0 bad=app@1.0 s=solo@1.1"
	for _, killedApart := range []bool{true, false} {
		for writes, killed := 0, true; killed; writes += killStride() {
			f := newFleet(t)
			f.sync("s=solo@1.0", "")
			f.faults["bad"], f.options.Apart = "check", killedApart
			killed, _ = f.syncKilled(writes, file)
			f.options.Apart = true
			f.sync(file, "")
			t.Log("killed after", writes, "writes; apart:", killedApart, f.tally.Outcomes())
			f.wantInstalled("a@1.0.0 b@1.0.0 pg@1.0.0 s@1.1.0")
		}
	}
}

func TestAnUnfinishedTransactionIsNotTakenApart(t *testing.T) {
	f := newFleet(t)
	f.faults["a"], f.options.Apart, f.options.KeepFailed = "check", false, true
	_, err := f.syncKilled(-1, "a=solo@1.0 b=solo@1.0")
	wantError(t, err, "unfinished")
	f.faults["a"], f.options.Apart = "plan", true
	f.sync("a=solo@1.0 b=solo@1.0 c=solo@1.0", "a:failed b:skipped c:changed")
	id := f.record(keyOf("a")).Pending.Transaction
	clear(f.faults)
	f.sync("a=solo@1.0 b=solo@1.0 c=solo@1.0", "a:changed b:changed c:unchanged")
	if !f.record(keyOf("a")).Committed(id) || !f.record(keyOf("b")).Committed(id) {
		t.Errorf("they have not both finished transaction %s", id)
	}
}

func TestUndoTakesBackOneOfASyncsTransactions(t *testing.T) {
	f := newFleet(t)
	f.sync("a=app@1.0 b=app@1.0", "")
	id := f.record(keyOf("a")).History[0].Transaction
	must(t, f.plan(func(in *installer.Installer) (*plan.Plan, error) {
		return in.Undo(t.Context(), installertest.Place, id)
	}).execute())
	f.wantInstalled("b@1.0.0 pg@1.0.0")
}

func TestApartCostsNoMoreRequestsThanAtomic(t *testing.T) {
	var entries []string
	for i := range 20 {
		entries = append(entries, fmt.Sprintf("app-%d=app@1.0", i), fmt.Sprintf("solo-%d=solo@1.0", i))
	}
	count := func(isApart bool) int32 {
		f := newFleet(t)
		f.options.Apart = isApart
		var requests atomic.Int32
		note := func(resource state.Resource) {
			if resource != state.Leases { // their number depends on the time taken
				requests.Add(1)
			}
		}
		records := f.Records.Client(func(_ context.Context, w statetest.Write, do func() error) error { note(w.Resource); return do() })
		records.InterceptRead = func(_ context.Context, resource state.Resource) error { note(resource); return nil }
		config := f.Config(f.options)
		config.Records = records
		must(t, cmp.Or(f.syncWith(t.Context(), installer.New(t.Context(), config), entries), f.tally.Err()))
		return requests.Load()
	}
	whole, divided := count(false), count(true)
	t.Logf("%d requests for records apart, and %d in one transaction", divided, whole)
	if divided > whole {
		t.Error("apart takes more")
	}
}
