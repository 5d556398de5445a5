package hooks

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/hooks/protocol"
)

// exchange is what a host has seen of one run.
type exchange struct {
	notes, log []string
	// started says that the program itself ran.
	started bool
}

// talk answers each note with the next of the replies, and ends the run at "refuse".
func talk(t *testing.T, r *Runner, p Program, start protocol.Start, replies ...string) (e exchange) {
	t.Helper()
	refusal := errors.New("refused")
	host := &loggingHost{Host: hostFunc(func(req protocol.Request) (protocol.Reply, error) {
		e.notes = append(e.notes, req.Note.Text)
		if reply := replies[len(e.notes)-1]; reply != "refuse" {
			return protocol.Reply{Secret: reply}, nil
		}
		return protocol.Reply{}, refusal
	})}
	r.residents.idle = nil
	_, err := r.Run(t.Context(), p, start, host)
	if !errors.Is(err, refusal) {
		must(t, err)
	}
	e.log, e.started = host.log, len(r.residents.idle) > 0
	return e
}

func TestTranscriptStandsInForTheProgram(t *testing.T) {
	r := newRunner(t, "")
	plan := talk(t, r, wasm, mode("relay"), "a", "b", "c")
	run := talk(t, r, wasm, mode("relay"), "a", "b", "c")
	if !plan.started || run.started {
		t.Errorf("the program started: for the plan %t, for the run %t", plan.started, run.started)
	}
	if !slices.Equal(run.notes, plan.notes) || !slices.Equal(run.log, plan.log) {
		t.Errorf("the run saw %+v, and the plan %+v", run, plan)
	}
	if again := talk(t, r, wasm, mode("relay"), "a", "b", "c"); !again.started {
		t.Error("a transcript served twice")
	}
}

func TestTranscriptGivesWayWhereAReplyDiffers(t *testing.T) {
	for name, planned := range map[string][]string{
		"first": {"x", "b", "c"}, "second": {"a", "x", "c"}, "last": {"a", "b", "x"}, "cut short": {"a", "refuse"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRunner(t, "")
			order := strings.TrimSpace(talk(t, r, wasm, mode("relay"), planned...).notes[0])
			run := talk(t, r, wasm, mode("relay"), "a", "b", "c")
			want := []string{order + " ", order + ` {"secret":"a"}`, order + ` {"secret":"b"}`}
			if !run.started || !slices.Equal(run.notes, want) || !slices.Equal(run.log, []string{"round 0", "round 1", "round 2"}) {
				t.Errorf("the run saw %+v, want the notes %q", run, want)
			}
			// Its own transcript is whole, though it began as another's.
			if next := talk(t, r, wasm, mode("relay"), "a", "b", "c"); next.started || !slices.Equal(next.notes, want) {
				t.Errorf("the next run saw %+v", next)
			}
		})
	}
}

func TestTranscriptEndsAtTimeChanceAndSleep(t *testing.T) {
	r := newRunner(t, "")
	for name, differs := range map[string]bool{"clock": true, "dice": true, "nap": false} {
		plan, run := talk(t, r, wasm, mode(name), "", ""), talk(t, r, wasm, mode(name), "", "")
		if !run.started || len(run.notes) != 2 || differs == (run.notes[1] == plan.notes[1]) {
			t.Errorf("%s: the plan saw %+v, and the run %+v", name, plan, run)
		}
	}
}

func TestTranscriptIsNotOfANativeProgramOrAnotherStart(t *testing.T) {
	r, other := newRunner(t, ""), mode("relay")
	other.Namespace = "other"
	talk(t, r, wasm, mode("relay"), "", "", "")
	talk(t, r, native, mode("relay"), "", "", "")
	if !talk(t, r, wasm, other, "", "", "").started || !talk(t, r, native, mode("relay"), "", "", "").started {
		t.Error("a program didn't start")
	}
	without := wasm
	without.NoTranscript = true
	if !talk(t, r, without, mode("relay"), "", "", "").started {
		t.Error("a transcript was used though the caller wants none")
	}
}

func TestSavedTranscripts(t *testing.T) {
	dir, p, reinstall := t.TempDir(), wasm, mode("relay")
	p.TranscriptKey = "uid"
	reinstall.Entry, reinstall.Config = protocol.EntryUpgrade, json.RawMessage("{}")
	reinstall.From = &protocol.Previous{Config: reinstall.Config}
	starts := func(p Program, start protocol.Start, reply string) bool {
		return talk(t, newRunner(t, dir), p, start, reply, "", "").started
	}
	files := func() []string {
		paths, err := filepath.Glob(filepath.Join(newTranscripts(dir).dir, "*"))
		must(t, err)
		return paths
	}
	starts(p, mode("relay"), "hunter2")
	starts(wasm, reinstall, "hunter2")
	if len(files()) != 0 {
		t.Fatal("an install, or a run with no key, was saved")
	}
	if !starts(p, reinstall, "hunter2") || starts(p, reinstall, "hunter2") {
		t.Fatal("the first run must start the program, and the second not")
	}
	path := files()[0]
	sealed, err := os.ReadFile(path)
	must(t, err)
	if bytes.Contains(sealed, []byte("hunter2")) || bytes.Contains(sealed, []byte("round")) {
		t.Error("the file is readable")
	}
	sealed[len(sealed)/2]++
	must(t, os.WriteFile(path, sealed, 0o600))
	if !starts(p, reinstall, "hunter2") {
		t.Error("a damaged file was used")
	}
	if !starts(p, reinstall, "changed") || starts(p, reinstall, "changed") {
		t.Error("another reply must start the program once")
	}
	p.TranscriptKey = "another uid"
	if !starts(p, reinstall, "changed") {
		t.Error("the file served another key")
	}
}

func TestHeldTranscriptsAreBounded(t *testing.T) {
	ts := newTranscripts("")
	large := &transcript{Turns: []turn{{Output: []chunk{{Data: make([]byte, maxTranscriptBytes/2)}}}}}
	for i := range byte(100) {
		ts.hold(transcriptID{i}, large)
	}
	if size := len(ts.held) * large.size(); size > maxHeldBytes || size != ts.heldBytes || ts.take(transcriptID{99}) == nil {
		t.Errorf("it holds %d bytes and counts %d, or has dropped the newest", size, ts.heldBytes)
	}
}
