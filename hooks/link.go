package hooks

import (
	"context"
	cryptorand "crypto/rand"
	"maps"
	"slices"
	"sync"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"kpkg.dev/kpkg/hooks/confine"
)

// parts decodes the parts of a divided module as they are first called, once for all its instances.
type parts struct {
	binary func(part int) []byte

	mu      sync.Mutex
	decoded map[int]wazero.CompiledModule
}

func newParts(binary func(part int) []byte) *parts {
	return &parts{binary: binary, decoded: map[int]wazero.CompiledModule{}}
}

func (p *parts) get(ctx context.Context, rt wazero.Runtime, number int) (wazero.CompiledModule, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if part := p.decoded[number]; part != nil {
		return part, nil
	}
	part, err := compileModule(ctx, rt, p.binary(number))
	if err == nil {
		p.decoded[number] = part
	}
	return part, err
}

// used returns the numbers of the parts that have been called.
func (p *parts) used() []int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Keys(p.decoded))
}

// linker adds parts to one running instance.
type linker struct {
	code   *code
	core   api.Module
	meter  *meter
	linked map[int]api.Module
	// invalid says why a part was refused.
	invalid error
}

type linkerKey struct{}

// context returns the context in which to call the core's functions.
func (l *linker) context(ctx context.Context) context.Context {
	l.linked = map[int]api.Module{}
	ctx = experimental.WithImportResolver(ctx, func(string) api.Module { return l.core })
	return context.WithValue(ctx, linkerKey{}, l)
}

// partConfig names a source of randomness only because the default one is slow to make. A part imports no WASI.
var partConfig = wazero.NewModuleConfig().WithName("").WithStartFunctions().WithRandSource(cryptorand.Reader)

func (l *linker) link(ctx context.Context, number int) error {
	if l.linked[number] != nil {
		return nil
	}
	defer l.meter.exempt()()
	part, err := l.code.parts.get(ctx, l.code.runtime, number)
	if err == nil {
		l.linked[number], err = l.code.runtime.InstantiateModule(ctx, part, partConfig)
	}
	if err != nil {
		delete(l.linked, number)
	}
	l.invalid = err
	return err
}

// close can't fail, as no instance holds a file.
func (l *linker) close(ctx context.Context) {
	for _, part := range l.linked {
		_ = part.Close(ctx)
	}
	_ = l.core.Close(ctx)
}

// instantiateHostModule provides [confine.HostModule]. A host function ends the program by a panic, which wazero returns as an error.
func instantiateHostModule(ctx context.Context, rt wazero.Runtime) error {
	load := func(ctx context.Context, stack []uint64) {
		if err := ctx.Value(linkerKey{}).(*linker).link(ctx, int(api.DecodeU32(stack[0]))); err != nil {
			panic(err)
		}
	}
	poll := func(ctx context.Context, _ []uint64) {
		if ctx.Err() != nil {
			panic(errStopped)
		}
	}
	_, err := rt.NewHostModuleBuilder(confine.HostModule).
		NewFunctionBuilder().WithGoFunction(api.GoFunc(load), []api.ValueType{api.ValueTypeI32}, nil).Export(confine.LoadFunction).
		NewFunctionBuilder().WithGoFunction(api.GoFunc(poll), nil, nil).Export(confine.PollFunction).
		Instantiate(ctx)
	return err
}
