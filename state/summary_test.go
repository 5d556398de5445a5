package state_test

import (
	"context"
	"errors"
	"testing"

	"kpkg.dev/kpkg/state"
	"kpkg.dev/kpkg/state/locks"
	"kpkg.dev/kpkg/state/statetest"
)

var operator = state.Key{Namespace: state.SystemNamespace, Name: "operator"}

// mustPublish takes an empty status for no summary.
func mustPublish(t *testing.T, store *state.Store, want state.Status) {
	t.Helper()
	summary, err := store.ClusterSummary(t.Context(), operator.Name)
	must(t, err)
	var got state.Status
	if summary != nil {
		got = summary.Status
	}
	if got != want {
		t.Fatalf("the public summary says %q, want %q", got, want)
	}
}

func TestStaleWriterPublishesNothing(t *testing.T) {
	store := state.NewStore(statetest.New().Client(retryEveryWrite))
	r := state.NewRecord(operator)
	begin(r, state.OpInstall)
	must(t, store.Save(t.Context(), r))
	stale := load(t, store, operator)
	r.Abandon()
	must(t, store.Save(t.Context(), r))

	stale.Commit()
	if err := store.Save(t.Context(), stale); !errors.Is(err, state.ErrChanged) {
		t.Fatalf("a stale save gives %v", err)
	}
	mustPublish(t, store, state.StatusRemoved)
}

func TestLateSummaryDoesNotReplaceANewerOne(t *testing.T) {
	for name, published := range map[string]bool{"first summary": false, "later summary": true} {
		t.Run(name, func(t *testing.T) {
			memory := statetest.New()
			store, r := state.NewStore(memory), state.NewRecord(operator)
			if published {
				begin(r, state.OpInstall)
				must(t, store.Save(t.Context(), r))
			}
			slow := state.NewStore(memory.Client(func(ctx context.Context, w statetest.Write, do func() error) error {
				if w.Resource == state.ConfigMaps {
					removal := load(t, store, operator)
					begin(removal, state.OpRemove)
					must(t, store.Save(ctx, removal))
				}
				return do()
			}))
			install(t, r, "")
			must(t, slow.Save(t.Context(), r))
			mustPublish(t, store, state.StatusPending)
		})
	}
}

func TestSummaryLeftBehindIsSafeAndIsMended(t *testing.T) {
	memory := statetest.New()
	store := state.NewStore(memory)
	dying := state.NewStore(memory.Client(func(_ context.Context, w statetest.Write, do func() error) error {
		if w.Resource == state.ConfigMaps {
			return errKilled
		}
		return do()
	}))
	for _, step := range []struct {
		change       func(*state.Record)
		left, mended state.Status
	}{
		{func(r *state.Record) { begin(r, state.OpInstall) }, "", state.StatusPending},
		{(*state.Record).Commit, state.StatusPending, state.StatusInstalled},
		// This save fails, so the removal deletes nothing, and the instance is still installed.
		{func(r *state.Record) { begin(r, state.OpRemove) }, state.StatusInstalled, state.StatusPending},
		{(*state.Record).Commit, state.StatusPending, state.StatusRemoved},
	} {
		lock, err := locks.New(dying, t.TempDir(), nil).Acquire(t.Context(), []state.Key{operator}, "a test")
		must(t, err)
		r, earlier := load(t, dying, operator), load(t, dying, operator)
		step.change(r)
		if err := dying.Save(t.Context(), r); !errors.Is(err, errKilled) {
			t.Fatalf("a save that didn't publish gives %v", err)
		}
		if err := dying.Save(t.Context(), earlier); !errors.Is(err, state.ErrChanged) {
			t.Fatalf("saving the earlier copy gives %v", err)
		}
		lock.Release(t.Context())
		mustPublish(t, store, step.left)
		leases, err := memory.List(t.Context(), state.Leases, "", "")
		must(t, err)
		if len(leases) != 1 {
			t.Fatal("no lease tells the next run to save the record again")
		}
		must(t, memory.Delete(t.Context(), state.Leases, operator.Namespace, "kpkg.operator", ""))

		must(t, store.Save(t.Context(), load(t, store, operator)))
		mustPublish(t, store, step.mended)
	}
}
