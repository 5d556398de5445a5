package hooks

import (
	"context"
	"sync/atomic"
	"time"

	"kpkg.dev/kpkg/hooks/protocol"
)

// programRun is one call of [Runner.Run].
type programRun struct {
	runner  *Runner
	program Program
	module  *module
	// first is the start message.
	first []byte
	// describes says that the program is only being built, and may never run again.
	describes bool
	host      Host
	hostCtx   context.Context

	// leave gives up the program's place among the residents. It is nil until the program has one.
	leave atomic.Pointer[func()]
	// refused says that the host has ended the run.
	refused bool
}

// enter waits until the program may be loaded.
func (r *programRun) enter(ctx context.Context) error {
	leave, err := r.runner.residents.enter(ctx, r.module)
	if err == nil {
		r.leave.Store(&leave)
	}
	return err
}

func (r *programRun) givePlaceUp() {
	if leave := r.leave.Load(); leave != nil {
		(*leave)()
	}
}

func (r *programRun) answer(request protocol.Request) (protocol.Reply, error) {
	defer time.AfterFunc(longAnswer, r.givePlaceUp).Stop()
	reply, err := r.host.Answer(r.hostCtx, request)
	r.refused = err != nil
	return reply, err
}

func (r *programRun) converse(ctx context.Context, program guest) (protocol.Done, error) {
	c := conversation{name: r.program.Name, limits: r.runner.limits, host: r.host, answer: r.answer, log: programLog{host: r.host}}
	return c.run(ctx, launch(ctx, func(ctx context.Context, s streams) error {
		defer r.givePlaceUp()
		return program(ctx, s)
	}, r.first))
}

func (r *programRun) nativeGuest(ctx context.Context, s streams) error {
	if err := r.enter(ctx); err != nil {
		return err
	}
	binary, err := await(ctx, func() (*[]byte, error) { return r.module.loadExecutable(ctx, r.program) })
	if err != nil {
		return err
	}
	return nativeGuest(r.program.Name, *binary, r.runner.limits)(ctx, s)
}

// runWASM uses a transcript of the same start if there is one, and leaves one. Lasting says that later processes may use it too.
func (r *programRun) runWASM(ctx context.Context, lasting bool) (protocol.Done, error) {
	w := &wasmRun{programRun: r, largeInput: len(r.first) > largeStartBytes}
	if r.program.NoTranscript {
		return r.converse(ctx, w.guest)
	}
	transcripts, id := r.runner.transcripts, newTranscriptID(r.module, r.program, r.first)
	w.earlier = transcripts.take(id)
	if w.earlier == nil && lasting {
		w.earlier = transcripts.load(id)
	}
	done, err := r.converse(ctx, w.guest)
	recorded, faulty := w.recorded.Load(), err != nil && !r.refused
	if recorded == nil || len(recorded.Turns) == 0 || faulty {
		return done, err
	}
	transcripts.hold(id, recorded)
	if lasting && err == nil && done.Error == "" {
		transcripts.save(id, recorded)
	}
	return done, err
}
