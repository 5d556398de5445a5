package hooks

import (
	"context"
	"encoding/json"
	"errors"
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
	if m := r.modules[wasm.Digest]; m.compiled.Load() == nil || m.interpreted.Load() != nil || m.binary.Load() != nil {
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
	mustRun(t, newRunner(t, dir), wasm, mode("echo"))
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
	p.Load = func(ctx context.Context) ([]byte, error) { defer cancel(); return wasm.Load(ctx) }
	r.Warm(ctx, p)
	r.work.Wait()
	if names := entryNames(t, r.cache); len(names) != 0 {
		t.Errorf("the cache holds %q", names)
	}
}

func TestCacheIsBoundedAndPrivate(t *testing.T) {
	c := newCompileCache(t.TempDir())
	c.maxBytes = 2500
	must(t, os.MkdirAll(filepath.Join(c.dir, draftPrefix+"abandoned"), 0o777))
	must(t, c.use("a", writeCode))
	must(t, c.use("b", writeCode))
	for i, name := range []string{draftPrefix + "abandoned", "a", "b"} {
		must(t, os.Chtimes(filepath.Join(c.dir, name), time.Time{}, time.Now().Add(time.Duration(i-5)*time.Hour)))
	}
	must(t, c.use("a", func(string) error { return nil }))
	must(t, c.use("c", writeCode))
	if err := c.use("d", func(dir string) error { return errors.Join(writeCode(dir), os.ErrInvalid) }); err == nil {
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
			if err := c.use("a", func(dir string) error { compiling.Done(); compiling.Wait(); return writeCode(dir) }); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	if got := entryNames(t, c); !slices.Equal(got, []string{"a"}) || !intact(filepath.Join(c.dir, "a")) {
		t.Errorf("the cache holds %q", got)
	}
}

func TestSecondUseCompiles(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for _, want := range []bool{false, true} {
		r := newRunner(t, dir)
		mustRun(t, r, wasm, mode("echo"))
		got := r.modules[wasm.Digest].worthCompiling()
		lacksEntry := want && !r.cache.has(cacheKey(wasm.Digest))
		if got != want || lacksEntry {
			t.Errorf("worth compiling: %t, want %t, and then an entry in the cache", got, want)
		}
	}
}
