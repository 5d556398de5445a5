package hooks

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/experimental"

	"kpkg.dev/kpkg/hooks/confine"
)

// formFiles names the file in a cache entry that holds the module, by [form.polls]. Wazero needs the module
// to find its machine code, and this copy saves fetching, decompressing and confining it on every run.
var formFiles = map[bool]string{false: "confined.wasm", true: "polling.wasm"}

var errTooComplex = errors.New("the module is too complex to compile")

// compile returns machine code, from the cache if it is there. On a platform for which wazero
// has no compiler, it returns interpreted code. It may fail with errTooComplex.
func (m *module) compile(ctx context.Context, p Program) (*code, error) {
	return m.compiled.get(ctx, func() (*code, error) {
		c, err := m.loadCached(ctx)
		if err != nil {
			c, err = m.compileAnew(ctx, p)
		}
		if err == nil {
			m.interpreted.Store(nil)
			m.confined.Store(nil)
		}
		return c, err
	})
}

func (m *module) compileAnew(ctx context.Context, p Program) (*code, error) {
	confined, err := m.loadConfined(ctx, p)
	if err != nil {
		return nil, err
	}
	if confined.TooComplex {
		return nil, errTooComplex
	}
	if err := m.compiler.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer m.compiler.Release(1)

	// wazero heeds cancellation only when it has several workers.
	ctx = experimental.WithCompilationWorkers(ctx, min(max(runtime.GOMAXPROCS(0), 2), 4))
	f := formToCompile(confined)
	var c *code
	err = m.cache.add(m.key, func(dir string) (err error) {
		c, err = m.decodeWithCache(ctx, dir, f)
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(dir, formFiles[f.polls]), f.binary, 0o600)
	})
	if c == nil && ctx.Err() == nil { // a missing, full or read-only cache must not stop a run
		c, err = decode(ctx, wazero.NewRuntimeConfig(), f, m.limits)
	}
	if c == nil {
		return nil, notWASI(p.Name, errors.Join(err, ctx.Err()))
	}
	return c, nil
}

// formToCompile prefers the faster form, if what that adds keeps the module within the limits.
func formToCompile(confined *confine.Module) form {
	if split := confined.Split(); split != nil {
		if whole := split.Whole(); confine.MayCompile(whole) {
			return form{binary: whole, polls: true}
		}
	}
	return form{binary: confined.Binary}
}

// loadCached fails if the cache has no intact entry for the module.
func (m *module) loadCached(ctx context.Context) (*code, error) {
	dir, err := m.cache.open(m.key)
	if err != nil {
		return nil, err
	}
	for polls, name := range formFiles {
		binary, err := os.ReadFile(filepath.Join(dir, name))
		if err == nil {
			return m.decodeWithCache(ctx, dir, form{binary, polls})
		}
	}
	return nil, fs.ErrNotExist
}

func (m *module) decodeWithCache(ctx context.Context, dir string, f form) (*code, error) {
	cache, err := wazero.NewCompilationCacheWithDir(dir)
	if err != nil {
		return nil, err
	}
	return decode(ctx, wazero.NewRuntimeConfig().WithCompilationCache(cache), f, m.limits)
}
