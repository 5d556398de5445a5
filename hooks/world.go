package hooks

import (
	"bytes"
	"context"
	cryptorand "crypto/rand"
	"io"
	"math/rand/v2"
	"time"
)

// world is all that a WASM program can sense or change. WASM is deterministic,
// so a second instance that is given the recorded inputs retraces the first
// one's steps; its output is dropped until it has caught up.
type world struct {
	ctx            context.Context
	stdin          io.Reader
	stdout, stderr replayWriter
	seed           [32]byte
	random         *rand.ChaCha8
	began          time.Time

	// While recording, these grow. After rewind they are used up.
	recording bool
	reads     [][]byte
	clocks    []int64
	sleeps    int
}

func newWorld(ctx context.Context, s streams) *world {
	w := &world{ctx: ctx, stdin: s.stdin, began: time.Now()}
	w.stdout.to, w.stderr.to = s.stdout, s.stderr
	_, _ = cryptorand.Read(w.seed[:]) // documented never to fail
	w.random = rand.NewChaCha8(w.seed)
	return w
}

func (w *world) rewind() {
	w.recording = false
	w.random.Seed(w.seed)
	w.stdout.skip, w.stderr.skip = w.stdout.written, w.stderr.written
}

func (w *world) Read(p []byte) (int, error) {
	if !w.recording && len(w.reads) > 0 {
		n := copy(p, w.reads[0])
		w.reads = w.reads[1:]
		return n, nil // WASI tells the end of input by a count of zero
	}
	n, err := w.stdin.Read(p)
	if w.recording {
		w.reads = append(w.reads, bytes.Clone(p[:n]))
	}
	return n, err
}

func (w *world) clock(now int64) int64 {
	if w.recording {
		w.clocks = append(w.clocks, now)
	} else if len(w.clocks) > 0 {
		now, w.clocks = w.clocks[0], w.clocks[1:]
	}
	return now
}

func (w *world) walltime() (sec int64, nsec int32) {
	now := w.clock(time.Now().UnixNano())
	return now / 1e9, int32(now % 1e9)
}

// nanotime is never zero, which Go's runtime takes for a broken clock.
func (w *world) nanotime() int64 { return w.clock(int64(time.Since(w.began)) + 1) }

func (w *world) sleep(ns int64) {
	if w.recording {
		w.sleeps++
	} else if w.sleeps > 0 {
		w.sleeps--
		return
	}
	select {
	case <-time.After(time.Duration(ns)):
	case <-w.ctx.Done():
	}
}

// replayWriter drops the first skip bytes that it is given.
type replayWriter struct {
	to            io.Writer
	written, skip int
}

func (w *replayWriter) Write(p []byte) (int, error) {
	skipped := min(w.skip, len(p))
	w.skip -= skipped
	if skipped == len(p) {
		return skipped, nil
	}
	n, err := w.to.Write(p[skipped:])
	w.written += n
	return skipped + n, err
}
