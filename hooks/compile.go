package hooks

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/experimental"
)

// outlineFile, in an entry of the cache, stands in for the module. Wazero validates a module's
// code even if it has the machine code already, and that takes longer than most runs.
const outlineFile = "outline.wasm"

var (
	errNotCachedCode = errors.New("wazero didn't take the cached code")
	errTooComplex    = errors.New("the module is too complex to compile")
)

// compile returns machine code, from the cache or by way of it. On a platform
// for which wazero has no compiler, that is the interpreter again. It may fail with errTooComplex.
func (m *module) compile(ctx context.Context, p Program) (*code, error) {
	return m.compiled.get(ctx, func() (*code, error) {
		// wazero heeds cancellation only when it has several workers.
		ctx := experimental.WithCompilationWorkers(ctx, min(max(runtime.GOMAXPROCS(0), 2), 4))
		var c *code
		err := m.cache.use(m.key, func(dir string) (err error) {
			if stored, missing := os.ReadFile(filepath.Join(dir, outlineFile)); missing == nil {
				c, err = m.loadOutline(ctx, dir, stored)
			} else {
				c, err = m.compileInto(ctx, dir, p)
			}
			return err
		})
		if err != nil && ctx.Err() == nil { // a missing, full or read-only cache must not stop a run
			var binary []byte
			if binary, err = m.loadToCompile(ctx, p); err != nil {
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

// compileInto compiles the program, and files its machine code under the name that wazero gives to its outline's.
func (m *module) compileInto(ctx context.Context, dir string, p Program) (*code, error) {
	binary, err := m.loadToCompile(ctx, p)
	if err != nil {
		return nil, err
	}
	if err := m.compiler.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer m.compiler.Release(1)
	c, err := m.decodeWithCache(ctx, dir, binary)
	whole := codeFiles(dir)
	if err != nil || len(whole) != 1 {
		return c, err
	}
	stand := outline(binary)
	if _, err := m.decodeWithCache(ctx, dir, stand); err != nil {
		return nil, err
	}
	hollow := slices.DeleteFunc(codeFiles(dir), func(file string) bool { return file == whole[0] })
	if len(hollow) != 1 {
		return c, nil
	}
	return c, errors.Join(os.Rename(whole[0], hollow[0]), os.WriteFile(filepath.Join(dir, outlineFile), stand, 0o600))
}

// loadOutline fails if wazero has compiled the outline itself, as it would for another kind of processor.
func (m *module) loadOutline(ctx context.Context, dir string, stored []byte) (*code, error) {
	files, size := codeFiles(dir), treeSize(dir)
	c, err := m.decodeWithCache(ctx, dir, stored)
	if len(files) != 1 || !slices.Equal(files, codeFiles(dir)) || size != treeSize(dir) {
		return nil, errNotCachedCode
	}
	return c, err
}

func codeFiles(dir string) []string {
	files, _ := fs.Glob(os.DirFS(dir), "wazero-*/*") // the pattern is sound
	for i, file := range files {
		files[i] = filepath.Join(dir, file)
	}
	return files
}
