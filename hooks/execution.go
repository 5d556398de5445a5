package hooks

import (
	"context"
	"io"
	"time"
)

// A guest runs a program until it exits or ctx is done. It returns nil or an
// [exitError] if the program ran, and any other error if it could not.
type guest func(ctx context.Context, s streams) error

// streams connects a guest to its conversation.
type streams struct {
	stdin          inlet
	stdout, stderr io.Writer
	// slow is closed once the program has used limits.interpreted of its time.
	slow  <-chan struct{}
	meter *meter
}

func (s streams) output(isLog bool) io.Writer {
	if isLog {
		return s.stderr
	}
	return s.stdout
}

// exitError says how a program ended, such as "exit status 2" or a trap. It is not yet redacted or clipped.
type exitError string

func (e exitError) Error() string { return string(e) }

// execution is a guest that is running. Each of its writes blocks until the conversation has read it.
type execution struct {
	input          chan []byte
	stdout, stderr *outlet
	slow, exited   chan struct{}
	meter          meter
	// exit is what the guest returned, once exited is closed.
	exit   error
	cancel context.CancelFunc
}

func launch(ctx context.Context, program guest, start []byte) *execution {
	ctx, cancel := context.WithCancel(ctx)
	e := &execution{
		input: make(chan []byte, 1), stdout: newOutlet(ctx), stderr: newOutlet(ctx),
		slow: make(chan struct{}), exited: make(chan struct{}), cancel: cancel,
	}
	e.input <- start
	go func() {
		defer close(e.exited)
		e.exit = program(ctx, streams{inlet{ctx, e.input}, e.stdout, e.stderr, e.slow, &e.meter})
	}()
	return e
}

func (e *execution) stop() {
	e.cancel()
	select {
	case <-e.exited:
	case <-time.After(2 * exitGrace): // a single instruction, such as a large fill, can't be interrupted
	}
}
