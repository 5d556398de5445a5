package postgres

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/sdktest"
)

var (
	first    = store{Major: 16, Claim: "app-16", Image: "postgres:16"}
	migrated = store{Major: 17, Claim: "app-17", Image: "postgres:17", Origin: "app-16"}
	again    = store{Major: 17, Claim: "app-17-2", Image: "postgres:17", Origin: "app-16"}
)

// testInstance runs the program of whichever major version is set when a run starts.
func testInstance(t *testing.T, major *int) *sdktest.Instance {
	install := func(c *sdk.Context, cfg config) error {
		return program{*major, "postgres:" + strconv.Itoa(*major)}.install(c, cfg)
	}
	return sdktest.New(t, sdk.Package[config]{
		Install: install, Undo: undo, Actions: actions, Bind: bind, Backup: saveData, Restore: restoreData, Rotate: rotate,
	})
}

// claimOf returns a live claim. Those of first, migrated and again were created in that order.
func claimOf(data store, annotations map[string]string) *k8s.PersistentVolumeClaim {
	day := map[string]int{first.Claim: 1, migrated.Claim: 2, again.Claim: 3}[data.Claim]
	return &k8s.PersistentVolumeClaim{Metadata: k8s.ObjectMeta{
		Name: data.Claim, CreationTimestamp: k8s.Time(fmt.Sprintf("2030-01-0%dT00:00:00Z", day)),
		Labels: map[string]string{dataLabel: "app"}, Annotations: annotations,
	}}
}

func plain(data store) any { return claimOf(data, nil) }

func unused(data store) any { return claimOf(data, map[string]string{unusedAnnotation: "true"}) }

func withUse(u use) any {
	text, err := json.Marshal(u)
	if err != nil {
		panic(err)
	}
	return claimOf(u.Store, map[string]string{useAnnotation: string(text)})
}

func ordered(data store, order int) any { return withUse(use{Order: order, Store: data}) }

func rolledBack(data store) any { return withUse(use{RolledBack: true, Store: data}) }

func setOn(data store) *k8s.StatefulSet {
	return (&instance{c: &sdk.Context{Name: "app", Namespace: "test"}, data: data}).server().Object
}

func storeOf(in *sdktest.Instance) store {
	var exports struct {
		Data store `json:"data"`
	}
	in.Exported(&exports)
	return exports.Data
}

func TestWithNoRecordTheLiveObjectsGiveTheStore(t *testing.T) {
	for name, test := range map[string]struct {
		live  []any
		major int
		want  store
		err   string
	}{
		"nothing":                   {major: 16, want: first},
		"a server":                  {live: []any{setOn(first), plain(first)}, major: 16, want: first},
		"a migrated server":         {live: []any{setOn(again), plain(first), plain(migrated), plain(again)}, major: 17, want: again},
		"a server over its claims":  {live: []any{setOn(first), plain(first), ordered(migrated, 1)}, major: 16, want: first},
		"a server in a migration":   {live: []any{setOn(migrated), plain(first), unused(migrated)}, major: 16, want: first},
		"an older server":           {live: []any{setOn(first), plain(first)}, major: 17, err: "Install postgresql@16 first"},
		"a newer server":            {live: []any{setOn(migrated), plain(first), plain(migrated)}, major: 16, err: "Install postgresql@17 first"},
		"a server without a claim":  {live: []any{setOn(migrated), plain(first)}, major: 17, err: "the claim app-17, which held its data, is gone"},
		"one claim":                 {live: []any{plain(again)}, major: 17, want: store{Major: 17, Claim: "app-17-2", Image: "postgres:17"}},
		"an older claim":            {live: []any{plain(first), unused(migrated)}, major: 17, err: "Install postgresql@16 first"},
		"claims after an upgrade":   {live: []any{plain(first), rolledBack(migrated), ordered(again, 1)}, major: 17, want: again},
		"claims after a rollback":   {live: []any{plain(first), rolledBack(migrated)}, major: 16, want: first},
		"claims that don't tell":    {live: []any{plain(first), plain(migrated)}, major: 17, err: "which of the claims app-16, app-17 was last in use"},
		"a later claim with no use": {live: []any{plain(first), ordered(migrated, 1), plain(again)}, major: 17, err: "which of the claims app-17, app-17-2 was"},
		"only an unfinished copy":   {live: []any{unused(migrated)}, major: 17, err: "only what an unfinished upgrade had copied"},
	} {
		t.Run(name, func(t *testing.T) {
			in := testInstance(t, &test.major)
			in.Seed(test.live...)
			err := in.Install(nil)
			if test.err != "" {
				if err == nil || !strings.Contains(err.Error(), test.err) || len(in.Objects()) > 0 {
					t.Fatalf("got the error %v and the objects %v; want %q and none", err, in.Objects(), test.err)
				}
				return
			}
			if err != nil {
				t.Fatal(err)
			}
			if got := storeOf(in); got != test.want {
				t.Errorf("got %+v, want %+v", got, test.want)
			}
			if got := patchedUses(t, in); len(got) > 0 {
				t.Errorf("the claims were patched: %+v", got)
			}
		})
	}
}

func TestAReinstallTakesTheDataLastInUse(t *testing.T) {
	for name, test := range map[string]struct {
		newer any
		want  store
	}{
		"an upgrade that was removed past its point of no return": {ordered(migrated, 1), migrated},
		"an upgrade that was rolled back":                         {rolledBack(migrated), again},
		"an upgrade that release 1 rolled back":                   {plain(migrated), again},
	} {
		t.Run(name, func(t *testing.T) {
			major := 16
			in := testInstance(t, &major)
			must(t, in.Install(nil))
			must(t, in.Uninstall())
			in.Seed(test.newer)
			major = 17
			must(t, in.Install(nil))
			if got := storeOf(in); got != test.want {
				t.Errorf("got %+v, want %+v", got, test.want)
			}
		})
	}
}

func TestAMigrationAndItsUndoMarkTheClaim(t *testing.T) {
	major := 16
	in := testInstance(t, &major)
	must(t, in.Install(nil))
	major = 17
	must(t, in.Install(nil))
	wantUses(t, in, use{Order: 1, Store: migrated})

	in.RollbackTo = "17.9.0"
	must(t, in.Undo("open-for-17"))
	wantUses(t, in)
	if replacesData(in) {
		t.Error("a rollback within 17 says that it replaces the data")
	}

	must(t, in.Install(nil))
	in.RollbackTo = "16.14.0"
	must(t, in.Undo("open-for-17"))
	wantUses(t, in, use{RolledBack: true, Store: migrated})
	if !replacesData(in) {
		t.Error("a rollback to 16 doesn't say that it replaces the data")
	}

	// An install on a claim that is marked as rolled back corrects the mark.
	in.Seed(rolledBack(migrated))
	must(t, in.Install(nil))
	wantUses(t, in, use{Order: 1, Store: migrated})
}

func TestAServerThatWasRolledBackWithoutUndoOvertakesTheNewerClaim(t *testing.T) {
	major := 16
	in := testInstance(t, &major)
	must(t, in.Install(nil))
	in.Seed(ordered(migrated, 1))
	must(t, in.Install(nil))
	wantUses(t, in, use{Order: 2, Store: first})
}

func replacesData(in *sdktest.Instance) bool {
	return slices.ContainsFunc(in.Last.Effects, func(effect protocol.Request) bool { return effect.DataReplaced != nil })
}

func wantUses(t *testing.T, in *sdktest.Instance, want ...use) {
	t.Helper()
	if got := patchedUses(t, in); !reflect.DeepEqual(got, want) {
		t.Errorf("patched in %+v, want %+v", got, want)
	}
}

// patchedUses returns the uses that the last run wrote.
func patchedUses(t *testing.T, in *sdktest.Instance) []use {
	t.Helper()
	var uses []use
	for _, effect := range in.Last.Effects {
		if effect.Patch == nil {
			continue
		}
		var claim k8s.PersistentVolumeClaim
		var u use
		must(t, json.Unmarshal(effect.Patch.Patch, &claim))
		must(t, json.Unmarshal([]byte(claim.Metadata.Annotations[useAnnotation]), &u))
		if effect.Patch.Target.Name != u.Store.Claim {
			t.Errorf("the claim %s got the use of %s", effect.Patch.Target.Name, u.Store.Claim)
		}
		uses = append(uses, u)
	}
	return uses
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
