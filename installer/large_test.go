package installer_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/reconcile"
	"kpkg.dev/kpkg/internal/installertest"
	"kpkg.dev/kpkg/state"
	"kpkg.dev/kpkg/state/statetest"
)

// addApps offers a package that needs another, and returns requests for instances of it.
func addApps(catalog *installertest.Catalog, count int) []choose.InstallRequest {
	program := scripted(func(p *script) { p.apply(configMap(p.Name, "1")) })
	app := metadata("app", "1.0.0")
	app.Requires = map[string]string{"db": "^1"}
	catalog.Add(app, program)
	catalog.Add(metadata("db", "1.0.0"), program)
	requests := make([]choose.InstallRequest, count)
	for i := range requests {
		requests[i] = installertest.Request(fmt.Sprint("app-", i), "app", "")
	}
	return requests
}

// cutShort installs more instances than a record lists, and is cut off from the records after some writes of them.
func cutShort(t *testing.T, writes int32) (*site, []choose.InstallRequest, string) {
	s := newSite(t)
	requests := addApps(s.Catalog, state.MaxListedMembers+6)
	var count atomic.Int32
	config := s.Config(s.options)
	config.Records = s.Records.Client(func(_ context.Context, w statetest.Write, do func() error) error {
		if w.Resource == state.Secrets && count.Add(1) > writes {
			return &cluster.UnreachableError{Server: "memory", Cause: errors.New("cut off")}
		}
		return do()
	})
	in := installer.New(t.Context(), config)
	p, err := in.Install(t.Context(), installertest.Place, requests, nil)
	must(t, err)
	_, err = in.Execute(t.Context(), p)
	wantError(t, err, "cut off")
	return s, requests, p.ID
}

// largeMembers is the number of members in [cutShort]. Each record is written to declare, to prepare and to commit.
const largeMembers = state.MaxListedMembers + 7

func TestLargeTransactionIsFinishedOrUndoneWhole(t *testing.T) {
	for _, writes := range []int32{1, 20, largeMembers + 20, 2*largeMembers + 20} {
		t.Run(fmt.Sprintf("finished after %d writes", writes), func(t *testing.T) {
			s, requests, _ := cutShort(t, writes)
			must(t, s.plan(func(in *installer.Installer) (*plan.Plan, error) {
				return in.Install(t.Context(), installertest.Place, requests, nil)
			}).execute())
			wholeLists := 0
			for _, request := range requests {
				record := s.record(keyOf(request.Name))
				if !record.Installed || record.Pending != nil {
					t.Fatalf("%s is %s", request.Name, record.Summary().Status)
				}
				if len(record.History[0].Members) > 2 {
					wholeLists++
				}
			}
			if wholeLists > 1 {
				t.Errorf("%d records list all the members", wholeLists)
			}
		})
		t.Run(fmt.Sprintf("undone after %d writes", writes), func(t *testing.T) {
			s, requests, id := cutShort(t, writes)
			must(t, s.plan(func(in *installer.Installer) (*plan.Plan, error) {
				return in.Undo(t.Context(), installertest.Place, id)
			}).execute())
			for _, request := range requests {
				if record := s.record(keyOf(request.Name)); record.Installed || record.Pending != nil || s.has(idOf("ConfigMap", request.Name)) {
					t.Fatalf("%s is %s, or has left its object", request.Name, record.Summary().Status)
				}
			}
		})
	}
}

func TestPartOfALargeTransactionIsNotTakenForAll(t *testing.T) {
	s, requests, id := cutShort(t, largeMembers+20)
	// These two are all that the record of app-0 lists.
	_, err := s.installer().Install(t.Context(), installertest.Place, requests[:1], nil)
	wantError(t, err, "is part of an unfinished change of app-1", id)

	// The first member's history still lists the rest once its own part has ended.
	first := s.record(keyOf("db"))
	first.Supersede()
	must(t, state.NewStore(s.Records).Save(t.Context(), first))
	_, err = s.installer().Install(t.Context(), installertest.Place, requests[:1], nil)
	wantError(t, err, "is part of an unfinished change of app-1", id)
}

func TestUndoFindsTheMembersInOtherNamespaces(t *testing.T) {
	s := newSite(t)
	s.Catalog.Add(metadata("app", "1.0.0"), scripted(func(*script) {}))
	places := []installed.Place{{Namespace: "first"}, installertest.Place, {Namespace: "last"}}
	desired := reconcile.Desired{Syncer: state.Syncer{ID: "file"}}
	builds, err := s.Catalog.Named(t.Context(), installertest.Request("", "app", "").Spec, false)
	must(t, err)
	pkg, err := s.Catalog.Open(t.Context(), builds[0])
	must(t, err)
	for i := range largeMembers {
		desired.Instances = append(desired.Instances, reconcile.DesiredInstance{
			Name: fmt.Sprint("app-", i), Namespace: places[i%len(places)].Namespace, Package: pkg, Reason: state.ReasonUser,
		})
	}
	in := s.installer()
	synced, err := in.Sync(t.Context(), installertest.Place, desired, nil)
	must(t, err)
	_, err = in.Execute(t.Context(), synced.Plan)
	must(t, err)
	for _, place := range places {
		undo := s.plan(func(in *installer.Installer) (*plan.Plan, error) { return in.Undo(t.Context(), place, synced.ID) })
		if len(undo.Changes) != largeMembers {
			t.Errorf("from %s it undoes %d of %d changes", place.Namespace, len(undo.Changes), largeMembers)
		}
	}
}
