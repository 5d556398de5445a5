package installer_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/internal/installertest"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
	"kpkg.dev/kpkg/state"
	"kpkg.dev/kpkg/state/statetest"
)

// publish adds packages from one-line manifests, each followed by its settings after a "|". All have data, and a step for each version.
func (s *site) publish(manifests ...string) {
	s.t.Helper()
	for _, text := range manifests {
		text, settings, _ := strings.Cut(text, " | ")
		manifest, err := pkgformat.ParseManifest("test", []byte("{"+text+", permissions: {exec: true}}"))
		must(s.t, err)
		var properties []string
		for _, name := range strings.Fields(settings) {
			properties = append(properties, `"`+name+`":{"type":"string"}`)
		}
		schema := `{"type":"object","properties":{` + strings.Join(properties, ",") + `}}`
		s.Catalog.Add(pkgformat.Metadata{Manifest: manifest, Schema: []byte(schema)}, scripted(func(s *script) {
			s.apply(configMap(s.Name, s.Version), claim(s.Name))
			s.step("migrate-"+s.Version, func() { s.exec("migrate") })
		}))
	}
}

type planCommand func(*installer.Installer) (*plan.Plan, error)

// command reads a line such as "upgrade db@3 key=value -dropped".
func (s *site) command(line string) planCommand {
	words := strings.Fields(line)
	var upgrades []installer.UpgradeRequest
	var installs []choose.InstallRequest
	settings := instance.Settings{}
	for _, word := range words[1:] {
		name, versionRange, _ := strings.Cut(word, "@")
		edit, err := pkgvalues.Set(word)
		switch {
		case word[0] == '-':
			edit = pkgvalues.Unset(word[1:])
		case err != nil || versionRange != "":
			upgrades, installs = append(upgrades, installer.UpgradeRequest{Name: name, Range: versionRange}), append(installs, installertest.Request(name, name, versionRange))
			continue
		}
		settings[""] = settings[""].Then(instance.Overrides{Values: []pkgvalues.Edit{edit}})
	}
	return func(in *installer.Installer) (*plan.Plan, error) {
		switch ctx := s.t.Context(); words[0] {
		case "install":
			return in.Install(ctx, installertest.Place, installs, settings)
		case "downgrade":
			return in.Downgrade(ctx, installertest.Place, upgrades, settings)
		case "rollback":
			return in.Rollback(ctx, installertest.Place, words[1], 0)
		default:
			return in.Upgrade(ctx, installertest.Place, upgrades, settings)
		}
	}
}

// try runs a command to its end, and returns all that its plans have said.
func (s *site) try(line string) (said string, err error) {
	for in, makePlan := s.installer(), s.command(line); ; {
		p, err := makePlan(in)
		if err != nil {
			return said, err
		}
		said += fmt.Sprintln(p.Notices)
		for _, route := range p.Routes {
			said += fmt.Sprintln(route.Warnings)
		}
		for _, change := range p.Changes {
			said += fmt.Sprintln(change.Warnings)
		}
		if _, err := in.Execute(s.t.Context(), p); err != nil || len(p.Routes) == 0 {
			return said, err
		}
	}
}

func (s *site) do(line string, wantSaid ...string) {
	s.t.Helper()
	said, err := s.try(line)
	must(s.t, err)
	for _, want := range wantSaid {
		if !strings.Contains(said, want) {
			s.t.Fatalf("%s said %q, without %q", line, said, want)
		}
	}
}

func (s *site) refused(line string, parts ...string) {
	s.t.Helper()
	_, err := s.try(line)
	wantError(s.t, err, parts...)
}

// wantRevisions compares each revision's version, and its values if it has any.
func (s *site) wantRevisions(name string, want ...string) {
	s.t.Helper()
	record := s.record(keyOf(name))
	var got []string
	for _, revision := range record.Revisions {
		input, err := state.NewStore(s.Records).Input(s.t.Context(), record, &revision)
		must(s.t, err)
		got = append(got, strings.TrimSuffix(revision.Release.Version+" "+string(input.Values), " {}"))
	}
	if !slices.Equal(got, want) || record.Pending != nil {
		s.t.Fatalf("%s has the revisions %q, and %+v pending; want %q", name, got, record.Pending, want)
	}
}

func siteWithBoundary(t *testing.T) *site {
	s := newSite(t)
	// The newest release doesn't repeat the boundary, and the one before it still counts.
	s.publish("name: db, version: 8.0.1", "name: db, version: 8.0.2", "name: db, version: 8.4.0, oneWay: [8.4]", "name: db, version: 8.5.0")
	s.do("install db@8.0.1")
	return s
}

func TestBareUpgradeStopsAtABoundary(t *testing.T) {
	const left = "db has a newer version, 8.5.0, past the one-way boundary at 8.4. To move to it: kpkg upgrade db@8.5.0"
	for _, line := range []string{"upgrade", "upgrade db"} {
		s := siteWithBoundary(t)
		upgrades, err := s.installer().Outdated().List(t.Context(), installertest.Namespace)
		must(t, err)
		if u := upgrades[0]; u.Available != "8.0.2-1" || u.OneWay != "8.5.0" || u.NewerMajor != "" {
			t.Errorf("check-upgrade finds %+v", u)
		}
		s.do(line, left)
		s.do(line, left)
		s.wantRevisions("db", "8.0.1", "8.0.2")
	}
}

func TestCrossingIsAskedForAndOneWay(t *testing.T) {
	s := siteWithBoundary(t)
	s.publish("name: app, version: 1.0.0, requires: {db: '>=8.4'}")
	s.refused("install app", "crosses the one-way boundary at 8.4 only if you ask", "kpkg upgrade db@8.5.0")
	s.refused("install app db", "past the one-way boundary at 8.4")
	s.do("upgrade db@8.5", "this upgrade is one-way")
	s.refused("downgrade db@8.0", "can't go back to 8.0.2: the upgrade to 8.4 is one-way")
	s.refused("install db@8.0", "can't go back")
	s.do("downgrade db")
	s.refused("downgrade db", "can't go back")
	s.wantRevisions("db", "8.0.1", "8.5.0", "8.4.0")
}

func TestRollbackAcrossABoundaryNeedsUndoCode(t *testing.T) {
	s := siteWithBoundary(t)
	s.do("upgrade db@8.4")
	s.refused("rollback db", "has nothing to undo it with")

	undoing := metadata("db", "9.0.0", protocol.EntryUndo)
	undoing.OneWay = []string{"9"}
	s.Catalog.Add(undoing, scripted(func(s *script) {
		if s.Entry != protocol.EntryUndo {
			s.step("copy", func() {})
		}
	}))
	s.do("upgrade db@9")
	s.do("rollback db")
	s.wantRevisions("db", "8.0.1", "8.4.0", "9.0.0", "8.4.0")
}

func TestNoWayBackPastThePointOfNoReturn(t *testing.T) {
	s := siteWithBoundary(t)
	converting := metadata("db", "8.6.0")
	converting.OneWay = []string{"8.4"}
	s.Catalog.Add(converting, scripted(func(s *script) {
		s.ask(protocol.Request{NoReturn: &protocol.Text{Text: "it converts"}})
		if !s.exec("convert").Unknown {
			s.done.Error = "broken"
		}
	}))
	s.refused("upgrade db@8.6", "broken")
	s.refused("upgrade db", "To finish the upgrade, run `kpkg upgrade db@8.6.0`")
	s.do("upgrade db@8.5")
}

func TestRemovedInstanceComesBackToItsSeries(t *testing.T) {
	s := siteWithBoundary(t)
	s.publish("name: app, version: 1.0.0, requires: {db: '*'}", "name: needy, version: 1.0.0, requires: {db: '>=8.4'}")
	remove := func(names ...string) {
		for _, name := range names {
			must(t, s.planRemove(name, false).execute())
		}
	}
	remove("db")
	s.refused("install needy", "db has left data of 8.0.1", "past the one-way boundary")
	s.do("install app")
	s.wantRevisions("db", "8.0.1", "8.0.2")
	remove("app", "db")
	s.do("install db")
	s.wantRevisions("db", "8.0.2", "8.0.2")
	remove("db")
	s.do("install db@8.4", "this upgrade is one-way")
	remove("db")
	s.refused("install db@8.0", "To take the data back, install db@8.4.0")
}

func TestRecoveryDoesNotGuessASide(t *testing.T) {
	s := newSite(t)
	for _, version := range []string{"8.0.0", "8.4.0"} {
		db := metadata("db", version)
		db.OneWay = []string{"8.4"}
		s.Catalog.Add(db, scripted(func(s *script) { s.apply(configMap("db", "the same")) }))
	}
	s.do("install db@8.0")
	s.Records = statetest.New()
	recoverFrom := func(versionRange string) planCommand {
		return func(in *installer.Installer) (*plan.Plan, error) {
			return in.Recover(t.Context(), installertest.Place, keyOf("db"), installertest.Request("db", "db", versionRange), nil)
		}
	}
	_, err := recoverFrom("")(s.installer())
	wantError(t, err, "on which side of the one-way boundary at 8.4")
	must(t, s.plan(recoverFrom("8.0")).execute())
	s.wantRevisions("db", "8.0.0")
}

func siteWithStops(t *testing.T) *site {
	s := newSite(t)
	s.publish(
		"name: db, version: 1.0.0 | size old older back",
		"name: db, version: 2.0.0 | size old",
		"name: db, version: 2.1.0 | size old",
		"name: db, version: 3.0.0, upgradeFrom: '>=2' | size old",
		"name: db, version: 4.0.0, upgradeThrough: ['3'], oneWay: ['3'] | size new back",
	)
	return s
}

func TestRouteGoesThroughEachStop(t *testing.T) {
	for _, verb := range []string{"upgrade", "install"} {
		s := siteWithStops(t)
		s.do("install db@1")
		p := s.plan(s.command(verb + " db@4"))
		var hops []string
		for _, next := range p.Routes[0].Hops {
			hops = append(hops, strings.TrimSpace(next.To+" "+next.OneWay))
		}
		if want := []string{"2.1.0-1", "3.0.0-1 3", "4.0.0-1"}; !slices.Equal(hops, want) || p.Changes[0].To != want[0] {
			t.Errorf("the route is %q, and the plan goes to %s", hops, p.Changes[0].To)
		}
		s.do(verb + " db@4")
		s.wantRevisions("db", "1.0.0", "2.1.0", "3.0.0", "4.0.0")
	}
}

func TestRemovedInstanceTakesTheRoute(t *testing.T) {
	s := siteWithStops(t)
	s.do("install db@1 size=1")
	must(t, s.planRemove("db", false).execute())
	s.do("install db@3")
	s.wantRevisions("db", `1.0.0 {"size":"1"}`, `2.1.0 {"size":"1"}`, `3.0.0 {"size":"1"}`)
}

func TestOnlyARangeThatNeedsItTakesARoute(t *testing.T) {
	s := siteWithStops(t)
	s.publish("name: db, version: 1.1.0", "name: db, version: 1.2.0, upgradeThrough: ['1.1']")
	s.do("install db@1.0")
	s.do("upgrade db", "db 1.2.0 can be reached only through other versions, so 1.1.0 is taken. To go all the way: kpkg upgrade db@1.2.0")
	s.do("install db@>=2", "To go all the way: kpkg upgrade db@4.0.0")
	s.wantRevisions("db", "1.0.0", "1.1.0", "2.1.0")
}

func TestRouteSurvivesAKillAtAnyWrite(t *testing.T) {
	const line = "upgrade db@4 size=2 new=n -old -older"
	for cut := 1; ; cut++ {
		s := siteWithStops(t)
		s.do("install db@1 size=1 old=o older=x back=b")
		writes := 0
		kill := func(do func() error) error {
			if writes++; writes >= cut {
				return &cluster.UnreachableError{Cause: errors.New("killed")}
			}
			return do()
		}
		s.interceptWrites(kill)
		_, _ = s.try(line) // a kill after the last commit is no failure
		if writes < cut {
			if cut < 15 {
				t.Errorf("three hops took only %d writes", writes)
			}
			return
		}
		s.interceptWrites(nil)
		if s.record(keyOf("db")).Current().Release.Version != "4.0.0" {
			s.do(line)
		}
		s.wantRevisions("db", `1.0.0 {"back":"b","old":"o","older":"x","size":"1"}`,
			`2.1.0 {"old":"o","size":"2"}`, `3.0.0 {"old":"o","size":"2"}`, `4.0.0 {"back":"b","new":"n","size":"2"}`)
	}
}

func TestUnfinishedHopIsFinishedFirst(t *testing.T) {
	s := siteWithStops(t)
	s.do("install db@1")
	broken := true
	s.Catalog.Add(metadata("db", "2.2.0"), scripted(func(s *script) {
		s.apply(configMap("db", s.Version))
		s.step("convert", func() {
			if !s.exec("convert").Unknown && broken {
				s.done.Error = "broken"
			}
		})
	}))
	s.options.KeepFailed = true
	s.refused("upgrade db@3", "broken")
	broken = false
	s.publish("name: db, version: 2.3.0")
	s.do("upgrade db@3")
	s.wantRevisions("db", "1.0.0", "2.2.0", "3.0.0")
}

func TestRouteIsCheckedBeforeItBegins(t *testing.T) {
	s := siteWithStops(t)
	s.publish(
		"name: db, version: 6.0.0, upgradeThrough: ['5']",
		"name: db, version: 7.0.0, requires: {absent: '*'}", "name: db, version: 8.0.0, upgradeThrough: ['2', '7']",
		"name: app, version: 1.0.0, requires: {db: '!=4.0.0'}",
	)
	s.do("install db@1")
	s.refused("upgrade db@6", "db can't go from 1.0.0 to 6.0.0: 6.0.0 can be reached only through a release in 5, and there is none at test")
	s.refused("upgrade db@8", "must pass through 7.0.0, which doesn't fit", "requires absent")
	s.refused("upgrade db@4 typo=1", `no setting "typo"`)
	s.do("install app")
	s.refused("upgrade db@4", "app 1.0.0 (installed) requires db !=4.0.0")
	s.wantRevisions("db", "1.0.0")
}

func TestRouteAndDependents(t *testing.T) {
	for name, c := range map[string]struct {
		apps       []string
		line, said string
		// stop is that of db, and withStop the version of app while db is there.
		stop, withStop string
	}{
		"a stop that fits is preferred":        {[]string{"'<2.1 || 3'"}, "upgrade db@3", "", "2.0.0", "1.0.0"},
		"a dependent waits if it can":          {[]string{"'<3'", "'>=2'"}, "upgrade db@3 app@2", "", "2.1.0", "1.0.0"},
		"or moves with the stop":               {[]string{"'1'", "'>=2'"}, "upgrade db@3 app@2", "", "2.1.0", "2.0.0"},
		"or is warned of, if nothing fits one": {[]string{"'1'", "'3'"}, "upgrade db@3 app@2", "app requires db 1, and may not work while db is at 2.1.0", "2.1.0", "1.0.0"},
	} {
		t.Run(name, func(t *testing.T) {
			s := siteWithStops(t)
			for i, wanted := range c.apps {
				s.publish(fmt.Sprintf("name: app, version: %d.0.0, requires: {db: %s}", i+1, wanted))
			}
			s.do("install db@1 app@1")
			p := s.plan(s.command(c.line))
			must(t, p.execute())
			if said := strings.Join(p.Routes[0].Warnings, "\n"); said != c.said || s.value("app") != c.withStop {
				t.Errorf("app is at %s, with the warnings %q", s.value("app"), said)
			}
			s.do(c.line)
			s.wantRevisions("db", "1.0.0", c.stop, "3.0.0")
			if want := fmt.Sprintf("%d.0.0", len(c.apps)); s.value("app") != want {
				t.Errorf("app ends at %s", s.value("app"))
			}
		})
	}
}

func TestTwoRoutesInOneCommand(t *testing.T) {
	s := siteWithStops(t)
	s.publish(
		"name: app, version: 1.0.0, requires: {db: '<3'}", "name: app, version: 2.0.0, requires: {db: '>=2'}",
		"name: app, version: 3.0.0, requires: {db: '>=3'}, upgradeThrough: ['2']",
	)
	s.do("install db@1 app@1")
	s.do("upgrade app@3 db@4")
	s.wantRevisions("db", "1.0.0", "2.1.0", "3.0.0", "4.0.0")
	s.wantRevisions("app", "1.0.0", "2.0.0", "3.0.0")
}

// interceptWrites wraps every write of an object or a record, but not of a lock. Nil ends that.
func (s *site) interceptWrites(wrap func(do func() error) error) {
	s.Cluster.Intercept, s.Records.Intercept = nil, nil
	if wrap == nil {
		return
	}
	var mu sync.Mutex
	inTurn := func(do func() error) error {
		mu.Lock()
		defer mu.Unlock()
		return wrap(do)
	}
	s.Cluster.Intercept = func(_ context.Context, _ installertest.Write, do func() error) error { return inTurn(do) }
	s.Records.Intercept = func(_ context.Context, w statetest.Write, do func() error) error {
		if w.Resource != state.Secrets {
			return do()
		}
		return inTurn(do)
	}
}
