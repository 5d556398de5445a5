package reconcile

import (
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/state"
)

func syncedSummary(namespace, name string, reason state.Reason, uses ...state.Key) state.Summary {
	s := state.Summary{Name: name, Namespace: namespace, Status: state.StatusInstalled, Reason: reason, Release: state.Release{Version: "1.0.0"}}
	s.Relations.Uses = map[string]state.Key{}
	for _, key := range uses {
		s.Relations.Uses[key.Name] = key
	}
	return s
}

func TestUnreadableRecordHoldsBackOnlyWhatNeedsIt(t *testing.T) {
	for status, advice := range map[state.Status]string{"damaged": "kpkg forget db -n a", "newer": "upgrade kpkg"} {
		db := state.Summary{Name: "db", Namespace: "a", Status: status}
		r := reconciler{present: []state.Summary{db, syncedSummary("a", "app", state.ReasonUser, db.Key()), syncedSummary("a", "site", state.ReasonUser)}}
		needsDB := map[string]string{"db": "*"}
		for _, c := range []struct {
			namespace, name string
			requires        map[string]string
			heldBack        bool
		}{{"a", "db", nil, true}, {"a", "app", nil, true}, {"a", "new", needsDB, true}, {"a", "site", nil, false}, {"b", "new", needsDB, false}} {
			cause := r.unreadableCause(state.Key{Namespace: c.namespace, Name: c.name}, c.requires)
			if (cause != nil) != c.heldBack || cause != nil && !strings.Contains(cause.Fault().Error(), advice) {
				t.Errorf("with a %s db, %s/%s has the cause %+v; want held back = %v", status, c.namespace, c.name, cause, c.heldBack)
			}
		}
	}
}

func TestUnreadableRecordMayUseAnyDependencyInReach(t *testing.T) {
	db := syncedSummary("a", "db", state.ReasonDependency)
	present := []state.Summary{
		{Name: "app", Namespace: "a", Status: "damaged"}, db, syncedSummary("a", "site", state.ReasonUser), syncedSummary("b", "db", state.ReasonDependency),
	}
	if got := assumeUses(present)[0].Relations.Providers(); !slices.Equal(got, []state.Key{db.Key()}) {
		t.Errorf("it is taken to use %v, want only %v", got, db.Key())
	}
}

func TestPausedInstanceIsHeldBackUnlessForced(t *testing.T) {
	c := &txn.Change{Instance: instance.Instance{Scope: object.Scope{Key: state.Key{Namespace: "a", Name: "app"}, Namespace: "a"}}}
	for _, forced := range []bool{false, true} {
		paused := &pause{drifted: []state.ObjectID{{Kind: "Service", Name: "app"}}}
		r := reconciler{desired: Desired{OverwritePaused: forced}, scope: &scope{}, paused: map[state.Key]*pause{c.Key: paused}}
		r.holdBack(c)
		named := strings.Contains(strings.Join(r.heldBack, ""), "hand edits of Service/app")
		if r.protects(c.Key) == forced || named == forced {
			t.Errorf("forced = %v: protected = %v, and held back are %q", forced, r.protects(c.Key), r.heldBack)
		}
	}
}

func TestOnlyNamesakesAreLabelledWithTheirNamespace(t *testing.T) {
	web, db, dropped := state.Key{Namespace: "a", Name: "web"}, state.Key{Namespace: "a", Name: "db"}, state.Key{Namespace: "b", Name: "web"}
	s := indexed(Desired{Instances: []DesiredInstance{{Name: "web", Namespace: "a"}, {Name: "db", Namespace: "a"}}, Unlisted: []state.Key{dropped}}, nil, true)
	for key, want := range map[state.Key]string{web: "a/web", dropped: "b/web", db: "db"} {
		if got := s.label(key); got != want {
			t.Errorf("%s is labelled %s, want %s", key, got, want)
		}
	}
}
