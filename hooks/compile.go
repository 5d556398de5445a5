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
)

// confinedFile holds the confined module in a cache entry. Wazero needs the module to find its
// machine code, and this copy saves fetching, decompressing and confining it on every run.
const confinedFile = "confined.wasm"

var errTooComplex = errors.New("the module is too complex to compile")

// compile returns machine code, from the cache if it is there. On a platform for which wazero
// has no compiler, it returns interpreted code. It may fail with errTooComplex.
func (m *module) compile(ctx context.Context, p Program) (*code, error) {
	return m.compiled.get(ctx, func() (*code, error) {
		// wazero heeds cancellation only when it has several workers.
		ctx := experimental.WithCompilationWorkers(ctx, min(max(runtime.GOMAXPROCS(0), 2), 4))
		var c *code
		err := m.cache.use(m.key, func(dir string) (err error) {
			c, err = m.compileInEntry(ctx, dir, p)
			return err
		})
		if err != nil && ctx.Err() == nil { // a missing, full or read-only cache must not stop a run
			var binary []byte
			binary, err = m.loadToCompile(ctx, p)
			if err != nil {
				return nil, err
			}
			c, err = m.decode(ctx, wazero.NewRuntimeConfig(), binary)
		}
		if err != nil {
			return nil, notWASI(p.Name, err)
		}
		m.interpreted.Store(nil)
		return c, nil
	})
}

// compileInEntry loads the code that a cache entry holds, or fills the entry if it is empty.
func (m *module) compileInEntry(ctx context.Context, dir string, p Program) (*code, error) {
	c, err := m.loadCached(ctx, dir)
	if !errors.Is(err, fs.ErrNotExist) {
		return c, err
	}

	binary, err := m.loadToCompile(ctx, p)
	if err != nil {
		return nil, err
	}
	if err := m.compiler.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer m.compiler.Release(1)
	c, err = m.decodeWithCache(ctx, dir, binary)
	if err != nil {
		return nil, err
	}
	return c, os.WriteFile(filepath.Join(dir, confinedFile), binary, 0o600)
}

// loadCached fails with [fs.ErrNotExist] if the entry is empty.
func (m *module) loadCached(ctx context.Context, dir string) (*code, error) {
	if err := m.loaders.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer m.loaders.Release(1)
	binary, err := os.ReadFile(filepath.Join(dir, confinedFile))
	if err != nil {
		return nil, err
	}
	return m.decodeWithCache(ctx, dir, binary)
}

func (m *module) loadToCompile(ctx context.Context, p Program) ([]byte, error) {
	binary, err := m.load(ctx, p)
	if m.tooComplex.Load() {
		return nil, errTooComplex
	}
	return binary, err
}

func (m *module) decodeWithCache(ctx context.Context, dir string, binary []byte) (*code, error) {
	cache, err := wazero.NewCompilationCacheWithDir(dir)
	if err != nil {
		return nil, err
	}
	return m.decode(ctx, wazero.NewRuntimeConfig().WithCompilationCache(cache), binary)
}
