package state_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"kpkg.dev/kpkg/state"
	"kpkg.dev/kpkg/state/statetest"
)

var (
	web       = state.Key{Namespace: "shop", Name: "web"}
	errKilled = errors.New("killed")
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func load(t testing.TB, store *state.Store, key state.Key) *state.Record {
	t.Helper()
	r, err := store.Load(t.Context(), key)
	must(t, err)
	return r
}

func begin(r *state.Record, op state.Operation) {
	r.Pending = &state.Pending{Transaction: fmt.Sprint("t", len(r.History)+1), Members: []state.Key{r.Key}, Operation: op}
	if !op.Removes() {
		r.Pending.Target = &state.Revision{Number: r.LastRevision + 1, Release: state.Release{Package: r.Key.Name, Version: "1.0.0"}}
	}
}

// install commits a revision whose output is the note, without saving it.
func install(t testing.TB, r *state.Record, note string) {
	t.Helper()
	begin(r, state.OpInstall)
	var err error
	r.Pending.Target.Output, err = r.AddOutput(state.Output{Notes: []string{note}})
	must(t, err)
	r.Commit()
}

// incompressible returns text that takes two parts.
func incompressible() string {
	var text strings.Builder
	for text.Len() < 2<<20 {
		text.WriteString(rand.Text())
	}
	return text.String()
}

func countParts(t *testing.T, memory *statetest.Memory) int {
	t.Helper()
	parts, err := memory.ListMetadata(t.Context(), state.Secrets, "", "kpkg.dev/record=part")
	must(t, err)
	return len(parts)
}

// retryEveryWrite acts as the real client does when each first reply is lost.
func retryEveryWrite(_ context.Context, _ statetest.Write, do func() error) error {
	if err := do(); err != nil {
		return err
	}
	return do()
}

func TestSaveRecognisesItsOwnWriteAfterALostReply(t *testing.T) {
	store := state.NewStore(statetest.New().Client(retryEveryWrite))
	r := state.NewRecord(web)
	for _, note := range []string{"created", "updated", incompressible()} {
		install(t, r, note)
		must(t, store.Save(t.Context(), r))
	}
	if got := load(t, store, web).Current().Number; got != 3 {
		t.Errorf("the record is at revision %d, want 3", got)
	}
}

func TestStaleWriterIsRefused(t *testing.T) {
	store := state.NewStore(statetest.New())
	for _, write := range []string{"create", "update"} {
		stale, winner := load(t, store, web), load(t, store, web)
		install(t, winner, write)
		must(t, store.Save(t.Context(), winner))

		changed, err := store.Changed(t.Context(), stale)
		if !changed || err != nil {
			t.Errorf("%s: Changed = %v, %v", write, changed, err)
		}
		stale.Held = true
		if err := store.Save(t.Context(), stale); !errors.Is(err, state.ErrChanged) {
			t.Errorf("a stale %s gives %v", write, err)
		}
		if load(t, store, web).Held {
			t.Errorf("a stale %s has landed", write)
		}
	}
}

func TestLargeOutputGoesInPartsThatTidyDeletes(t *testing.T) {
	memory := statetest.New()
	store, r, note := state.NewStore(memory), state.NewRecord(web), incompressible()
	install(t, r, note)
	must(t, store.Save(t.Context(), r))
	must(t, store.Tidy(t.Context(), r))

	r = load(t, store, web)
	output, err := store.Output(t.Context(), r, r.Current())
	must(t, err)
	if parts := countParts(t, memory); parts != 2 || output.Notes[0] != note {
		t.Fatalf("%d parts give back %d bytes, want 2 and %d", parts, len(output.Notes[0]), len(note))
	}
	begin(r, state.OpPurge)
	r.Commit()
	must(t, store.Save(t.Context(), r))
	must(t, store.Tidy(t.Context(), r))
	if parts := countParts(t, memory); parts != 0 {
		t.Errorf("%d parts outlast a purge", parts)
	}
}

func TestSaveCutShortLeavesTheRecordAsItWas(t *testing.T) {
	memory := statetest.New()
	store, r := state.NewStore(memory), state.NewRecord(web)
	install(t, r, "small")
	must(t, store.Save(t.Context(), r))

	dying := state.NewStore(memory.Client(func(_ context.Context, w statetest.Write, do func() error) error {
		if strings.HasSuffix(w.Name, "-1") {
			return errKilled
		}
		return do()
	}))
	install(t, r, incompressible())
	if err := dying.Save(t.Context(), r); !errors.Is(err, errKilled) {
		t.Fatalf("a save without its second part gives %v", err)
	}
	if got := load(t, store, web).Current().Number; got != 1 {
		t.Errorf("the record is at revision %d, want 1", got)
	}
	must(t, store.Save(t.Context(), r))
	r = load(t, store, web)
	_, err := store.Output(t.Context(), r, r.Revision(2))
	must(t, err)
}

func TestListSeesOneNamespaceAndTheClusterScoped(t *testing.T) {
	store := state.NewStore(statetest.New())
	for _, key := range []state.Key{web, {Namespace: "blog", Name: "web"}, {Namespace: state.SystemNamespace, Name: "operator"}} {
		r := state.NewRecord(key)
		install(t, r, "")
		must(t, store.Save(t.Context(), r))
	}
	generated, err := store.LoadGenerated(t.Context(), web)
	must(t, err)
	generated.Values["password"] = "secret"
	must(t, store.SaveGenerated(t.Context(), generated))
	generated, err = store.LoadGenerated(t.Context(), web)
	if err != nil || generated.Values["password"] != "secret" {
		t.Errorf("the generated secrets come back as %v, %v", generated, err)
	}

	for namespace, want := range map[string]string{"shop": "[kpkg-system/operator shop/web]", "": "[blog/web kpkg-system/operator shop/web]"} {
		summaries, err := store.List(t.Context(), namespace)
		must(t, err)
		var keys []state.Key
		for _, summary := range summaries {
			keys = append(keys, summary.Key())
		}
		if got := fmt.Sprint(keys); got != want {
			t.Errorf("List(%q) = %s, want %s", namespace, got, want)
		}
	}
}

func BenchmarkRecord(b *testing.B) {
	store, r := state.NewStore(statetest.New()), state.NewRecord(web)
	for i := range 3 {
		begin(r, state.OpInstall)
		var err error
		r.Pending.Target.Input, err = r.AddInput(state.Input{Values: json.RawMessage(fmt.Sprintf(`{"replicas":%d}`, i))})
		must(b, err)
		r.Commit()
	}
	b.Run("Save", func(b *testing.B) {
		for b.Loop() {
			must(b, store.Save(b.Context(), r))
		}
	})
	must(b, store.Save(b.Context(), r))
	b.Run("Load", func(b *testing.B) {
		for b.Loop() {
			load(b, store, web)
		}
	})
	b.Run("Clone", func(b *testing.B) {
		for b.Loop() {
			_, err := r.Clone()
			must(b, err)
		}
	})
}
