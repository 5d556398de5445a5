package installer_test

import (
	"testing"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

func (s teamSite) loseRecord(key state.Key) {
	s.t.Helper()
	must(s.t, s.Records.Delete(s.t.Context(), state.Secrets, key.Namespace, "kpkg."+key.Name, ""))
}

// attemptAsTeam runs a command as someone who can't list the records of the whole cluster.
func (s teamSite) attemptAsTeam(line string, closed ...string) error {
	_, err := s.attempt(teamCommand(line), append(closed, state.SystemNamespace)...)
	return err
}

func TestRecoveryWithoutAClusterWideList(t *testing.T) {
	s := newSharedSite(t)
	password, ofB := s.wantBound("a", "app"), state.NewBinding(sharedPG, state.Key{Namespace: "b", Name: "app"}, "b").Dependent
	s.loseRecord(sharedPG)
	for _, flags := range []string{"", " --serve=a", " --serve=*"} {
		wantError(t, s.attemptAsTeam("db: recover pg@1.0"+flags), ofB, "--serve")
	}
	wantError(t, s.attemptAsTeam("db: recover pg@1.0 --serve=a --serve=b", "b"), ofB)

	must(t, s.attemptAsTeam("db: recover pg@1.0 --serve=a --serve=b"))
	wantError(t, s.attemptAsTeam("db: remove pg"), "a/app", "b/app")
	must(t, s.attemptAsTeam("a: upgrade app@1.1"))
	if s.wantBound("a", "app") != password {
		t.Error("the app has another login")
	}
	must(t, s.attemptAsTeam("a: purge app"))
	s.wantRan(1, "purge a/app")
}

func TestADependentThatRecoveryMissedGetsItsBindingBack(t *testing.T) {
	s := newSharedSite(t)
	password := s.wantBound("a", "app")
	s.do("b: purge app")
	s.loseRecord(sharedPG)
	s.loseRecord(appOfA)
	s.do("db: recover pg@1.0 --serve=a")
	s.refused("db: remove pg", "is bound to it", "kpkg recover")

	s.do("a: recover app@1.0 --use=pg=db/pg")
	s.do("a: upgrade app@1.1")
	if bindings := s.record(sharedPG).Bindings; len(bindings) != 1 || bindings[0].String() != "a/app" || s.wantBound("a", "app") != password {
		t.Errorf("the provider has %v", bindings)
	}
	s.do("a: purge app")
	s.wantRan(1, "purge a/app")
	s.do("db: remove pg")
}

func TestDataThatRecoveryFoundNoOwnerForCanBePurged(t *testing.T) {
	s := newSharedSite(t)
	s.do("a: remove app")
	must(t, state.NewStore(s.Records).Delete(t.Context(), appOfA))
	s.loseRecord(sharedPG)
	must(t, s.attemptAsTeam("db: recover pg@1.0 --serve=b"))
	s.refused("a: install app@1.0 --use=pg=db/pg", "doesn't serve namespace a")
	s.do("a: purge app", "unbind a/app, and delete its data")
	s.wantRan(1, "purge a/app")
	if bindings := s.record(sharedPG).Bindings; len(bindings) != 1 {
		t.Errorf("the provider has %v", bindings)
	}
}

// A provider may take a binding's Secret to mean that the login is there.
func TestPurgingAnUnclaimedBindingDeletesItsSecrets(t *testing.T) {
	s := newSharedSite(t)
	copied, _ := s.secretOf("a", "app")
	s.loseRecord(sharedPG)
	s.loseRecord(appOfA)
	s.loseRecord(state.Key{Namespace: "b", Name: "app"})
	s.deleteByHand(object.ConfigMaps.ID("a", "app"))
	s.deleteByHand(object.Deployments.ID("a", "app"))
	s.do("db: recover pg@1.0 --serve=a --serve=b")
	s.do("a: purge app", "unbind a/app, and delete its data")
	for _, id := range []object.ID{object.Secrets.ID("db", copied.Name), copied} {
		if s.has(id) || s.record(sharedPG).KeptObject(id) != nil {
			t.Errorf("%s is still in namespace %s, or listed as kept", id, id.Namespace)
		}
	}
	s.wantBound("b", "app")
}

func TestPurgingALostNeighbourDeletesItsSecret(t *testing.T) {
	s := newTeamSite(t)
	s.do("db: install pg@1.0")
	s.do("db: install app@1.0")
	s.do("db: install app@1.0 --name=app2")
	login, _ := s.secretOf("db", "app")
	s.loseRecord(sharedPG)
	for _, name := range []string{"app", "app2"} {
		s.loseRecord(state.Key{Namespace: "db", Name: name})
	}
	s.deleteByHand(object.ConfigMaps.ID("db", "app"))
	s.deleteByHand(object.Deployments.ID("db", "app"))
	s.do("db: recover pg@1.0")
	s.refused("db: purge app", "app is not installed")
	s.do("db: install app@1.0", "bind app, to any data that was kept for it")
	s.do("db: purge app", "unbind app, and delete its data")
	if s.has(login) || s.record(sharedPG).KeptObject(login) != nil {
		t.Errorf("%s is still there, or listed as kept", login)
	}
	if !s.has(object.Secrets.ID("db", "binding.pg.app2")) {
		t.Error("another dependent's Secret is gone")
	}
}

// claim installs an app with a provider of its own, and has its record say that it is bound to the shared one.
func (s teamSite) claim(key state.Key) {
	s.do(key.Namespace + ": install app@1.0 --name=" + key.Name)
	s.forge(key, func(record *state.Record) {
		revision := record.Current()
		revision.Relations.Uses["pg"] = sharedPG
		var err error
		revision.Output, err = record.AddOutput(state.Output{Bound: []string{"db/pg"}})
		must(s.t, err)
	})
}

func TestRecoveryGivesNoBindingToALookalike(t *testing.T) {
	// The two namespaces have the same FNV-32 hash, and the name fills the readable part of a binding's.
	const name = "twenty-letters-and-a-bit-more"
	owner, other := state.Key{Namespace: "trubcdk", Name: name}, state.Key{Namespace: "tydopfq", Name: name}
	for _, serve := range []string{owner.Namespace, "*"} {
		s := newTeamSite(t)
		s.do("db: install pg@1.0 --serve=" + serve)
		s.do(owner.Namespace + ": install app@1.0 --use=pg=db/pg --name=" + name)
		s.claim(other)
		before := s.objects(other.Namespace)
		s.loseRecord(sharedPG)
		s.do("db: recover pg@1.0 --serve=" + serve)
		if bindings := s.record(sharedPG).Bindings; len(bindings) != 1 || bindings[0].String() != owner.String() || s.objects(other.Namespace) != before {
			t.Errorf("serving %s, the provider has %v, and the other namespace:\n%s", serve, bindings, s.objects(other.Namespace))
		}
	}
}

func TestRecoveryRefusesTwoClaimsToABinding(t *testing.T) {
	s := newTeamSite(t)
	s.do("db: install pg@1.0 --serve=a")
	name := state.NewBinding(sharedPG, appOfA, "a").Dependent
	s.do("db: install app@1.0 --name=" + name)
	s.claim(appOfA)
	s.loseRecord(sharedPG)
	s.refused("db: recover pg@1.0 --serve=a", "both", "a/app", name)

	// A claim from a namespace that isn't served gives way.
	s.do("db: recover pg@1.0")
	if bindings := s.record(sharedPG).Bindings; len(bindings) != 1 || bindings[0].Remote != nil {
		t.Errorf("the provider has %v", bindings)
	}
}
