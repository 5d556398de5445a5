package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

var testKey = Key{"shop", "web"}

func begin(r *Record, op Operation) {
	r.Pending = &Pending{Transaction: fmt.Sprint("t", r.LastRevision+1), Members: []Key{r.Key}, Operation: op}
	if !op.Removes() {
		r.Pending.Target = &Revision{Number: r.LastRevision + 1}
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
		if _, err := new(Store).decode(t.Context(), testKey, head); !errors.Is(err, ErrDamaged) {
			t.Fatalf("a root cut to %d bytes gives %v", length, err)
		}
	}
	head.Annotations[formatAnnotation] = "2"
	if _, err := new(Store).decode(t.Context(), testKey, head); err == nil || errors.Is(err, ErrDamaged) {
		t.Errorf("a newer format gives %v, which must not advise forgetting the record", err)
	}
}
