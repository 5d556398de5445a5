package state

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"kpkg.dev/kpkg/pkgformat"
)

var testKey = Key{"shop", "web"}

func begin(r *Record, op Operation) {
	r.Pending = &Pending{Transaction: fmt.Sprint("t", r.LastRevision+1), Members: []Key{r.Key}, Operation: op}
	if !op.Removes() {
		r.Pending.Target = &Revision{Number: r.LastRevision + 1, Release: Release{Package: "web", Version: "1.0.0"}}
	}
}

func TestHistoryAndRevisionsAreBounded(t *testing.T) {
	for size, want := range map[int]int{1: MaxRevisions, 10 << 20: 3, 40 << 20: 2} {
		r := NewRecord(testKey)
		for range MaxEvents + 5 {
			begin(r, OpUpgrade)
			r.Pending.Target.Output.Size = size
			r.Commit()
		}
		if len(r.Revisions) != want || r.Current().Number != MaxEvents+5 {
			t.Errorf("of %d bytes each, %d revisions are kept, up to %d; want the last %d", size, len(r.Revisions), r.Current().Number, want)
		}
		if len(r.History) != MaxEvents || r.Committed("t5") || !r.Committed("t6") {
			t.Errorf("the history has %d events from %s", len(r.History), r.History[0].Transaction)
		}
	}
}

func TestOnlyACommitCountsAsOne(t *testing.T) {
	for name, end := range map[string]func(*Record){"pending": func(*Record) {}, "abandoned": (*Record).Abandon, "superseded": (*Record).Supersede} {
		r := NewRecord(testKey)
		begin(r, OpInstall)
		if end(r); r.Committed("t1") || r.Installed {
			t.Errorf("a change that is %s counts as committed", name)
		}
	}
}

func TestStepsOutlastARemovalButNotAPurge(t *testing.T) {
	r := NewRecord(testKey)
	begin(r, OpInstall)
	r.Steps = []Step{{Name: "seed", Revision: 1}, {Name: "probe", Scope: ScopeRun, Revision: 1}}
	r.Commit()
	begin(r, OpRemove)
	if r.Commit(); len(r.Steps) != 1 || r.Step("", "seed") == nil || r.Current() != nil || r.Latest() == nil {
		t.Errorf("a removal left %+v", r)
	}
	begin(r, OpPurge)
	if r.Commit(); len(r.Steps) != 0 || r.Latest() != nil || len(r.History) != 3 {
		t.Errorf("a purge left %+v", r)
	}
}

func noise(t *testing.T, seed byte, size int) json.RawMessage {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	encoded, err := json.Marshal(data)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestFullestHeadFitsInASecret(t *testing.T) {
	r := NewRecord(testKey)
	for i := range byte(MaxRevisions + 1) {
		if r.Pending != nil {
			r.Commit()
		}
		begin(r, OpUpgrade)
		input, inputErr := r.AddInput(Input{Values: noise(t, 2*i, maxInlineBlob-1024)})
		output, outputErr := r.AddOutput(Output{Objects: []json.RawMessage{noise(t, 2*i+1, maxInlineBlob-1024)}})
		if err := errors.Join(inputErr, outputErr); err != nil || input.Parts+output.Parts > 0 {
			t.Fatalf("the blobs %+v and %+v are not inline: %v", input, output, err)
		}
		r.Pending.Target.Input, r.Pending.Target.Output = input, output
	}
	r.Steps = []Step{{Result: noise(t, 99, maxInlineRoot-16<<10)}}
	head, root, err := encodeHead(r)
	if err != nil || root.Parts > 0 {
		t.Fatalf("the root %+v is not inline: %v", root, err)
	}
	size := 0
	for _, data := range head.Data {
		size += len(data)
	}
	if size > 1<<20 {
		t.Errorf("the head holds %d bytes", size)
	}
}

func TestDecodeRefusesWhatItCannotTrust(t *testing.T) {
	r := NewRecord(testKey)
	begin(r, OpInstall)
	head, root, err := encodeHead(r)
	if err != nil {
		t.Fatal(err)
	}
	if read, err := new(Store).decode(t.Context(), testKey, head); err != nil || read.Pending.Transaction != "t1" {
		t.Fatalf("a sound head gives %+v, %v", read, err)
	}
	whole := head.Data[root.Digest]
	for length := range whole {
		head.Data[root.Digest] = slices.Clone(whole[:length])
		if _, err := new(Store).decode(t.Context(), testKey, head); !Unreadable(err) {
			t.Fatalf("a root cut to %d bytes gives %v", length, err)
		}
	}
	head.Annotations[formatAnnotation] = strconv.Itoa(Format + 1)
	_, err = new(Store).decode(t.Context(), testKey, head)
	if fault, ok := errors.AsType[*UnreadableError](err); !ok || fault.Status() != StatusNewer || !strings.Contains(err.Error(), "upgrade kpkg") {
		t.Errorf("a newer format gives %v, which must advise upgrading", err)
	}
}

func TestDecodeRefusesARecordThatContradictsItself(t *testing.T) {
	const revision = `{"number":1,"release":{"package":"web","version":"1.0.0"}}`
	for root, want := range map[string]string{
		`{"installed":true}`: "has no revision",
		`{"pending":{"operation":"install","members":[{}]}}`:                                              "has no target",
		`{"pending":{"operation":"remove"}}`:                                                              "has no members",
		`{"pending":{"operation":"dance","members":[{}]}}`:                                                "unknown operation",
		`{"pending":{"operation":"run","members":[{}]}}`:                                                  "isn't installed",
		`{"pending":{"operation":"rollback","members":[{}],"target":` + revision + `}}`:                   "isn't installed",
		`{"revisions":[{"release":{"package":"web","version":"one"}}]}`:                                   "not a version",
		`{"revisions":[{"release":{"package":"web","version":"1"},"relations":{"requires":{"db":"?"}}}]}`: "not a version range",
	} {
		if _, err := new(Store).decode(t.Context(), testKey, headOf(t, []byte(root))); !Unreadable(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", root, err, want)
		}
	}
}

func TestOlderRecordIsFilledIn(t *testing.T) {
	r, err := new(Store).decode(t.Context(), testKey, headOf(t, []byte(`{"installed":true,"lastRevision":2,
		"revisions":[{"number":2,"release":{"package":"web","version":"1.0.0"},"relations":{"uses":{"sql":{"namespace":"shop","name":"db"}}}}],
		"history":[{"operation":"rollback","toRevision":2,"outcome":"done"}],
		"steps":[{"name":"migrate","revision":1,"finished":true}],"kept":[{"kind":"PersistentVolumeClaim","namespace":"shop","name":"old"}],
		"pending":{"operation":"purge","members":[{}],"pruning":true}}`)))
	if err != nil {
		t.Fatal(err)
	}
	if r.Package != "web" || r.Pending.NoReturn == "" || !r.RolledBack() || r.KeptObject(ObjectID{Kind: "PersistentVolumeClaim", Namespace: "shop", Name: "old"}) == nil {
		t.Errorf("got %+v", r)
	}
	step := r.Step("", "migrate")
	if !step.Done(map[string]DataRef{"sql": {Provider: "db"}, "cache": {Provider: "cache", ID: "new"}}) || step.Done(map[string]DataRef{"sql": {Provider: "db", ID: "restored"}}) {
		t.Errorf("the step %+v must be done until its provider's data is replaced", step)
	}
}

func TestStepsBelongToTheirPackage(t *testing.T) {
	r := NewRecord(testKey)
	r.UseStepsOf("first")
	r.PutStep(Step{Name: "init", Finished: true})
	r.UseStepsOf("second")
	if r.Step("", "init") != nil {
		t.Error("the second package has the first's step")
	}
	r.PutStep(Step{Name: "other", Finished: true})
	r.UseStepsOf("first")
	if !r.Step("", "init").Done(nil) || r.Step("", "other") != nil {
		t.Errorf("the first package comes back to %+v", r.Steps)
	}
}

// headOf returns a head whose digest fits any root, as that of an edited record can.
func headOf(t testing.TB, root []byte) *corev1.Secret {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	if _, err := writer.Write(root); err != nil || writer.Close() != nil {
		t.Fatal(err)
	}
	ref := fmt.Appendf(nil, `{"digest":%q}`, digestOf(root))
	return &corev1.Secret{Data: map[string][]byte{rootKey: ref, digestOf(root): packed.Bytes()}}
}

func TestOverlongRecordIsNotDecoded(t *testing.T) {
	root := `{"revisions":[` + strings.Repeat("{},", pkgformat.MaxJSONLength) + "{}]}"
	if _, err := new(Store).decode(t.Context(), testKey, headOf(t, []byte(root))); !Unreadable(err) {
		t.Errorf("got %v", err)
	}
}

func FuzzRecord(f *testing.F) {
	r := NewRecord(testKey)
	for _, op := range []Operation{OpInstall, OpUpgrade, OpRemove} {
		begin(r, op)
		r.Steps = []Step{{Name: "seed", Revision: 1}}
		root, err := json.Marshal(r)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(root)
		r.Commit()
	}
	f.Add([]byte(`{"pending":{"operation":"install","members":[{}]}}`))
	f.Fuzz(func(t *testing.T, root []byte) {
		r, err := new(Store).decode(t.Context(), testKey, headOf(t, root))
		if err != nil {
			if !Unreadable(err) {
				t.Errorf("got %v, want a damaged record", err)
			}
			return
		}
		if key := r.Summary().Key(); key != testKey {
			t.Errorf("the record of %s speaks for %s", testKey, key)
		}
		if r.Pending != nil {
			r.Commit()
		}
		head, _, err := encodeHead(r)
		if err == nil {
			_, err = new(Store).decode(t.Context(), testKey, head)
		}
		if err != nil {
			t.Errorf("once committed, it can't be read back: %v", err)
		}
	})
}
