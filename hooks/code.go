package hooks

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"
	"github.com/tetratelabs/wazero/sys"

	"kpkg.dev/kpkg/hooks/confine"
)

const wasmPageBytes = 64 << 10

// code is a WASM module that is ready to be instantiated any number of times.
type code struct {
	runtime     wazero.Runtime
	module      wazero.CompiledModule
	interpreted bool
	// parts is nil unless module is the core of a divided one.
	parts *parts
	// division is set for interpreted parts.
	division *confine.Division
}

// called returns the functions that the interpreter has decoded one by one. A nil code has none.
func (c *code) called() (functions []int) {
	if c != nil && c.division != nil {
		for _, part := range c.parts.used() {
			functions = append(functions, c.division.Functions(part)...)
		}
	}
	return functions
}

func decode(ctx context.Context, config wazero.RuntimeConfig, f form, lim limits) (*code, error) {
	rt := wazero.NewRuntimeWithConfig(ctx, config.
		WithCloseOnContextDone(!f.polls).
		WithDebugInfoEnabled(false).
		WithMemoryLimitPages(uint32(lim.memoryBytes/wasmPageBytes)))
	module, err := compileModule(ctx, rt, f.binary)
	if err != nil {
		return nil, err
	}
	if f.polls {
		err = instantiateHostModule(ctx, rt)
	} else {
		err = checkIsCommand(module)
	}
	if err != nil {
		return nil, err
	}
	if _, err := wasi_snapshot_preview1.Instantiate(ctx, rt); err != nil {
		return nil, err
	}
	return &code{runtime: rt, module: module}, nil
}

func compileModule(ctx context.Context, rt wazero.Runtime, binary []byte) (module wazero.CompiledModule, err error) {
	defer func() {
		if reason := recover(); reason != nil {
			module, err = nil, fmt.Errorf("it can't be decoded: %v", reason)
		}
	}()
	return rt.CompileModule(ctx, binary)
}

func checkIsCommand(module wazero.CompiledModule) error {
	for _, imported := range module.ImportedFunctions() {
		if from, name, _ := imported.Import(); from != confine.WASIModule {
			return fmt.Errorf("it imports %.40q from %.40q", name, from)
		}
	}
	if module.ExportedFunctions()[confine.StartFunction] == nil {
		return errors.New("it exports no " + confine.StartFunction)
	}
	return nil
}

// run runs a fresh instance, with no files, environment or network.
func (c *code) run(ctx context.Context, name string, sandbox *sandboxIO) error {
	// The program's work is measured as that of its thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	sandbox.meter.follow(sandbox.usageOfThread())
	defer sandbox.meter.follow(nil)

	ctx, free := withMemory(ctx)
	defer free()
	instance, err := c.runtime.InstantiateModule(ctx, c.module, wazero.NewModuleConfig().
		WithName(""). // lets instances run side by side
		WithStartFunctions().
		WithArgs("kpkg-"+name).
		WithStdin(sandbox).WithStdout(sandbox.writer(false)).WithStderr(sandbox.writer(true)).
		WithRandSource(readerFunc(sandbox.readRandom)).
		WithWalltime(sandbox.walltime, sys.ClockResolution(time.Microsecond)).
		WithNanotime(sandbox.nanotime, 1).
		WithNanosleep(sandbox.sleep))
	link := &linker{code: c, core: instance, meter: sandbox.meter}
	if err == nil {
		_, err = instance.ExportedFunction(confine.StartFunction).Call(link.context(ctx))
		link.close(ctx)
	}
	var exit *sys.ExitError
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return errStopped
	case errors.As(err, &exit):
		return exitError(fmt.Sprintf("exit status %d", exit.ExitCode()))
	case instance == nil:
		return notWASI(name, err)
	case link.invalid != nil:
		return notWASI(name, link.invalid)
	}
	return exitError(err.Error())
}

// notWASI returns the one-line error for a module that is refused.
func notWASI(name string, cause error) error {
	advice := "build it again with `kpkg build`, or as a WASI preview 1 command"
	if _, pastLimit := errors.AsType[confine.LimitError](cause); pastLimit {
		advice = "make it smaller or simpler, or tell the package's author"
	}
	return fmt.Errorf("the program of %s is not a WASI module that kpkg can run: %s; %s", name, firstLine(cause.Error()), advice)
}
