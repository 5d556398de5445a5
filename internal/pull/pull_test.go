package pull

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/expect"
	"kpkg.dev/kpkg/internal/probes"
	"kpkg.dev/kpkg/internal/source"
	"kpkg.dev/kpkg/pkgformat"
)

// configMaps is a cluster that holds nothing else.
type configMaps struct{ sync.Map }

func (c *configMaps) Get(_ context.Context, _ object.Resource, namespace, name string) (*object.Object, error) {
	found, _ := c.Load(namespace + "/" + name)
	configMap, _ := found.(*object.Object)
	return configMap, nil
}

func (c *configMaps) List(context.Context, cluster.Query) (all []*object.Object, _ error) {
	for _, configMap := range c.Range {
		all = append(all, configMap.(*object.Object))
	}
	return all, nil
}

func (c *configMaps) Apply(_ context.Context, _ object.Resource, obj *object.Object, _ cluster.WriteOptions) (*object.Object, error) {
	c.Store(obj.GetNamespace()+"/"+obj.GetName(), obj)
	return obj, nil
}

func statusOf(address, namespace string, overlays ...string) Status {
	return NewStatus(expect.Must(source.Parse(address)), overlays, namespace)
}

// rig is a loop on a false clock, whose source is at head. An empty head is unreachable, and one that starts with "bad" fails.
type rig struct {
	*Loop
	t     *testing.T
	head  string
	syncs []string
	stop  func()
	// turn orders what the test does between two waits with what the loop does next.
	turn sync.Mutex
}

func startRig(t *testing.T, store Store, head string) *rig {
	r, began := &rig{t: t, head: head}, time.Now()
	r.Loop = &Loop{Interval: time.Minute, Store: store, Log: func(string) {}}
	r.Fetch = func(context.Context) (*source.Checkout, error) {
		r.turn.Lock()
		defer r.turn.Unlock()
		if r.head == "" {
			return nil, errors.New("no route")
		}
		var checkout source.Checkout
		checkout.Revision = r.head
		return &checkout, nil
	}
	r.Sync = func(ctx context.Context, checkout *source.Checkout, begin func()) Attempt {
		r.syncs = append(r.syncs, fmt.Sprintf("%s@%.0f", checkout.Revision, time.Since(began).Minutes()))
		begin()
		switch {
		case checkout.Revision == "slow":
			<-ctx.Done()
			return Attempt{Failure: "interrupted"}
		case strings.HasPrefix(checkout.Revision, "bad"):
			return Attempt{Failure: "b: no", Instances: []Instance{{Name: "a"}, {Name: "b", Failure: "no"}}}
		}
		return Attempt{Instances: []Instance{{Name: "a"}, {Name: "b"}}}
	}
	ctx, cancel := context.WithCancel(t.Context())
	r.stop = func() { cancel(); synctest.Wait() }
	go func() { _ = r.Run(ctx, statusOf("git+https://h/t/r", "agent")) }()
	r.after(0)
	return r
}

// after lets some minutes pass, and returns what is then stored.
func (r *rig) after(minutes int) Status {
	r.turn.Lock()
	pause := time.Duration(minutes) * time.Minute
	r.turn.Unlock()
	time.Sleep(pause)
	synctest.Wait()
	return expect.Must(r.Store.List(r.t.Context(), ""))[0]
}

func TestAFailedCommitBacksOffAndANewOneDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRig(t, Store{&configMaps{}}, "good")
		defer r.stop()
		r.head = "bad"
		s := r.after(200)
		if got := strings.Join(r.syncs, " "); got != "good@0 bad@1 bad@3 bad@7 bad@15 bad@31 bad@63 bad@123 bad@183" {
			t.Errorf("the syncs were %s", got)
		}
		want := []Instance{{Name: "a", Revision: "bad"}, {Name: "b", Revision: "good", Failure: "no"}}
		if s.Applied.Revision != "good" || s.Failed[0].Attempts != 8 || time.Until(s.Failed[0].Retry) != 43*time.Minute || !slices.Equal(s.Instances, want) {
			t.Errorf("the status is %+v", s)
		}
		for _, line := range []string{"kpkg_sync_failing 1", "kpkg_sync_instances_failed 1", `kpkg_sync_runs_total{result="failed"} 8`, "kpkg_sync_source_up 1"} {
			if text := probes.Exposition(r.Metrics); !strings.Contains(text, "\n"+line+"\n") {
				t.Errorf("%s is missing from:\n%s", line, text)
			}
		}
		r.head = "bad2"
		if s := r.after(1); len(s.Failed) != 2 || s.Failed[0].Revision != "bad2" || time.Until(s.Failed[0].Retry) != 2*time.Minute || !s.Failed[1].Retry.IsZero() {
			t.Errorf("the failures are %+v", s.Failed)
		}
		r.head = "mended"
		if s := r.after(1); s.Applied.Revision != "mended" || s.Failed != nil || s.Applying != nil {
			t.Errorf("the status is %+v", s)
		}
	})
}

func TestAnUnreachableSourceIsNotSynced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRig(t, Store{&configMaps{}}, "")
		defer r.stop()
		if !strings.Contains(r.NotReady(), "no route") {
			t.Errorf("it is ready, or says only %q", r.NotReady())
		}
		r.head = "good"
		r.after(1)
		r.head = ""
		s := r.after(30)
		if len(r.syncs) != 1 || s.Unreachable != "no route" || s.Applied.Revision != "good" || r.NotReady() != "" || s.Overdue(time.Now()) {
			t.Errorf("after the syncs %v, the status is %+v", r.syncs, s)
		}
	})
}

func TestAnInterruptedSyncIsNoFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := Store{&configMaps{}}
		r := startRig(t, store, "slow")
		if s := r.after(60); s.Overdue(time.Now()) || r.NotReady() != "" {
			t.Errorf("during a long sync, the status is %+v", s)
		}
		r.stop()
		if s := r.after(60); s.Applying.Revision != "slow" || s.Failed != nil || !s.Overdue(time.Now()) {
			t.Errorf("the status is %+v", s)
		}
		r = startRig(t, store, "good")
		defer r.stop()
		if s := r.after(0); s.Applying != nil || s.Applied.Revision != "good" {
			t.Errorf("the status is %+v", s)
		}
	})
}

func TestOnlyAWholeSyncAppliesACommit(t *testing.T) {
	s, now := statusOf("git+https://h/t/r", "a"), time.Now()
	s.Note(Attempt{Revision: "1", Instances: []Instance{{Name: "a"}, {Name: "b"}, {Name: "c"}}}, now)
	s.Note(Attempt{Revision: "2", Partial: true, Instances: []Instance{{Name: "a"}}}, now)
	s.Note(Attempt{Revision: "3", Failure: "not valid YAML"}, now)
	if want := []Instance{{Name: "a", Revision: "2"}, {Name: "b", Revision: "1"}, {Name: "c", Revision: "1"}}; s.Applied.Revision != "1" || !slices.Equal(s.Instances, want) {
		t.Errorf("the status is %+v", s)
	}
	s.Note(Attempt{Revision: "4", Instances: []Instance{{Name: "a"}, {Name: "b", Differs: true}}}, now)
	want := []Instance{{Name: "a", Revision: "4"}, {Name: "b", Revision: "1", Differs: true}}
	if s.Applied.Revision != "1" || s.Planned.Revision != "4" || s.Failed != nil || !slices.Equal(s.Instances, want) {
		t.Errorf("the status is %+v", s)
	}
}

func TestTheLargestStatusFitsInAConfigMap(t *testing.T) {
	s, long := statusOf("git+https://h/t/r", "a"), strings.Repeat("x", 10000)
	attempt := Attempt{Failure: long}
	for i := range 2000 {
		attempt.Instances = append(attempt.Instances, Instance{Name: fmt.Sprintf("%053d", i), Namespace: long[:63], Failure: long})
	}
	for i := range 10 {
		attempt.Revision = fmt.Sprintf("sha256:%064d", i)
		s.Note(attempt, time.Now())
	}
	if size := len(expect.Must(json.Marshal(s))); size > 800<<10 || len(s.Failed) != maxFailures {
		t.Errorf("it has %d bytes, and %d failures", size, len(s.Failed))
	}
}

func TestListHidesASyncByHandThatIsOutOfDate(t *testing.T) {
	store, now := Store{&configMaps{}}, time.Now()
	for i, s := range []Status{
		statusOf("git+ssh://git@h/t/r.git#v1:prod", "by-hand"), statusOf("git+https://h/t/r#:prod", "overlay", "eu.yaml"), statusOf("git+https://h/t/r#main:prod/packages.yaml", "agent"),
	} {
		s.Note(Attempt{Revision: "1", Instances: []Instance{{Name: "a"}}}, now.Add(time.Duration(i)*time.Second))
		if err := store.Save(t.Context(), s); err != nil {
			t.Fatal(err)
		}
	}
	if got := expect.Must(store.List(t.Context(), "")); len(got) != 2 || got[0].Namespace != "overlay" || got[1].Namespace != "agent" {
		t.Errorf("listed are %+v", got)
	}
}

func TestReadsFormat1(t *testing.T) {
	configMap := expect.Must(object.Decode(expect.Must(os.ReadFile("../../testdata/formats/v1/source-status.json"))))
	store := Store{&configMaps{}}
	expect.Must(store.Client.Apply(t.Context(), object.ConfigMaps, configMap, cluster.WriteOptions{}))
	s := expect.Must(store.Load(t.Context(), statusOf("git+https://git.example.com/team/fleet#main:prod", "kpkg-agent")))
	if s.Applied == nil || s.Applied.Subject != "Add web" || s.Failed[0].Attempts != 2 || s.Instances[0].Failure != "no" || s.Agent.IntervalSeconds != 60 {
		t.Errorf("the status is %+v", s)
	}
}

func TestOnlyADamagedStatusIsReplaced(t *testing.T) {
	for stored, isNewer := range map[string]bool{
		`{"format":2}`: true, `{"applied":["of another type"],"format":2}`: true, `{"format":1,"applied":7}`: false, `{}`: false, `{"for`: false,
	} {
		client, fresh := &configMaps{}, statusOf("git+https://example.com/fleet", "ops")
		store := Store{Client: client}
		if err := store.Save(t.Context(), fresh); err != nil {
			t.Fatal(err)
		}
		get := func() *object.Object {
			return expect.Must(client.Get(t.Context(), object.ConfigMaps, "ops", namePrefix+fresh.ID))
		}
		get().Object["data"] = map[string]any{statusKey: stored}

		_, listErr := store.List(t.Context(), "ops")
		noteErr := store.Note(t.Context(), fresh, Attempt{Revision: "abc"})
		if errors.Is(listErr, pkgformat.ErrNewerFormat) != isNewer || errors.Is(noteErr, pkgformat.ErrNewerFormat) != isNewer {
			t.Errorf("%s is listed with the error %v, and noted with %v", stored, listErr, noteErr)
		}
		if now := object.Field[map[string]string](get(), "data")[statusKey]; (now == stored) != isNewer {
			t.Errorf("%s has become %s", stored, now)
		}
	}
}
