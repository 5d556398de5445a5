package state_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"kpkg.dev/kpkg/state"
	"kpkg.dev/kpkg/state/statetest"
)

// saveWithObject installs an instance whose one object has about that many bytes once it is compressed.
func saveWithObject(t *testing.T, store *state.Store, name string, size int) json.RawMessage {
	t.Helper()
	filler := make([]byte, size)
	_, _ = rand.Read(filler)
	object, _ := json.Marshal(filler)
	record := state.NewRecord(state.Key{Namespace: "shop", Name: name})
	output, err := record.AddOutput(state.Output{Objects: []json.RawMessage{object}})
	record.Installed, record.Revisions = true, []state.Revision{{Number: 1, Release: state.Release{Package: "web", Version: "1.0.0"}, Output: output}}
	if err == nil {
		err = store.Save(t.Context(), record)
	}
	if err != nil {
		t.Fatal(err)
	}
	return object
}

func TestListWithObjectsReadsPartsInOneList(t *testing.T) {
	memory := statetest.New()
	var reads atomic.Int32
	memory.InterceptRead = func(context.Context, state.Resource) error {
		reads.Add(1)
		return nil
	}
	store := state.NewStore(memory)
	objects := map[string]json.RawMessage{"inline": saveWithObject(t, store, "inline", 100), "huge": saveWithObject(t, store, "huge", 1<<20)}
	for _, count := range []int{3, 4, 80} {
		for len(objects) < count {
			name := fmt.Sprint("large-", len(objects))
			objects[name] = saveWithObject(t, store, name, 30<<10)
		}
		reads.Store(0)
		listings, err := store.ListWithObjects(t.Context(), "")
		if err != nil || len(listings) != count {
			t.Fatalf("got %d of %d instances: %v", len(listings), count, err)
		}
		for _, l := range listings {
			if len(l.Objects) != 1 || string(l.Objects[0]) != string(objects[l.Summary.Name]) {
				t.Errorf("%s has the wrong objects (%v)", l.Summary.Name, l.Fault)
			}
		}
		// The heads, the parts, and the two parts of huge.
		if got := reads.Load(); got != 4 {
			t.Errorf("%d instances took %d reads, want 4", count, got)
		}
	}
}

func TestListWithObjectsGoesOnPastALostPart(t *testing.T) {
	memory := statetest.New()
	store := state.NewStore(memory)
	saveWithObject(t, store, "broken", 30<<10)
	saveWithObject(t, store, "whole", 100)
	if err := store.Tidy(t.Context(), state.NewRecord(state.Key{Namespace: "shop", Name: "broken"})); err != nil {
		t.Fatal(err)
	}
	listings, err := store.ListWithObjects(t.Context(), "shop")
	if err != nil || len(listings) != 2 || !state.Unreadable(listings[0].Fault) || listings[0].Record != nil || len(listings[1].Objects) != 1 {
		t.Errorf("got %+v, %v", listings, err)
	}
}

// tenant may not list the records of cluster-scoped instances.
type tenant struct{ state.Client }

func (c tenant) List(ctx context.Context, resource state.Resource, namespace, selector string) ([]state.Object, error) {
	if namespace == state.SystemNamespace {
		return nil, apierrors.NewForbidden(schema.GroupResource{}, "", nil)
	}
	return c.Client.List(ctx, resource, namespace, selector)
}

func TestListWithObjectsFallsBackToPublicSummaries(t *testing.T) {
	memory := statetest.New()
	record := state.NewRecord(state.Key{Namespace: state.SystemNamespace, Name: "ingress"})
	record.Installed, record.Revisions = true, []state.Revision{{Number: 1, Release: state.Release{Package: "web", Version: "1.0.0"}}}
	if err := state.NewStore(memory).Save(t.Context(), record); err != nil {
		t.Fatal(err)
	}
	for client, seesRecord := range map[state.Client]bool{memory: true, tenant{memory}: false} {
		listings, err := state.NewStore(client).ListWithObjects(t.Context(), "shop")
		if err != nil || len(listings) != 1 || listings[0].Summary.Status != state.StatusInstalled || (listings[0].Record != nil) != seesRecord {
			t.Errorf("%T got %+v, %v", client, listings, err)
		}
	}
}
