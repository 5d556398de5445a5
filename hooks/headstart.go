package hooks

import (
	"bytes"
	"context"
	"time"

	"kpkg.dev/kpkg/hooks/protocol"
)

// headStart is a program that was launched ahead of its Run.
type headStart struct {
	digest string
	start  []byte
	*execution
}

// HeadStart lets a WASM program compute up to its first output, for a Run with the same start to
// take over. Until then nothing of it shows. One program at a time gets this, and it is dropped
// if no Run comes soon, so a program's clock is never far behind. It reports no failure: Run does.
func (r *Runner) HeadStart(ctx context.Context, p Program, start protocol.Start) {
	first, err := encodeStart(start)
	if err != nil || p.Native || p.Digest == "" {
		return
	}
	program, err := r.prepare(ctx, p, len(first) > largeStartBytes)
	if err != nil {
		return
	}
	ahead := &headStart{p.Digest, first, launch(r.open, program, first)}
	if earlier := r.ahead.Swap(ahead); earlier != nil {
		earlier.cancel()
	}
	time.AfterFunc(r.limits.headStart, func() {
		if r.ahead.CompareAndSwap(ahead, nil) {
			ahead.cancel()
		}
	})
}

// takeOrLaunch returns the execution that has a head start on this very run, or else a new one.
func (r *Runner) takeOrLaunch(ctx context.Context, p Program, program guest, start []byte) *execution {
	if ahead := r.ahead.Load(); ahead != nil && ahead.digest == p.Digest && bytes.Equal(ahead.start, start) && r.ahead.CompareAndSwap(ahead, nil) {
		return ahead.execution
	}
	return launch(ctx, program, start)
}
