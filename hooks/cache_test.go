package hooks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func entryNames(t *testing.T, c compileCache) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(c.dir)
	must(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func writeCode(dir string) error {
	return os.WriteFile(filepath.Join(dir, "code"), make([]byte, 1000), 0o600)
}

func TestCacheServesLaterProcessesAndHeals(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	newRunner(t, dir).Warm(t.Context(), wasm)
	files, err := filepath.Glob(filepath.Join(dir, cacheFormat, "*", "wazero-*", "*"))
	if err != nil || len(files) != 1 {
		t.Fatalf("the cache holds %q, %v", files, err)
	}

	r := newRunner(t, dir)
	r.Warm(t.Context(), Program{Digest: wasm.Digest, Load: func(context.Context) ([]byte, error) {
		t.Error("Warm loaded a program that is in the cache")
		return nil, nil
	}})
	mustRun(t, r, wasm, mode("echo"))
	if m := r.modules[wasm.Digest]; m.compiled.Load() == nil || m.interpreted.Load() != nil || m.confined.Load() != nil {
		t.Error("a cached program was interpreted, or loaded")
	}

	// To another kind of processor the code has another name, so wazero compiles the stored module again.
	entry := filepath.Dir(filepath.Dir(files[0]))
	foreign := filepath.Join(t.TempDir(), cacheFormat, filepath.Base(entry))
	must(t, os.CopyFS(foreign, os.DirFS(entry)))
	foreignCode := filepath.Join(foreign, strings.TrimPrefix(files[0], entry))
	must(t, os.Rename(foreignCode, foreignCode+"0"))
	mustRun(t, newRunner(t, filepath.Dir(filepath.Dir(foreign))), wasm, mode("echo"))

	// The start of the file holds function offsets, which wazero doesn't check.
	data, err := os.ReadFile(files[0])
	must(t, err)
	copy(data[100:], strings.Repeat("\x7f", 4000))
	must(t, os.WriteFile(files[0], data, 0o600))
	r = newRunner(t, dir)
	mustRun(t, r, wasm, mode("echo"))
	if r.modules[wasm.Digest].compiled.Load() != nil {
		t.Error("the damaged entry was used")
	}
	r.Warm(t.Context(), wasm)
	if !intact(filepath.Dir(filepath.Dir(files[0]))) {
		t.Error("the damaged entry was not replaced")
	}
}

func TestLargeInputIsCompiledEvenWithAnUnusableCache(t *testing.T) {
	t.Parallel()
	notAFolder := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(notAFolder, nil, 0o600))
	r, start := newRunner(t, notAFolder), mode("echo")
	start.Config = json.RawMessage(`"` + strings.Repeat("x", largeStartBytes) + `"`)
	if got := mustRun(t, r, wasm, start); !strings.Contains(got[0], string(start.Config)) {
		t.Error("the input did not arrive whole")
	}
	if r.modules[wasm.Digest].compiled.Load() == nil {
		t.Error("the program was interpreted")
	}
}

func TestCancelledWarmLeavesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	r, p := newRunner(t, t.TempDir()), wasm
	go func() {
		defer cancel()
		for ctx.Err() == nil {
			if drafts, _ := os.ReadDir(r.cache.dir); len(drafts) > 0 {
				return
			}
			time.Sleep(time.Millisecond)
		}
	}()
	r.Warm(ctx, p)
	if names := entryNames(t, r.cache); len(names) != 0 {
		t.Errorf("the cache holds %q", names)
	}
}

func TestCacheIsBoundedAndPrivate(t *testing.T) {
	c := newCompileCache(t.TempDir())
	c.maxBytes = 2.5 * blockBytes
	must(t, os.MkdirAll(filepath.Join(c.dir, draftPrefix+"abandoned"), 0o777))
	must(t, c.add("a", writeCode))
	must(t, c.add("b", writeCode))
	for i, name := range []string{draftPrefix + "abandoned", "a", "b"} {
		must(t, os.Chtimes(filepath.Join(c.dir, name), time.Time{}, time.Now().Add(time.Duration(i-5)*time.Hour)))
	}
	_, err := c.open("a")
	must(t, err)
	must(t, c.add("c", writeCode))
	if err := c.add("d", func(dir string) error { return errors.Join(writeCode(dir), os.ErrInvalid) }); err == nil {
		t.Error("a failed compilation was not reported")
	}
	if got := entryNames(t, c); !slices.Equal(got, []string{"a", "c"}) {
		t.Errorf("the cache holds %q, want the two used last", got)
	}
	info, err := os.Stat(c.dir)
	must(t, err)
	if runtime.GOOS != "windows" && info.Mode().Perm() != 0o700 {
		t.Errorf("the cache's mode is %v", info.Mode())
	}
}

func TestRacingWritersLeaveOneEntry(t *testing.T) {
	c := newCompileCache(t.TempDir())
	var writers, compiling sync.WaitGroup
	compiling.Add(8)
	for range 8 {
		writers.Go(func() {
			if err := c.add("a", func(dir string) error { compiling.Done(); compiling.Wait(); return writeCode(dir) }); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	if got := entryNames(t, c); !slices.Equal(got, []string{"a"}) || !intact(filepath.Join(c.dir, "a")) {
		t.Errorf("the cache holds %q", got)
	}
}

func TestFirstUseIsCompiledAfterwards(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	r := newRunner(t, dir)
	r.background = true
	if _, err := r.Describe(t.Context(), wasm); err != nil || len(r.queued) > 0 {
		t.Errorf("describing queued %d programs, with the error %v", len(r.queued), err)
	}
	mustRun(t, r, wasm, mode("echo"))
	if r.modules[wasm.Digest].compiled.Load() != nil {
		t.Error("the first use waited for the compiler")
	}
	compileQueued(t.Context(), r.cache)
	if names := entryNames(t, r.cache); !slices.Equal(names, []string{r.modules[wasm.Digest].key, workerLock}) {
		t.Errorf("the cache holds %q", names)
	}

	r = newRunner(t, dir)
	mustRun(t, r, wasm, mode("echo"))
	compiled := r.modules[wasm.Digest].compiled.Load()
	if compiled == nil {
		t.Fatal("the worker's code was not used")
	}
	stored, err := readForm(filepath.Join(r.cache.dir, r.modules[wasm.Digest].key))
	must(t, err)
	if used := len(compiled.parts.used()); len(stored.parts) == 0 || used > len(stored.parts)/2 {
		t.Errorf("the same run again loaded %d of %d parts", used, len(stored.parts))
	}

	// A running command outlasts its cache.
	_, err = Clean(dir)
	must(t, err)
	_, err = compiled.parts.get(t.Context(), compiled.runtime, len(stored.parts)-1)
	must(t, err)
}

func TestOneCommandQueuesFewPrograms(t *testing.T) {
	r := newRunner(t, t.TempDir())
	r.background = true
	for i := range maxQueued + 3 {
		p := programOf(assemble(oneTable, "", ""))
		p.Digest = fmt.Sprint(i)
		_, err := r.Run(t.Context(), p, mode(""), new(notes))
		wantError(t, err, "before it was done")
	}
	if names, _ := filepath.Glob(filepath.Join(r.cache.dir, "*"+queuedSuffix)); len(names) != maxQueued {
		t.Errorf("the queue holds %q", names)
	}
}

func TestCleanLeavesOtherFiles(t *testing.T) {
	dir := t.TempDir()
	c := newCompileCache(dir)
	must(t, c.add("a", writeCode))
	newTranscripts(dir).save(transcriptID{}, &transcript{})
	must(t, writeCode(dir))
	freed, err := Clean(dir)
	must(t, err)
	if left := entryNames(t, compileCache{dir: dir}); freed < 1000 || !slices.Equal(left, []string{"code"}) {
		t.Errorf("it freed %d bytes, and left %q", freed, left)
	}
}
