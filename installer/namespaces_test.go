package installer_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/backups/archive"
	"kpkg.dev/kpkg/hooks/protocol/bindingname"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/backup"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/reconcile"
	"kpkg.dev/kpkg/installer/restore"
	"kpkg.dev/kpkg/internal/installertest"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

func TestTeamsShareAProviderAndNothingElse(t *testing.T) {
	s := newSharedSite(t)
	s.do("db: install app@1.0")
	s.do("db: upgrade pg --serve=gate")
	s.do("gate: install gate --use=pg=db/pg")
	passwords := []string{s.wantBound("a", "app"), s.wantBound("b", "app"), s.wantBound("db", "app"), s.wantBound("gate", "gate")}
	if len(slices.Compact(slices.Sorted(slices.Values(passwords)))) != 4 {
		t.Errorf("dependents share a password: %q", passwords)
	}
	if id, _ := s.secretOf("db", "app"); id.Name != "binding.pg.app" {
		t.Errorf("the dependent beside the provider has %s", id)
	}
	if inA := s.objects("a"); strings.Count(inA, "Secret/") != 1 || strings.Contains(inA, "ConfigMap/pg") {
		t.Errorf("namespace a has more than its app and one Secret:\n%s", inA)
	}
	for _, key := range []state.Key{sharedPG, appOfA} {
		if format := s.record(key).Format; format != 3 {
			t.Errorf("the record of %s has format %d, which an older kpkg would misread", key, format)
		}
	}

	s.do("db: upgrade pg@1.1")
	s.do("a: upgrade app@1.1")
	s.do("a: rollback app")
	if id, _ := s.secretOf("a", "app"); s.field(id, "version") != "1.1.0" || s.wantBound("a", "app") != passwords[0] {
		t.Errorf("after the upgrades, namespace a has:\n%s", s.objects("a"))
	}
	s.wantRan(1, "migrate a")
	s.refused("db: upgrade pg@2", "app 1.0.0", "requires pg ^1")
	s.refused("db: remove pg", "a/app 1.0.0 requires pg", "b/app", "gate 1.0.0")
	why, err := s.installer().Inspector().Why(t.Context(), installed.Place{Namespace: "db"}, "pg")
	if must(t, err); len(why.NeededBy) != 4 {
		t.Errorf("why shows %+v", why)
	}
}

// The names are those of databases that exist.
func TestARemoteDependentsNameNeverChanges(t *testing.T) {
	for key, want := range map[state.Key]string{
		{Namespace: "team-a", Name: "shop"}:                     "shop-team-a-ns6b3e3555a728f872",
		{Namespace: "a", Name: "shop-team"}:                     "shop-team-a-ns7a08eed35f10a3b5",
		{Namespace: "x", Name: "twenty-letters-and-a-bit-more"}: "twenty-letter-ns2aa611aaa39ca192",
		{Namespace: "x", Name: "twelve-chars"}:                  "twelve-chars-ns5f3a358f5cf4b0aa",
	} {
		if got := bindingname.Remote(key.Namespace, key.Name); got != want {
			t.Errorf("%s is %s, want %s", key, got, want)
		}
	}
}

func TestABindingsNameIsOneDependents(t *testing.T) {
	s := newSharedSite(t)
	s.do("a: remove app")
	s.refused("db: install app@1.0 --name="+bindingname.Remote("a", "app"), "as that of a/app is")
	s.do("db: install app@1.0 --name=" + bindingname.Remote("a", "shop"))
	s.refused("a: install app@1.0 --name=shop --use=pg=db/pg", "would be named shop-a-ns")
}

func TestAProviderElsewhereTakesConsentAndAChoice(t *testing.T) {
	s := newTeamSite(t)
	s.do("db: install pg@1.0")
	s.refused("a: install app --use=pg=db/pg", "db/pg doesn't serve namespace a", "kpkg upgrade pg -n db --serve a")
	s.refused("a: install probe --use=pg=db/pg", "db/pg doesn't serve namespace a")
	s.refused("a: install app --use=pg=db/other", "db/other", "isn't installed")
	s.refused("a: install app --use=postgres=db/pg", "no dependency of that name", "Its dependencies are: pg\n")
	s.refused("a: install probe --use=postgres=db/pg", "Its dependencies are: pg\n")
	s.refused("a: install pg --use=postgres=db/pg", "It has no dependencies\n")
	s.do("db: upgrade pg --serve=*", "pg serves its own namespace, * from now on")
	s.refused("db: upgrade pg --unserve=a", "would change nothing")

	s.do("a: install probe", "kpkg reinstall probe -n a --use pg=db/pg")
	s.do("a: install app@1.0")
	s.do("a: upgrade app@1.1")
	if bindings := s.record(sharedPG).Bindings; len(bindings) > 0 {
		t.Errorf("an offer to all has captured %v", bindings)
	}
	s.refused("a: install app --name=second --use=pg=probe", "probe doesn't provide that")
}

func TestAnAppMovesOnlyWhenToldTo(t *testing.T) {
	s := newSharedSite(t)
	password := s.wantBound("a", "app")
	s.do("a: install pg@1.0")
	s.do("a: upgrade app@1.1")
	s.do("a: remove pg")
	s.do("a: remove app")
	s.do("a: install app")
	if s.wantBound("a", "app") != password {
		t.Error("the app has come back to another login")
	}
	// This is how a packages.yaml with no `use` asks for it.
	_, err := s.attempt(func(ctx context.Context, in *installer.Installer) (*plan.Plan, error) {
		return in.Reinstall(ctx, installed.Place{Namespace: "a"}, []installer.UpgradeRequest{{Name: "app"}}, instance.Settings{"": {Whole: true}})
	})
	wantError(t, err, "app has its data in db/pg, and would move to a/pg without it")

	shared, _ := s.secretOf("a", "app")
	s.do("a: upgrade app --use=pg=", "app moves from db/pg to a/pg, and its data doesn't", "unbind a/app, and keep its data")
	if own, _ := s.secretOf("a", "app"); own.Name != "binding.pg.app" || s.has(shared) {
		t.Errorf("after the move, namespace a has:\n%s", s.objects("a"))
	}
	s.wantRan(2, "migrate a")
	s.do("a: rollback app", "app moves from a/pg to db/pg")
	if s.wantBound("a", "app") != password {
		t.Error("the rollback has led to another login")
	}
	s.do("a: upgrade app --use=pg=")
	s.do("a: upgrade app@2")
	s.do("a: purge app")
	s.wantRan(2, "purge a/app")
}

func TestWithdrawingConsent(t *testing.T) {
	s := newSharedSite(t)
	s.do("a: install probe --use=pg=db/pg")
	probes, _ := s.secretOf("a", "probe")
	s.refused("db: upgrade pg --unserve=a", "pg can't stop serving", "a/app uses it")
	s.do("a: remove app")
	s.do("db: upgrade pg --unserve=a", "probe uses db/pg, and can do without it", "pg keeps the data of a/app", "unbind a/probe")
	if s.has(probes) {
		t.Error("the probe still has its Secret")
	}
	s.do("a: reinstall probe", "probe goes without pg")
	s.refused("a: install app", "db/pg doesn't serve namespace a")
	s.do("db: rollback pg")
	s.refused("a: install app", "db/pg doesn't serve namespace a")
	s.do("a: purge app")
	s.wantRan(1, "purge a/app")
	s.wantRan(0, "purge b/app")
	s.wantBound("b", "app")
}

func TestSyncGoesWithoutAStoredSuggestionThatIsNotServed(t *testing.T) {
	s := newSharedSite(t)
	s.do("db: upgrade pg@1.0 --serve=c")
	s.do("c: install probe --use=pg=db/pg")
	s.do("db: upgrade pg@1.0 --unserve=c")
	syncing := func(name, provider string) planning {
		return func(ctx context.Context, in *installer.Installer) (*plan.Plan, error) {
			place := installed.Place{Namespace: "c"}
			found, err := in.ListInstalled(ctx, place)
			must(t, err)
			present := found.Present
			pkg, err := s.Catalog.Find(ctx, installertest.Request(name, "probe", "").Spec)
			must(t, err)
			entry := reconcile.DesiredInstance{Name: name, Reason: state.ReasonUser, Package: pkg, Use: state.Choices{"pg": provider}}
			entry.CheckRunning = func(pkgformat.Manifest) error { return nil }
			file := state.Syncer{ID: "file", Namespace: "c"}
			desired := reconcile.Desired{Syncer: file, Claims: map[state.Syncer]reconcile.Claim{file.Identity(): reconcile.ClaimKeep}, Instances: []reconcile.DesiredInstance{entry}}
			synced, err := in.Sync(ctx, place, desired, present)
			if err != nil {
				return nil, err
			}
			var tally reconcile.Tally
			tally.Planned(synced)
			return synced.Plan, tally.Err()
		}
	}
	said, err := s.attempt(syncing("probe", "db/pg"))
	must(t, err)
	wantError(t, errors.New(said), "probe goes without pg")
	again, err := syncing("probe", "db/pg")(t.Context(), s.installer())
	must(t, err)
	if len(again.Changes) > 0 {
		t.Errorf("the same sync again changes %s", again.Changes[0].Name)
	}

	// A choice that is new, or that a command names, must be met.
	_, err = s.attempt(syncing("probe", "db/other"))
	wantError(t, err, "db/other is not an installed instance")
	_, err = s.attempt(syncing("second", "db/pg"))
	wantError(t, err, "doesn't serve namespace c")
	s.refused("c: reinstall probe --use=pg=db/pg", "doesn't serve namespace c")

	s.do("db: upgrade pg@1.0 --serve=c")
	_, err = s.attempt(syncing("probe", "db/pg"))
	must(t, err)
	s.wantBound("c", "probe")
}

func TestUndoTakesBackConsentAndBindings(t *testing.T) {
	s := newTeamSite(t)
	s.do("db: install pg@1.0")
	s.do("db: upgrade pg --serve=a")
	s.do("a: install app --use=pg=db/pg")
	s.refused("db: undo", "a/app uses it")
	s.do("a: undo")
	if inA := s.objects("a"); inA != "" {
		t.Errorf("the undo has left:\n%s", inA)
	}
	s.do("db: undo")
	s.refused("a: install app", "db/pg doesn't serve namespace a")
}

func TestAutoremoveLeavesASharedProvider(t *testing.T) {
	s := newSharedSite(t)
	s.forge(sharedPG, func(record *state.Record) { record.Reason = state.ReasonDependency })
	s.do("db: autoremove")
	_, err := s.attempt(teamCommand("db: autoremove"), "a", "b")
	must(t, err)
	s.wantBound("a", "app")
	s.do("a: remove app")
	s.do("b: remove app")
	s.do("db: autoremove")
	if left := s.objects(); left != "" {
		t.Errorf("autoremove has left:\n%s", left)
	}
}

func TestRightsInOneOfTheNamespaces(t *testing.T) {
	s := newSharedSite(t)
	for _, line := range []string{"a: upgrade app@1.1", "a: install app --name=second --use=pg=db/pg", "a: purge app"} {
		_, err := s.attempt(teamCommand(line), "db")
		wantError(t, err, "uses db/pg, and you may not read Secrets in namespace db")
	}
	for line, want := range map[string]string{
		"db: remove pg": "a/app is bound to it, and you may not read", "db: upgrade pg --unserve=a": "a/app is bound to it, and you may not read",
		"db: rotate pg --for=a/app": "a/app would be locked out",
	} {
		_, err := s.attempt(teamCommand(line), "a", "b")
		wantError(t, err, want)
	}
	said, err := s.attempt(teamCommand("db: upgrade pg@1.1"), "a")
	must(t, err)
	wantError(t, errors.New(said), "its copy in namespace a is out of reach")
	s.wantBound("a", "app")

	said, err = s.attempt(teamCommand("a: remove app"), "db")
	must(t, err)
	wantError(t, errors.New(said), "you may not change db/pg")
	s.do("db: reinstall pg", "unbind a/app, and keep its data")
	if inA := s.objects("a"); inA != "" {
		t.Errorf("namespace a still has:\n%s", inA)
	}
}

func TestTheDataOfADeletedNamespaceCanBePurged(t *testing.T) {
	s := newSharedSite(t)
	must(t, state.NewStore(s.Records).Delete(t.Context(), appOfA))
	s.refused("db: upgrade pg --unserve=a", "a/app is bound to it, and its record is lost")
	for id := range s.Cluster.Objects() {
		if id.Namespace == "a" {
			s.deleteByHand(id)
		}
	}
	s.do("db: upgrade pg@1.1", "unbind a/app, and keep its data")
	s.do("a: purge app", "unbind a/app, and delete its data")
	s.wantRan(1, "purge a/app")
	if s.record(sharedPG).BindingOf(appOfA, "a") != nil || s.record(appOfA).Stored() || s.objects("a") != "" {
		t.Error("something of the app is left")
	}
}

func (s *site) deleteByHand(id object.ID) {
	s.t.Helper()
	resource, err := s.Cluster.ResourceOf(s.t.Context(), id)
	must(s.t, err)
	must(s.t, s.Cluster.Delete(s.t.Context(), resource, s.Cluster.Objects()[id]))
}

// repair returns what it has found.
func (s teamSite) repair(key state.Key) (drifted []object.ID, err error) {
	inspection, err := s.installer().Inspector().Inspect(s.t.Context(), key, nil)
	if err != nil {
		return nil, err
	}
	for _, d := range inspection.Drift {
		drifted = append(drifted, d.ObjectID)
	}
	_, err = inspection.Repair(s.t.Context(), inspection.Repairable())
	return drifted, err
}

func TestRepairBringsBackADependentsSecret(t *testing.T) {
	s := newSharedSite(t)
	id, password := s.secretOf("a", "app")
	s.deleteByHand(id)
	drifted, err := s.repair(sharedPG)
	if must(t, err); !slices.Contains(drifted, id) || s.wantBound("a", "app") != password {
		t.Errorf("the repair has found %v", drifted)
	}
}

func TestRecoveryFindsOnlyRealDependents(t *testing.T) {
	s := newSharedSite(t)
	s.forgeDependent("evil")
	password := s.wantBound("a", "app")
	must(t, s.Records.Delete(t.Context(), state.Secrets, "db", "kpkg.pg", ""))
	s.refused("db: recover pg@1.0", "a/app uses it", "--serve")
	s.do("db: recover pg@1.0 --serve=a --serve=b")
	s.do("a: reinstall app")
	s.wantRan(1, "migrate a")
	if bindings := s.record(sharedPG).Bindings; len(bindings) != 2 || s.wantBound("a", "app") != password {
		t.Errorf("the recovered record has %v", bindings)
	}
}

// forgeDependent installs app, and has its record say that it uses the shared provider, as that of a/app does.
func (s teamSite) forgeDependent(namespace string) {
	s.do(namespace + ": install app@1.0")
	store := state.NewStore(s.Records)
	s.forge(state.Key{Namespace: namespace, Name: "app"}, func(record *state.Record) {
		revision := record.Current()
		input, err := store.Input(s.t.Context(), record, revision)
		must(s.t, err)
		input.Use, record.RemoteProviders = state.Choices{"pg": "db/pg"}, []state.Key{sharedPG}
		revision.Relations.Uses["pg"], revision.Relations.Requires["pg"] = sharedPG, "=1.0.0"
		revision.Input, err = record.AddInput(input)
		must(s.t, err)
		revision.Output, err = record.AddOutput(state.Output{Bound: []string{"db/pg"}})
		must(s.t, err)
	})
}

func TestAForgedDependentGetsNothing(t *testing.T) {
	s := newSharedSite(t)
	s.forgeDependent("evil")
	before, history := s.objects("db", "a", "b"), len(s.record(sharedPG).History)
	for _, line := range []string{"evil: reinstall app", "evil: upgrade app@1.1", "evil: install app"} {
		s.refused(line, "db/pg doesn't serve namespace evil")
	}
	s.refused("db: rotate pg --for=evil/app", "has no generated secret for evil/app")
	_, err := s.installer().Backup(t.Context(), installed.Place{Namespace: "evil"}, installer.BackupRequest{Names: []string{"app"}}, newShelf(t).write)
	wantError(t, err, "db/pg doesn't serve namespace evil")
	_, err = s.repair(state.Key{Namespace: "evil", Name: "app"})
	must(t, err)
	s.do("evil: purge app")
	if s.objects("db", "a", "b") != before || len(s.record(sharedPG).History) != history {
		t.Error("the provider has been changed")
	}

	// Nor does it hold the provider back.
	s.forgeDependent("evil2")
	s.do("db: upgrade pg@1.1")
	s.do("a: remove app")
	s.do("b: remove app")
	s.do("db: remove pg")
	if inEvil := s.objects("evil", "evil2"); strings.Contains(inEvil, "-ns") {
		t.Errorf("the forger has:\n%s", inEvil)
	}
}

func TestAForgedProviderReachesNoOtherNamespace(t *testing.T) {
	thief := state.Key{Namespace: "evil", Name: "pg"}
	forgeries := map[string]func(teamSite) state.Binding{
		"another provider's binding, whose Secret is there": func(s teamSite) state.Binding {
			stolen := *s.record(sharedPG).BindingOf(appOfA, "a")
			stolen.Output.Objects[0] = bytes.ReplaceAll(stolen.Output.Objects[0], []byte(`"db"`), []byte(`"evil"`))
			return stolen
		},
		"a binding for an instance that has none": func(s teamSite) state.Binding {
			s.do("a: install probe")
			invented := state.NewBinding(thief, state.Key{Namespace: "a", Name: "probe"}, "a")
			invented.Output.Objects = []json.RawMessage{secretWith("planted."+invented.Dependent, "x")}
			return invented
		},
	}
	for what, forgery := range forgeries {
		for _, line := range []string{"evil: reinstall pg", "evil: upgrade pg@1.1", "evil: rollback pg", "evil: rotate pg --for=a/app", "evil: purge pg", "repair"} {
			s := newSharedSite(t)
			s.do("evil: install pg@1.0")
			s.do("evil: upgrade pg --serve=*")
			forged := forgery(s)
			s.forge(thief, func(record *state.Record) { record.Bindings = []state.Binding{forged} })
			before, password := s.objects("a"), s.wantBound("a", "app")
			// Whether the command goes through doesn't matter.
			if line == "repair" {
				_, _ = s.repair(thief)
			} else {
				_, _ = s.attempt(teamCommand(line))
			}
			generated, err := state.NewStore(s.Records).LoadGenerated(t.Context(), thief)
			must(t, err)
			if s.objects("a") != before || strings.Contains(fmt.Sprint(generated.Values), password) {
				t.Errorf("with %s, %q has reached namespace a, which now has:\n%s", what, line, s.objects("a"))
			}
		}
	}
}

// A dependent's choice lets its provider put there a copy of a Secret, and nothing more.
func TestAChosenProviderHasNoOtherReach(t *testing.T) {
	name := "binding.pg." + bindingname.Remote("a", "app")
	inA := func(kind, name, rest string) json.RawMessage {
		return fmt.Appendf(nil, `{"apiVersion":"v1","kind":%q,"metadata":{"namespace":"a","name":%q%s}`, kind, name, rest)
	}
	for what, planted := range map[string]json.RawMessage{
		"another Secret": inA("Secret", "tls", `}`),
		"another kind":   inA("ConfigMap", name, `}`),
		"a token":        inA("Secret", name+".token", `,"annotations":{"kubernetes.io/service-account.name":"default"}},"type":"kubernetes.io/service-account-token"`),
		"a label":        inA("Secret", name+".repo", `,"labels":{"argocd.argoproj.io/secret-type":"cluster"}}`),
	} {
		s := newSharedSite(t)
		copied, _ := s.secretOf("a", "app")
		s.forge(sharedPG, func(record *state.Record) {
			// As a kept object with the instance's mark, the copy would prove a chart's reach in its namespace.
			record.Kept = []state.KeptObject{{ObjectID: copied}}
			binding := record.BindingOf(appOfA, "a")
			binding.Output.Objects = append(binding.Output.Objects, planted)
		})
		before := s.objects("a")
		if _, err := s.repair(sharedPG); !errors.Is(err, cluster.ErrBadRecord) || s.objects("a") != before {
			t.Errorf("%s: the repair has ended with %v, and namespace a has:\n%s", what, err, s.objects("a"))
		}
	}
}

func TestBindingAcrossNamespacesSurvivesAKillAtAnyWrite(t *testing.T) {
	for writes, killed := 0, true; killed; writes += killStride() {
		for _, ending := range []string{"a: install app@1.0 --use=pg=db/pg", "a: undo"} {
			s := newTeamSite(t)
			s.do("db: install pg@1.0 --serve=a")
			killed, _ = s.run(writes, teamCommand("a: install app@1.0 --use=pg=db/pg"))
			if ending == "a: undo" && !s.record(appOfA).Stored() {
				continue
			}
			s.do(ending)
			s.do("db: upgrade pg@1.1")
			if ending != "a: undo" {
				s.wantBound("a", "app")
			} else if inA := s.objects("a"); inA != "" {
				t.Fatalf("killed after %d writes: the undo has left:\n%s", writes, inA)
			}
		}
	}
}

func TestPurgingAcrossNamespacesSurvivesAKillAtAnyWrite(t *testing.T) {
	for writes, killed := 0, true; killed; writes += killStride() {
		s := newSharedSite(t)
		killed, _ = s.run(writes, teamCommand("a: purge app"))
		s.do("a: purge app")
		s.do("db: reinstall pg")
		if s.objects("a") != "" || s.record(sharedPG).BindingOf(appOfA, "a") != nil || !slices.Contains(s.commands, "purge a/app") {
			t.Fatalf("killed after %d writes: the commands were %q, and namespace a has:\n%s", writes, s.commands, s.objects("a"))
		}
		s.wantBound("b", "app")
	}
}

func TestRotationReachesOneDependentInItsNamespace(t *testing.T) {
	s := newSharedSite(t)
	old, others := s.wantBound("a", "app"), s.objects("b")
	s.refused("a: rotate app", "kpkg rotate pg --for a/app -n db")
	s.do("db: rotate pg --for=a/app")
	restarted := strings.Contains(s.objects("a"), object.RestartedAnnotation)
	if s.wantBound("a", "app") == old || !restarted || s.objects("b") != others {
		t.Errorf("after the rotation there is:\n%s", s.objects("a", "b"))
	}
}

func (s *shelf) contents(address string) (*archive.Reader, *backup.Contents) {
	from, err := archive.Open(bytes.NewReader(s.files[address]), int64(len(s.files[address])), s.key)
	must(s.t, err)
	contents, err := backup.ReadContents(from)
	must(s.t, err)
	return from, contents
}

func (s *shelf) restoreIn(namespace, address string, use state.Choices) planning {
	return func(ctx context.Context, in *installer.Installer) (*plan.Plan, error) {
		from, contents := s.contents(address)
		request := restore.Request{Archive: from, Contents: contents, Address: address, SaveUndo: s.write}
		if use != nil {
			request.Settings = instance.Settings{"app": {Use: use}}
		}
		return in.Restore(ctx, installed.Place{Namespace: namespace}, request)
	}
}

func (s teamSite) backUp(to *shelf, namespace string) {
	s.t.Helper()
	_, err := s.installer().Backup(s.t.Context(), installed.Place{Namespace: namespace}, installer.BackupRequest{}, to.write)
	must(s.t, err)
}

func TestATeamsBackupHasItsDataAndNoneOfTheProviders(t *testing.T) {
	s, backups := newSharedSite(t), newShelf(t)
	s.Cluster.Data = []byte("rows of a")
	s.backUp(backups, "a")
	_, contents := backups.contents("backup-0")
	text, err := json.Marshal(contents)
	must(t, err)
	for whose, secret := range map[string]string{"the provider": s.field(object.Secrets.ID("db", "pg"), "password"), "another team": s.wantBound("b", "app")} {
		if strings.Contains(string(text), secret) {
			t.Errorf("the backup has the password of %s", whose)
		}
	}
	if contents.Format != 2 {
		t.Errorf("it has format %d, of which an older kpkg would install the provider", contents.Format)
	}

	s.Cluster.Data = []byte("later rows")
	_, err = s.attempt(backups.restoreIn("a", "backup-0", nil))
	if must(t, err); string(s.Cluster.Data) != "rows of a" {
		t.Errorf("the data is %q", s.Cluster.Data)
	}
	s.wantRan(1, "restore a/app")
	s.wantRan(1, "migrate a")

	_, err = s.attempt(backups.restoreIn("c", "backup-0", nil))
	wantError(t, err, "db/pg doesn't serve namespace c")
	_, err = s.attempt(backups.restoreIn("b", "backup-0", nil))
	wantError(t, err, "db/pg has the data of a/app", "--use pg=")
	_, err = s.attempt(backups.restoreIn("c", "backup-0", state.Choices{"pg": ""}))
	must(t, err)
	s.wantRan(1, "restore c/app")
	s.wantRan(0, "migrate c")
	if _, password := s.secretOf("c", "app"); password == "" || password == s.wantBound("a", "app") {
		t.Errorf("the copy has the password %q", password)
	}
}

// backUpAsTeam saves namespace a with no rights in db.
func (s teamSite) backUpAsTeam(to *shelf, request installer.BackupRequest) error {
	config := s.Config(s.options)
	config.Records = partialRecords{config.Records, []string{"db"}}
	_, err := installer.New(s.t.Context(), config).Backup(s.t.Context(), installed.Place{Namespace: "a"}, request, to.write)
	return err
}

func TestABackupMaySkipAProviderThatIsOutOfReach(t *testing.T) {
	s, backups := newSharedSite(t), newShelf(t)
	wantError(t, s.backUpAsTeam(backups, installer.BackupRequest{}), "app uses db/pg", "--skip-unavailable")
	must(t, s.backUpAsTeam(backups, installer.BackupRequest{SkipUnavailable: true}))
	if mark := s.record(state.Key{Namespace: "a", Name: "app"}).LastBackup; fmt.Sprint(mark.Skipped) != "[db/pg]" {
		t.Errorf("the record has %+v", mark)
	}

	// In place, the provider's data stays, and so do the steps on it.
	said, err := s.attempt(backups.restoreIn("a", "backup-0", nil))
	must(t, err)
	wantError(t, errors.New(said), "The backup lacks what app kept in db/pg")
	s.wantRan(0, "restore a/app")
	s.wantRan(1, "migrate a")
	if _, undo := backups.contents(fmt.Sprint("backup-", len(backups.files)-1)); undo.Find(appOfA) == nil || undo.Find(sharedPG) != nil {
		t.Error("the copy for an undo should have the app, and none of the provider's data")
	}

	// An empty provider is not taken for one that has been migrated.
	_, err = s.attempt(backups.restoreIn("c", "backup-0", state.Choices{"pg": ""}))
	must(t, err)
	s.wantRan(1, "migrate c")
	s.do("a: purge app")
	_, err = s.attempt(backups.restoreIn("a", "backup-0", nil))
	must(t, err)
	s.wantRan(2, "migrate a")
}

func TestStepsOnASkippedProviderOutliveTheirRecord(t *testing.T) {
	s, backups := newSharedSite(t), newShelf(t)
	must(t, s.backUpAsTeam(backups, installer.BackupRequest{SkipUnavailable: true}))
	must(t, state.NewStore(s.Records).Delete(t.Context(), appOfA))
	s.deleteByHand(object.ConfigMaps.ID("a", "app"))
	s.deleteByHand(object.Deployments.ID("a", "app"))
	_, err := s.attempt(backups.restoreIn("a", "backup-0", nil))
	must(t, err)
	s.wantBound("a", "app")
	s.wantRan(1, "migrate a")
}

func TestARestoreTakesDataToASharedProvider(t *testing.T) {
	s, backups := newTeamSite(t), newShelf(t)
	s.do("db: install pg@1.1 --serve=a")
	s.do("a: install app@1.0")
	_, err := s.installer().Backup(t.Context(), installed.Place{Namespace: "a"}, installer.BackupRequest{Names: []string{"app"}}, backups.write)
	must(t, err)
	said, err := s.attempt(backups.restoreIn("a", "backup-0", state.Choices{"pg": "db/pg"}))
	must(t, err)
	wantError(t, errors.New(said), "app moves from a/pg to db/pg, which gets its data from the backup", "load the data of a/app")
	s.wantBound("a", "app")
	s.wantRan(1, "migrate a")
	s.do("a: autoremove")
	if s.has(object.ConfigMaps.ID("a", "pg")) {
		t.Error("its former provider is still there")
	}
}

func TestAMoveBetweenNamesakesTakesTwoSteps(t *testing.T) {
	s, backups := newSharedSite(t), newShelf(t)
	s.do("db2: install pg@1.1 --serve=a")
	s.backUp(backups, "a")
	s.refused("a: upgrade app --use=pg=db2/pg", "in one step", "Remove it, which keeps its data")
	s.do("a: remove app")
	_, err := s.attempt(func(ctx context.Context, in *installer.Installer) (*plan.Plan, error) {
		from, contents := backups.contents("backup-0")
		settings := instance.Settings{"app": {Use: state.Choices{"pg": "db2/pg"}}}
		return in.Restore(ctx, installed.Place{Namespace: "a"}, restore.Request{Archive: from, Contents: contents, Settings: settings})
	})
	must(t, err)
	if id, _ := s.secretOf("a", "app"); s.field(id, "version") != "1.1.0" {
		t.Errorf("namespace a has:\n%s", s.objects("a"))
	}
	s.wantRan(1, "restore a/app")
	s.do("a: purge app")
	s.wantRan(2, "purge a/app")
}

func TestASharedProviderIsRestoredWithItsDependentsLogins(t *testing.T) {
	original, backups := newSharedSite(t), newShelf(t)
	original.backUp(backups, "db")
	said, err := original.attempt(backups.restoreIn("db", "backup-0", nil))
	must(t, err)
	wantError(t, errors.New(said), "the data of a/app goes back to the backup's too: run `kpkg reinstall app -n a`")

	s := newTeamSite(t)
	_, err = s.attempt(backups.restoreIn("db", "backup-0", nil))
	if must(t, err); s.objects("a", "b") != "" {
		t.Errorf("the restore has written:\n%s", s.objects("a", "b"))
	}
	s.do("a: install app@1.0 --use=pg=db/pg", "bind a/app, to any data that was kept for it")
	if s.wantBound("a", "app") != original.wantBound("a", "app") {
		t.Error("the app has another login than its data")
	}
}

func TestDependentsHoldAProviderBackWithoutAClusterWideList(t *testing.T) {
	s := newTeamSite(t)
	s.do("db: install pg@1.0 --serve=*")
	s.do("a: install app@1.0 --use=pg=db/pg")
	wantError(t, s.attemptAsTeam("db: upgrade pg@2"), "requires pg ^1")
	wantError(t, s.attemptAsTeam("db: remove pg"), "a/app 1.0.0 requires pg")
	must(t, s.attemptAsTeam("a: remove app"))
	must(t, s.attemptAsTeam("db: remove pg"))
}
