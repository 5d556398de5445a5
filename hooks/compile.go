package hooks

import (
	"context"
	"errors"
	"runtime"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/experimental"
)

var errTooComplex = errors.New("the module is too complex to compile")

// compile returns machine code, from the cache if it is there. On a platform for which wazero
// has no compiler, it returns interpreted code. It may fail with errTooComplex.
// Called lists the functions that a typical run needs, if that is known. Later loads then put the others off.
func (m *module) compile(ctx context.Context, p Program, called []int) (*code, error) {
	return m.compiled.get(ctx, func() (*code, error) {
		c, err := m.loadCached(ctx)
		if err != nil {
			c, err = m.compileAnew(ctx, p, called)
		}
		if err == nil {
			m.interpreted.Store(nil)
			m.confined.Store(nil)
		}
		return c, err
	})
}

func (m *module) compileAnew(ctx context.Context, p Program, called []int) (*code, error) {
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
	f := formToCompile(confined, called)
	var c *code
	err = m.cache.add(m.key, func(dir string) error {
		config, err := cachingIn(dir)
		if err == nil {
			c, err = m.compileAll(ctx, config, f)
		}
		if err != nil {
			return err
		}
		return f.write(dir)
	})
	if c == nil && ctx.Err() == nil { // a missing, full or read-only cache must not stop a run
		c, err = m.compileAll(ctx, wazero.NewRuntimeConfig(), f)
	}
	if c == nil {
		return nil, notWASI(p.Name, errors.Join(err, ctx.Err()))
	}
	return c, nil
}

func (m *module) compileAll(ctx context.Context, config wazero.RuntimeConfig, f form) (*code, error) {
	c, err := decode(ctx, config, f, m.limits)
	if err != nil {
		return nil, err
	}
	c.parts = newParts(func(part int) []byte { return f.parts[part] })
	for part := range f.parts {
		if _, err := c.parts.get(ctx, c.runtime, part); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// loadCached fails if the cache has no intact entry for the module.
func (m *module) loadCached(ctx context.Context) (*code, error) {
	dir, err := m.cache.open(m.key)
	if err != nil {
		return nil, err
	}
	f, err := readForm(dir)
	if err != nil {
		return nil, err
	}
	config, err := cachingIn(dir)
	if err != nil {
		return nil, err
	}
	c, err := decode(ctx, config, f, m.limits)
	if err != nil {
		return nil, err
	}
	binaries := f.parts
	c.parts = newParts(func(part int) []byte {
		// The entry may have been deleted since. Wazero then compiles the part, but fails unless it has its folder again.
		_, _ = cachingIn(dir)
		return binaries[part]
	})
	return c, nil
}

// cachingIn makes wazero's folder within dir, if need be.
func cachingIn(dir string) (wazero.RuntimeConfig, error) {
	cache, err := wazero.NewCompilationCacheWithDir(dir)
	if err != nil {
		return nil, err
	}
	return wazero.NewRuntimeConfig().WithCompilationCache(cache), nil
}
