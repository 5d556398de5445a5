package hooks

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"kpkg.dev/kpkg/hooks/protocol"
)

func TestHeadStart(t *testing.T) {
	t.Parallel()
	r := newRunner(t, "")
	r.limits.headStart = time.Hour
	begin := func(name string) *headStart {
		r.HeadStart(t.Context(), wasm, mode(name))
		return r.ahead.Load()
	}

	ahead := begin("echo")
	if other := mustRun(t, r, wasm, mode("unknown")); len(other) != 1 || r.ahead.Load() != ahead {
		t.Errorf("a run with other input took the head start, and noted %q", other)
	}
	var host notes
	var log []string
	if _, err := r.Run(t.Context(), wasm, mode("echo"), &host, func(line string) { log = append(log, line) }); err != nil {
		t.Fatal(err)
	}
	<-ahead.exited
	if fresh := mustRun(t, r, wasm, mode("echo")); !slices.Equal(host, fresh) || len(log) != 3 {
		t.Errorf("after a head start the notes are %q and the log %q; without, the notes are %q", host, log, fresh)
	}

	// It may have ended before its run came.
	<-begin("silent").exited
	_, err := r.Run(t.Context(), wasm, mode("silent"), &host, nil)
	wantError(t, err, "ended before it was done")

	// The run's context governs it, not the one that launched it.
	ahead = begin("sleep")
	ctx, cancel := context.WithCancel(t.Context())
	_, err = r.Run(ctx, wasm, mode("sleep"), hostFunc(func(protocol.Request) (protocol.Reply, error) { cancel(); return protocol.Reply{}, nil }), nil)
	if <-ahead.exited; !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled run gave %v", err)
	}

	// One that no run takes is stopped: by the next, by its age, or by Close.
	ahead = begin("loop")
	r.limits.headStart = 100 * time.Millisecond
	next := begin("loop")
	if <-ahead.exited; next != nil {
		<-next.exited
	}
	r.limits.headStart = time.Hour
	ahead = begin("loop")
	r.Close()
	<-ahead.exited
}

func TestNativeProgramsGetNoHeadStart(t *testing.T) {
	r := newRunner(t, "")
	if r.HeadStart(t.Context(), native, mode("echo")); r.ahead.Load() != nil {
		t.Error("a program with no sandbox was started before its run")
	}
}
