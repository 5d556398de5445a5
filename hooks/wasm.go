package hooks

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/sys"
)

// wasmGuest runs c. The interpreter starts soonest but runs many times slower,
// so a program that proves slow there is compiled meanwhile, and then replayed
// in compiled form up to where it was. The host sees one run.
func (r *Runner) wasmGuest(p Program, m *module, c *code) guest {
	return func(ctx context.Context, s streams) error {
		sandbox := newSandboxIO(ctx, s)
		if !c.interpreted {
			return c.run(ctx, p.Name, sandbox)
		}

		interpreting, stop := context.WithCancel(ctx)
		defer stop()
		faster := make(chan *code, 1)
		go func() {
			select {
			case <-interpreting.Done():
				return
			case <-s.slow:
			}
			compiled, err := await(interpreting, r, func() (*code, error) { return m.compile(interpreting, p) })
			if err == nil {
				faster <- compiled
				stop()
			}
		}()
		sandbox.recording = true
		err := c.run(interpreting, p.Name, sandbox)
		if errors.Is(err, errStopped) && ctx.Err() == nil {
			sandbox.rewind()
			return (<-faster).run(ctx, p.Name, sandbox)
		}
		return err
	}
}

// run runs a fresh instance, with no files, environment or network.
func (c *code) run(ctx context.Context, name string, sandbox *sandboxIO) error {
	ctx, free := withMemory(ctx)
	defer free()
	instance, err := c.runtime.InstantiateModule(ctx, c.module, wazero.NewModuleConfig().
		WithName(""). // lets instances run side by side
		WithStartFunctions().
		WithArgs("kpkg-"+name).
		WithStdin(sandbox).WithStdout(&sandbox.stdout).WithStderr(&sandbox.stderr).
		WithRandSource(sandbox.random).
		WithWalltime(sandbox.walltime, sys.ClockResolution(time.Microsecond)).
		WithNanotime(sandbox.nanotime, 1).
		WithNanosleep(sandbox.sleep))
	if err == nil {
		_, err = instance.ExportedFunction(startFunction).Call(ctx)
		_ = instance.Close(ctx) // it holds no files whose closing could fail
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
	}
	return exitError(err.Error())
}
