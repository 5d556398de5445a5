package hooks

import (
	"bytes"
	"context"
	cryptorand "crypto/rand"
	"io"
	"math/rand/v2"
	"time"
)

// sandboxIO is a WASM program's stdin, stdout, stderr, clocks and random source. It can record
// the inputs and replay them to a second instance. WASM is deterministic, so that instance
// repeats the first one's steps, and its output is dropped until it has caught up.
type sandboxIO struct {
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

func newSandboxIO(ctx context.Context, pipes streams) *sandboxIO {
	s := &sandboxIO{ctx: ctx, stdin: pipes.stdin, began: time.Now()}
	s.stdout.to, s.stderr.to = pipes.stdout, pipes.stderr
	_, _ = cryptorand.Read(s.seed[:]) // documented never to fail
	s.random = rand.NewChaCha8(s.seed)
	return s
}

func (s *sandboxIO) rewind() {
	s.recording = false
	s.random.Seed(s.seed)
	s.stdout.skip, s.stderr.skip = s.stdout.written, s.stderr.written
}

func (s *sandboxIO) Read(p []byte) (int, error) {
	if !s.recording && len(s.reads) > 0 {
		n := copy(p, s.reads[0])
		s.reads = s.reads[1:]
		return n, nil // WASI tells the end of input by a count of zero
	}
	n, err := s.stdin.Read(p)
	if s.recording {
		s.reads = append(s.reads, bytes.Clone(p[:n]))
	}
	return n, err
}

func (s *sandboxIO) clock(now int64) int64 {
	if s.recording {
		s.clocks = append(s.clocks, now)
	} else if len(s.clocks) > 0 {
		now, s.clocks = s.clocks[0], s.clocks[1:]
	}
	return now
}

func (s *sandboxIO) walltime() (sec int64, nsec int32) {
	now := s.clock(time.Now().UnixNano())
	return now / 1e9, int32(now % 1e9)
}

// nanotime is never zero, which Go's runtime takes for a broken clock.
func (s *sandboxIO) nanotime() int64 { return s.clock(int64(time.Since(s.began)) + 1) }

func (s *sandboxIO) sleep(ns int64) {
	if s.recording {
		s.sleeps++
	} else if s.sleeps > 0 {
		s.sleeps--
		return
	}
	select {
	case <-time.After(time.Duration(ns)):
	case <-s.ctx.Done():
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
