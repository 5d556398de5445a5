package hooks

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"
)

// startUpTime is far more than a program takes to come to its first read.
const startUpTime = 500 * time.Millisecond

// wasmRun is the guest of a WASM program. The host sees one run, which may pass through three forms.
// A transcript stands in for the program until a message differs. The interpreter starts soonest but runs many
// times slower, so a program that proves slow there is compiled meanwhile. Each form catches up with the one before.
type wasmRun struct {
	*programRun
	largeInput bool
	// earlier is nil if there is no transcript to play.
	earlier *transcript
	// recorded is set if an instance has run.
	recorded atomic.Pointer[transcript]
}

func (w *wasmRun) guest(ctx context.Context, s streams) error {
	before := newPast()
	if w.earlier != nil {
		played := w.earlier.play(s)
		if played == nil {
			return nil
		}
		before = *played
	}
	if err := w.enter(ctx); err != nil {
		return err
	}
	c, err := await(ctx, func() (*code, error) { return w.module.code(ctx, w.program, w.largeInput) })
	if err != nil {
		return err
	}
	sandbox := newSandboxIO(ctx, s, before)
	if c.interpreted {
		err = w.interpret(ctx, c, sandbox)
	} else {
		err = c.run(ctx, w.program.Name, sandbox)
	}
	_, hasStatus := errors.AsType[exitError](err)
	w.recorded.Store(sandbox.recorder.finish(err == nil || hasStatus))
	return err
}

func (w *wasmRun) interpret(ctx context.Context, c *code, sandbox *sandboxIO) error {
	interpreting, stop := context.WithCancel(ctx)
	defer stop()
	faster := make(chan *code, 1)
	go func() {
		select {
		case <-interpreting.Done():
			return
		case <-sandbox.slow:
		}
		// That the interpreter is slow is no fault of the program's.
		resume := sandbox.meter.exempt()
		compiled, err := w.module.compile(interpreting, w.program, nil)
		resume()
		if err == nil {
			faster <- compiled
			stop()
		}
	}()
	sandbox.mayRewind = true
	err := c.run(interpreting, w.program.Name, sandbox)
	if errors.Is(err, errStopped) && ctx.Err() == nil {
		sandbox.mayRewind = false
		sandbox.rewind()
		return (<-faster).run(ctx, w.program.Name, sandbox)
	}
	if !w.describes {
		w.runner.compileLater(w.module, c.called())
	}
	return err
}

// decodeStartUp has the interpreter decode the functions with which every run starts, by running the program with no input.
func decodeStartUp(ctx context.Context, c *code, name string) {
	ctx, cancel := context.WithTimeout(ctx, startUpTime)
	defer cancel()
	noInput := make(chan []byte)
	close(noInput)
	s := streams{stdin: inlet{ctx, noInput}, stdout: io.Discard, stderr: io.Discard, meter: new(meter)}
	_ = c.run(ctx, name, newSandboxIO(ctx, s, newPast())) // a real run reports any failure
}
