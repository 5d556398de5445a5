package hooks

import (
	"context"
	cryptorand "crypto/rand"
	"io"
	"math/rand/v2"
	"sync/atomic"
	"time"
)

// sandboxIO is a WASM program's stdin, stdout, stderr, clocks and random source. It records the inputs,
// and can give them again to another instance. WASM is deterministic, so that instance
// repeats the first one's steps, and its output is dropped until it has caught up.
type sandboxIO struct {
	ctx context.Context
	streams
	past
	// mayRewind says that another instance may follow, so that the past must be added to.
	mayRewind bool
	asleep    atomic.Bool

	// The rest is about the current instance.
	at       position
	unread   []byte
	random   *rand.ChaCha8
	began    time.Time
	recorder recorder
}

// past is what a program has been given and has written, in any of its instances.
type past struct {
	// startUpSeed gives the first random read, if that comes before any input, and seed all others. Only the former is in a transcript.
	startUpSeed, seed [32]byte
	messages          [][]byte
	clocks            []int64
	sleeps            int
	// written counts the bytes of stdout and stderr together.
	written int
	// uptime is the last reading of the monotonic clock.
	uptime time.Duration
}

// position is how far an instance has come. While it is behind the past, it is catching up.
type position struct{ messages, clocks, sleeps, written, randomReads int }

func newPast() past {
	var p past
	_, _ = cryptorand.Read(p.seed[:]) // documented never to fail
	_, _ = cryptorand.Read(p.startUpSeed[:])
	return p
}

func newSandboxIO(ctx context.Context, pipes streams, p past) *sandboxIO {
	s := &sandboxIO{ctx: ctx, streams: pipes, past: p, began: time.Now().Add(-p.uptime)}
	s.rewind()
	return s
}

// rewind readies s for a new instance.
func (s *sandboxIO) rewind() {
	s.at, s.unread, s.random, s.recorder = position{}, nil, rand.NewChaCha8(s.seed), newRecorder(s.startUpSeed)
}

// usageOfThread follows an instance that runs on the calling thread.
func (s *sandboxIO) usageOfThread() func() usage {
	cpu := threadCPU()
	return func() usage { return usage{cpu: cpu(), asleep: s.asleep.Load()} }
}

func (s *sandboxIO) Read(p []byte) (int, error) {
	if len(s.unread) == 0 {
		s.unread = s.nextMessage()
		s.recorder.message(s.unread)
	}
	if len(s.unread) == 0 {
		return 0, io.EOF
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

func (s *sandboxIO) nextMessage() []byte {
	if s.at.messages < len(s.messages) {
		s.at.messages++
		return s.messages[s.at.messages-1]
	}
	// A reply is there before the program gets to read it, so only one that has asked for nothing waits here.
	s.asleep.Store(true)
	defer s.asleep.Store(false)
	message := s.stdin.next()
	if s.mayRewind && message != nil {
		s.messages, s.at.messages = append(s.messages, message), s.at.messages+1
	}
	return message
}

type (
	readerFunc func([]byte) (int, error)
	writerFunc func([]byte) (int, error)
)

func (f readerFunc) Read(p []byte) (int, error)  { return f(p) }
func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func (s *sandboxIO) writer(isLog bool) io.Writer {
	to := s.output(isLog)
	return writerFunc(func(p []byte) (int, error) {
		s.recorder.output(isLog, p)
		repeated := min(s.written-s.at.written, len(p))
		s.at.written += repeated
		if repeated == len(p) {
			return repeated, nil
		}
		n, err := to.Write(p[repeated:])
		s.at.written, s.written = s.at.written+n, s.written+n
		return repeated + n, err
	})
}

func (s *sandboxIO) readRandom(p []byte) (int, error) {
	// A language's runtime reads once, as it starts, to seed its hash tables.
	s.at.randomReads++
	if s.at.randomReads == 1 && !s.recorder.begun {
		return rand.NewChaCha8(s.startUpSeed).Read(p)
	}
	s.recorder.stop()
	return s.random.Read(p)
}

func (s *sandboxIO) clock(now int64) int64 {
	switch {
	case s.at.clocks < len(s.clocks):
		now = s.clocks[s.at.clocks]
		s.at.clocks++
	case s.mayRewind:
		s.clocks, s.at.clocks = append(s.clocks, now), s.at.clocks+1
	}
	return now
}

func (s *sandboxIO) walltime() (sec int64, nsec int32) {
	s.recorder.stop()
	now := s.clock(time.Now().UnixNano())
	return now / 1e9, int32(now % 1e9)
}

// nanotime is never zero, which Go's runtime takes for a broken clock.
func (s *sandboxIO) nanotime() int64 {
	now := s.clock(int64(time.Since(s.began)) + 1)
	s.recorder.clock(now)
	return now
}

func (s *sandboxIO) sleep(ns int64) {
	s.recorder.stop()
	s.at.sleeps++
	if s.at.sleeps <= s.sleeps {
		return
	}
	s.sleeps++
	s.asleep.Store(true)
	defer s.asleep.Store(false)
	select {
	case <-time.After(time.Duration(ns)):
	case <-s.ctx.Done():
	}
}
