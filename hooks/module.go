package hooks

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"
	"golang.org/x/sync/semaphore"

	"kpkg.dev/kpkg/hooks/confine"
)

const (
	wasmPageBytes = 64 << 10
	startFunction = "_start"
)

// collectOnce forces one garbage collection after the first decoding. Decoding raises the heap
// goal so far that its garbage would otherwise stay through the runs, and add to peak memory.
var collectOnce sync.Once

// module is what a runner keeps of one program. Each part is made once, on first need.
type module struct {
	key    string // in the compile cache
	cache  compileCache
	limits limits
	// cores, compiler and loaders are the runner's.
	cores, compiler, loaders *semaphore.Weighted
	// worthCompiling says that the program is in regular use, though no command has had time to compile it.
	worthCompiling func() bool

	// tooComplex is set once the module has been loaded, if it must not be compiled.
	tooComplex atomic.Bool

	binary      lazy[[]byte]
	interpreted lazy[code]
	compiled    lazy[code]
}

// code is a WASM module that is ready to be instantiated any number of times.
type code struct {
	runtime     wazero.Runtime
	module      wazero.CompiledModule
	interpreted bool
}

func (r *Runner) module(ctx context.Context, p Program) (*module, error) {
	digest := p.Digest
	if digest == "" {
		binary, err := p.Load(ctx)
		if err != nil {
			return nil, err
		}
		digest = fmt.Sprintf("sha256:%x", sha256.Sum256(binary))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	m := r.modules[digest]
	if m == nil {
		m = &module{
			key: cacheKey(digest), cache: r.cache, limits: r.limits, cores: r.cores, compiler: r.compiler, loaders: r.loaders,
			binary: newLazy[[]byte](), interpreted: newLazy[code](), compiled: newLazy[code](),
		}
		m.worthCompiling = sync.OnceValue(func() bool { return r.cache.metBefore(m.key) })
		r.modules[digest] = m
	}
	return m, nil
}

func (m *module) load(ctx context.Context, p Program) ([]byte, error) {
	binary, err := m.binary.get(ctx, func() (*[]byte, error) {
		binary, err := p.Load(ctx)
		if err != nil || p.Native {
			return &binary, err
		}
		c, err := confine.Rewrite(binary)
		if err != nil {
			return nil, notWASI(p.Name, err)
		}
		m.tooComplex.Store(c.TooComplex)
		return &c.Binary, nil
	})
	if err != nil {
		return nil, err
	}
	return *binary, nil
}

// code returns the module in compiled or interpreted form, whichever will finish a run sooner.
func (m *module) code(ctx context.Context, p Program, largeInput bool) (*code, error) {
	if c := m.compiled.Load(); c != nil {
		return c, nil
	}
	if largeInput || m.startsCompiled() {
		c, err := m.compile(ctx, p)
		if !errors.Is(err, errTooComplex) {
			return c, err
		}
	}
	return m.interpreted.get(ctx, func() (*code, error) {
		binary, err := m.load(ctx, p)
		if err != nil {
			return nil, err
		}
		if err := m.cores.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer m.cores.Release(1)
		c, err := m.decode(ctx, wazero.NewRuntimeConfigInterpreter(), binary)
		if err != nil {
			return nil, notWASI(p.Name, err)
		}
		c.interpreted = true
		m.binary.Store(nil) // compiling, if it comes to that, can load it again
		collectOnce.Do(func() { go runtime.GC() })
		return c, nil
	})
}

// startsCompiled reports whether a module that this process hasn't yet interpreted should skip the interpreter.
func (m *module) startsCompiled() bool {
	if m.interpreted.Load() != nil {
		return false
	}
	return m.cache.has(m.key) || m.worthCompiling()
}

func (m *module) decode(ctx context.Context, config wazero.RuntimeConfig, binary []byte) (c *code, err error) {
	defer func() {
		if reason := recover(); reason != nil {
			c, err = nil, fmt.Errorf("it can't be decoded: %v", reason)
		}
	}()
	rt := wazero.NewRuntimeWithConfig(ctx, config.
		WithCloseOnContextDone(true).
		WithDebugInfoEnabled(false).
		WithMemoryLimitPages(uint32(m.limits.memoryBytes/wasmPageBytes)))
	compiled, err := rt.CompileModule(ctx, binary)
	if err != nil {
		return nil, err
	}
	for _, imported := range compiled.ImportedFunctions() {
		if from, name, _ := imported.Import(); from != wasi_snapshot_preview1.ModuleName {
			return nil, fmt.Errorf("it imports %.40q from %.40q", name, from)
		}
	}
	if compiled.ExportedFunctions()[startFunction] == nil {
		return nil, errors.New("it exports no " + startFunction)
	}
	if _, err := wasi_snapshot_preview1.Instantiate(ctx, rt); err != nil {
		return nil, err
	}
	return &code{runtime: rt, module: compiled}, nil
}

// notWASI returns the one-line error for a module that is refused.
func notWASI(name string, cause error) error {
	advice := "build it again with `kpkg build`, or as a WASI preview 1 command"
	if _, pastLimit := errors.AsType[confine.LimitError](cause); pastLimit {
		advice = "make it smaller or simpler, or tell the package's author"
	}
	return fmt.Errorf("the program of %s is not a WASI module that kpkg can run: %s; %s", name, firstLine(cause.Error()), advice)
}

// lazy holds a value that one caller makes while the others wait. A failure is not kept.
type lazy[T any] struct {
	*atomic.Pointer[T]
	making *semaphore.Weighted
}

func newLazy[T any]() lazy[T] { return lazy[T]{new(atomic.Pointer[T]), semaphore.NewWeighted(1)} }

func (l lazy[T]) get(ctx context.Context, build func() (*T, error)) (*T, error) {
	if err := l.making.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer l.making.Release(1)
	if value := l.Load(); value != nil {
		return value, nil
	}
	value, err := build()
	if err != nil {
		return nil, err
	}
	l.Store(value)
	return value, nil
}
