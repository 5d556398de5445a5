package hooks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"kpkg.dev/kpkg/hooks/protocol"
)

func buildModes(env ...string) func() ([]byte, error) {
	return sync.OnceValues(func() ([]byte, error) {
		dir, err := os.MkdirTemp("", "kpkg-modes-")
		if err != nil {
			return nil, err
		}
		defer func() { _ = os.RemoveAll(dir) }()
		path := filepath.Join(dir, "modes")
		cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "./testdata/modes")
		cmd.Env = append(os.Environ(), env...)
		if out, err := cmd.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("%w: %s", err, out)
		}
		return os.ReadFile(path)
	})
}

var (
	wasmModes, nativeModes = buildModes("GOOS=wasip1", "GOARCH=wasm"), buildModes()

	wasm   = Program{Name: "demo", Digest: "wasm", Load: func(context.Context) ([]byte, error) { return wasmModes() }}
	native = Program{Name: "demo", Digest: "native", Native: true, Load: func(context.Context) ([]byte, error) { return nativeModes() }}
)

type hostFunc func(protocol.Request) (protocol.Reply, error)

func (f hostFunc) Answer(_ context.Context, req protocol.Request) (protocol.Reply, error) {
	return f(req)
}

func (hostFunc) Log(string)                {}
func (hostFunc) Redact(text string) string { return text }

// loggingHost adds to a host a log, and one secret to redact.
type loggingHost struct {
	Host
	secret string
	log    []string
}

func (h *loggingHost) Log(line string) { h.log = append(h.log, line) }

func (h *loggingHost) Redact(text string) string {
	if h.secret == "" {
		return text
	}
	return strings.ReplaceAll(text, h.secret, "***")
}

// notes is a host that keeps the notes that it is sent.
type notes []string

func (n *notes) Answer(_ context.Context, req protocol.Request) (protocol.Reply, error) {
	*n = append(*n, req.Note.Text)
	return protocol.Reply{Secret: "<ok>"}, nil
}

func (*notes) Log(string)                {}
func (*notes) Redact(text string) string { return text }

func mode(name string) protocol.Start {
	return protocol.Start{Entry: protocol.EntryInstall, Name: name}
}

func newRunner(t testing.TB, cacheDir string) *Runner {
	r := NewRunner(Options{CacheDir: cacheDir})
	r.limits.interpreted = r.limits.time
	t.Cleanup(r.Close)
	return r
}

func mustRun(t testing.TB, r *Runner, p Program, start protocol.Start) notes {
	t.Helper()
	var host notes
	if done, err := r.Run(t.Context(), p, start, &host); err != nil || done.Error != "" {
		t.Fatalf("Run = %+v, %v", done, err)
	}
	return host
}

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", words)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("error lacks %q:\n%v", word, err)
		}
	}
	if text := err.Error(); len(text) > 2000 || strings.Contains(text, "\x1b") {
		t.Errorf("error is long or has an escape: %q", text)
	}
}

func TestRuntimes(t *testing.T) {
	for _, name := range []string{"interpreted", "compiled", "native"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, p := newRunner(t, t.TempDir()), wasm
			switch name {
			case "compiled":
				r.Warm(t.Context(), p)
			case "native":
				p = native
			}
			t.Run("conversation", func(t *testing.T) { testConversation(t, r, p) })
			t.Run("senses", func(t *testing.T) { testSenses(t, r, p) })
			t.Run("stopping", func(t *testing.T) { testStopping(t, r, p) })
			t.Run("faults", func(t *testing.T) { testFaults(t, r, p) })
			t.Run("time", func(t *testing.T) { testTime(t, r, p) })
			if got := r.modules[p.Digest].compiled.Load() != nil; got != (name == "compiled") {
				t.Errorf("compiled = %v", got)
			}
		})
	}
}

func testConversation(t *testing.T, r *Runner, p Program) {
	var host notes
	logged := &loggingHost{Host: &host}
	start := mode("echo")
	start.Config = json.RawMessage("{\n\"n\": 9007199254740993}")
	if _, err := r.Run(t.Context(), p, start, logged); err != nil {
		t.Fatal(err)
	}
	if want := (notes{`{"protocol":1,"entry":"install","name":"echo","config":{"n":9007199254740993}}`, `{"secret":"<ok>"}`}); !slices.Equal(host, want) {
		t.Errorf("notes = %q, want %q", host, want)
	}
	if want := []string{"first", "\uFFFD[2Jsecond", "unfinished"}; !slices.Equal(logged.log, want) {
		t.Errorf("log = %q, want %q", logged.log, want)
	}
	if done, err := r.Run(t.Context(), p, mode("fail"), &host); err != nil || done.Error != "no luck" {
		t.Errorf("a failing program gave %+v, %v", done, err)
	}
	if got := mustRun(t, r, p, mode("unknown")); len(got) != 1 || !strings.Contains(got[0], `"code":"unsupported"`) {
		t.Errorf("an unknown effect was answered %q", got)
	}
	if d, err := r.Describe(t.Context(), p); err != nil || !slices.Equal(d.Images, []string{"busybox:1.35"}) {
		t.Errorf("Describe = %+v, %v", d, err)
	}
	mustRun(t, r, p, mode("linger"))
}

func testSenses(t *testing.T, r *Runner, p Program) {
	first, second := mustRun(t, r, p, mode("senses")), mustRun(t, r, p, mode("senses"))
	if first[0] == second[0] {
		t.Errorf("two runs drew the same random text %q", first[0])
	}
	if now, err := time.Parse(time.RFC3339, first[1]); err != nil || time.Since(now).Abs() > time.Hour {
		t.Errorf("the program's clock says %q", first[1])
	}
	env := first[2]
	sandboxHasEnv := !p.Native && env != ""
	if strings.Contains(env, "PATH=") || sandboxHasEnv {
		t.Errorf("the program's environment is %q", env)
	}
	if !p.Native && first[3] != "false" {
		t.Error("the program can read files")
	}
}

func testStopping(t *testing.T, r *Runner, p Program) {
	refusal, calls := errors.New("not allowed"), 0
	_, err := r.Run(t.Context(), p, mode("chatty"), hostFunc(func(protocol.Request) (protocol.Reply, error) {
		calls++
		return protocol.Reply{}, refusal
	}))
	if err != refusal || calls != 1 { //nolint:errorlint // it must come back unwrapped
		t.Errorf("after %d calls Run = %v, want the host's error after one", calls, err)
	}
	for _, name := range []string{"sleep", "loop", "stuck"} {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		if _, err := r.Run(ctx, p, mode(name), new(notes)); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s: Run = %v, want the context's error", name, err)
		}
		cancel()
	}
}

func testFaults(t *testing.T, r *Runner, p Program) {
	r.limits.effects, r.limits.logBytes, r.limits.messageBytes = 20, 1<<20, 1<<20
	for name, words := range map[string][]string{
		"panic":        {"panicked", "panic: out of cheese", "main.main"},
		"junk":         {"not a request", `"hello \x1b[31mworld"`},
		"unterminated": {"not a request", `"hello"`},
		"mistyped":     {"note.text has the wrong type"},
		"double":       {"2 effects in one request"},
		"quit":         {"before it was done", "exit status 7", "giving up"},
		"silent":       {"before it was done", "exit status 0"},
		"hog":          {"ran out of memory", "1024 MiB", "main.main"},
		"chatty":       {"more than 20 effects"},
		"shout":        {"more than 1 MiB to its log"},
		"flood":        {"a message of more than 1 MiB"},
	} {
		if name == "hog" && p.Native && runtime.GOOS != "linux" {
			continue // only Linux limits a native program's memory
		}
		t.Run(name, func(t *testing.T) {
			_, err := r.Run(t.Context(), p, mode(name), new(notes))
			wantError(t, err, append(words, "the program of demo")...)
		})
	}
}

func testTime(t *testing.T, r *Runner, p Program) {
	r.limits.time, r.limits.interpreted = 300*time.Millisecond, 300*time.Millisecond
	for _, name := range []string{"loop", "sleep", "stuck"} {
		_, err := r.Run(t.Context(), p, mode(name), new(notes))
		wantError(t, err, "ran for more than 300ms")
	}
}

func TestWaitingForTheHostIsNotCounted(t *testing.T) {
	t.Parallel()
	r := newRunner(t, "")
	r.limits.time, r.limits.interpreted = 3*time.Second, 3*time.Second
	_, err := r.Run(t.Context(), native, mode("echo"), hostFunc(func(protocol.Request) (protocol.Reply, error) {
		time.Sleep(1600 * time.Millisecond)
		return protocol.Reply{}, nil
	}))
	if err != nil {
		t.Fatal(err)
	}
}

func TestSlowProgramMovesToCompiledCodeUnnoticed(t *testing.T) {
	t.Parallel()
	r := newRunner(t, "")
	r.limits.time, r.limits.interpreted = 5*time.Minute, 200*time.Millisecond
	var got []string
	roundsCompiled := 0
	host := &loggingHost{Host: hostFunc(func(req protocol.Request) (protocol.Reply, error) {
		got = append(got, req.Note.Text)
		if r.modules[wasm.Digest].compiled.Load() != nil {
			roundsCompiled++
		}
		if roundsCompiled > 20 {
			return protocol.Reply{Secret: "enough"}, nil
		}
		return protocol.Reply{Secret: fmt.Sprint("reply ", len(got))}, nil
	})}
	_, err := r.Run(t.Context(), wasm, mode("busy"), host)
	if err != nil {
		t.Fatal(err)
	}
	sensed := got[len(got)-1]
	for round, note := range got[1 : len(got)-1] {
		if want := fmt.Sprint(round, " ", sensed); note != want {
			t.Fatalf("note = %q, want %q", note, want)
		}
	}
	if !slices.Equal(host.log, []string{"working"}) {
		t.Errorf("log = %q", host.log)
	}
}

func TestBusyProgramIsCompiled(t *testing.T) {
	r, p := newRunner(t, ""), programOf(splittable("\x10\x01", ""))
	p.NoTranscript = true
	m, err := r.module(t.Context(), p)
	must(t, err)
	for run := 1; run <= busyRuns+1; run++ {
		_, err := r.Run(t.Context(), p, mode(""), new(notes))
		wantError(t, err, "before it was done")
		if compiled := m.compiled.Load() != nil; compiled != (run > busyRuns) {
			t.Fatalf("after %d runs, compiled = %t", run, compiled)
		}
	}
}

func TestDescribeRefusals(t *testing.T) {
	t.Parallel()
	r := newRunner(t, "")
	for name, want := range map[string]string{"newer": "upgrade kpkg", "chatty": "effect while describing", "fail": "no luck", "linger": "did not describe"} {
		p := wasm
		p.Name = name
		_, err := r.Describe(t.Context(), p)
		wantError(t, err, want)
	}
}

func TestNotAProgram(t *testing.T) {
	const header = "\x00asm\x01\x00\x00\x00"
	r := newRunner(t, t.TempDir())
	for binary, want := range map[string]string{
		"":                  "not WebAssembly",
		"#!/bin/sh":         "not WebAssembly",
		header:              "exports no _start",
		header + "\x01\x7f": "section",
		header + "\x01\x04\x01\x60\x00\x00" + "\x02\x09\x01\x03env\x01f\x00\x00": `imports "f" from "env"`,
	} {
		p := Program{Name: "demo", Load: func(context.Context) ([]byte, error) { return []byte(binary), nil }}
		r.Warm(t.Context(), p)
		_, err := r.Describe(t.Context(), p)
		wantError(t, err, "not a WASI module", want, "kpkg build")
	}
	_, err := r.Describe(t.Context(), Program{Name: "demo", Native: true, Load: wasm.Load})
	wantError(t, err, "could not be started", runtime.GOARCH)
}

func TestConcurrentRunsLoadOnce(t *testing.T) {
	t.Parallel()
	for _, p := range []Program{wasm, native} {
		r, load := newRunner(t, ""), p.Load
		var loads atomic.Int32
		p.Load = func(ctx context.Context) ([]byte, error) { loads.Add(1); return load(ctx) }
		var runs sync.WaitGroup
		for range 6 {
			runs.Go(func() {
				if _, err := r.Run(t.Context(), p, mode("echo"), new(notes)); err != nil {
					t.Error(err)
				}
			})
		}
		runs.Wait()
		if loads.Load() != 1 {
			t.Errorf("%s was loaded %d times", p.Digest, loads.Load())
		}
	}
}

func TestCloseStopsRuns(t *testing.T) {
	r := newRunner(t, "")
	closeRunner := hostFunc(func(protocol.Request) (protocol.Reply, error) { r.Close(); return protocol.Reply{}, nil })
	for range 2 {
		if _, err := r.Run(t.Context(), native, mode("sleep"), closeRunner); !errors.Is(err, errClosed) {
			t.Errorf("Run = %v, want %v", err, errClosed)
		}
	}
}

// BenchmarkFirstRun measures a process's first run of a program.
func BenchmarkFirstRun(b *testing.B) {
	warm := b.TempDir()
	newRunner(b, warm).Warm(b.Context(), wasm)
	for name, dir := range map[string]string{"interpreted": "", "cached": warm} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				r := NewRunner(Options{CacheDir: dir})
				mustRun(b, r, wasm, mode("echo"))
				r.Close()
			}
		})
	}
}
