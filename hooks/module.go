package hooks

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/tetratelabs/wazero"
	"golang.org/x/sync/semaphore"

	"kpkg.dev/kpkg/hooks/confine"
)

// module is what a runner keeps of one program. Each part is made on first need, and lasts until [module.unload].
type module struct {
	key    string // in the compile cache
	cache  compileCache
	limits limits
	// compiler is the runner's.
	compiler *semaphore.Weighted

	// requests counts the calls of [module.code].
	requests atomic.Int64

	executable  lazy[[]byte]
	confined    lazy[confine.Module]
	interpreted lazy[code]
	compiled    lazy[code]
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
			key: cacheKey(digest), cache: r.cache, limits: r.limits, compiler: r.compiler,
			executable: newLazy[[]byte](), confined: newLazy[confine.Module](), interpreted: newLazy[code](), compiled: newLazy[code](),
		}
		r.modules[digest] = m
	}
	return m, nil
}

// unload lets the garbage collector have all that is large, once no run uses it. Wazero then unmaps the machine code.
func (m *module) unload() {
	m.executable.Store(nil)
	m.confined.Store(nil)
	m.interpreted.Store(nil)
	m.compiled.Store(nil)
}

func (m *module) loadExecutable(ctx context.Context, p Program) (*[]byte, error) {
	return m.executable.get(ctx, func() (*[]byte, error) {
		binary, err := p.Load(ctx)
		return &binary, err
	})
}

func (m *module) loadConfined(ctx context.Context, p Program) (*confine.Module, error) {
	return m.confined.get(ctx, func() (*confine.Module, error) {
		binary, err := p.Load(ctx)
		if err != nil {
			return nil, err
		}
		confined, err := confine.Rewrite(binary)
		if err != nil {
			return nil, notWASI(p.Name, err)
		}
		return &confined, nil
	})
}

// busyRuns is how many short runs in the interpreter cost as much as compiling does.
const busyRuns = 32

// code returns the module in compiled or interpreted form, whichever will finish a run, and those to come, sooner.
func (m *module) code(ctx context.Context, p Program, largeInput bool) (*code, error) {
	if c := m.compiled.Load(); c != nil {
		return c, nil
	}
	if busy := m.requests.Add(1) > busyRuns; busy || largeInput {
		c, err := m.compile(ctx, p, m.interpreted.Load().called())
		if !errors.Is(err, errTooComplex) {
			return c, err
		}
	}
	if m.interpreted.Load() == nil {
		// Whatever is wrong with the cache, the interpreter can do without it.
		if c, err := m.compiled.get(ctx, func() (*code, error) { return m.loadCached(ctx) }); err == nil {
			return c, nil
		}
	}
	return m.interpreted.get(ctx, func() (*code, error) { return m.decodeForInterpreter(ctx, p) })
}

func (m *module) decodeForInterpreter(ctx context.Context, p Program) (*code, error) {
	confined, err := m.loadConfined(ctx, p)
	if err != nil {
		return nil, err
	}
	f := form{binary: confined.Binary}
	var division *confine.Division
	if split := confined.Split(); split != nil {
		division = split.ByFunction()
		f = form{binary: division.Core(), polls: true}
	}
	c, err := decode(ctx, wazero.NewRuntimeConfigInterpreter(), f, m.limits)
	if err != nil {
		return nil, notWASI(p.Name, err)
	}
	c.interpreted = true
	if division != nil {
		c.division, c.parts = division, newParts(division.Part)
	}
	return c, nil
}

// validate checks all of a module, where a run checks only the functions that it calls.
func (m *module) validate(ctx context.Context, p Program) error {
	confined, err := m.loadConfined(ctx, p)
	if err != nil {
		return err
	}
	if _, err := decode(ctx, wazero.NewRuntimeConfigInterpreter(), form{binary: confined.Binary}, m.limits); err != nil {
		return notWASI(p.Name, err)
	}
	return nil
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
