// Package hooks runs lifecycle programs, WASM and native, and hands the effects
// that they ask for to a [Host]. It is part of kpkg and not for import.
package hooks

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"kpkg.dev/kpkg/hooks/protocol"
)

// Options configures a [Runner].
type Options struct {
	// CacheDir keeps compiled code between processes. If empty, none is kept.
	CacheDir string
}

// Program is a package's lifecycle program.
type Program struct {
	// Name is for messages, and is a WASM program's argv[0].
	Name string
	// Digest identifies the content. A program without one is loaded on each use.
	Digest string
	Native bool
	// Load returns the uncompressed, verified module or executable.
	Load func(context.Context) ([]byte, error)
}

// Host answers a program's effects and takes its log. Its methods are called on the goroutine of [Runner.Run].
type Host interface {
	// Answer gets a request with exactly one effect, never Done. An error ends
	// the program at once, and Run returns it unchanged.
	Answer(ctx context.Context, req protocol.Request) (protocol.Reply, error)
	// Log gets each line of stderr: redacted, with control characters replaced, and clipped to 8 KiB.
	Log(line string)
	// Redact hides the secrets in a program's text. It gets the text before any
	// clipping, since half a secret can't be recognized.
	Redact(text string) string
}

// limits bounds one run. docs/limits.md states them.
type limits struct {
	// time is the program's own: waiting for the host is not counted.
	time time.Duration
	// interpreted is the part of it after which a program moves to compiled code.
	interpreted  time.Duration
	memoryBytes  int
	messageBytes int
	logBytes     int
	effects      int
}

var defaultLimits = limits{
	time:         20 * time.Second,
	interpreted:  time.Second,
	memoryBytes:  1 << 30,
	messageBytes: protocol.MaxMessageBytes,
	logBytes:     4 << 20,
	effects:      10_000,
}

const (
	// largeStartBytes is the input past which compiling first beats interpreting.
	largeStartBytes = 64 << 10
	// closeWait is how long Close lets cancelled work tidy up.
	closeWait = 200 * time.Millisecond
)

var errClosed = errors.New("the program runner is closed")

// Runner runs programs, and keeps what it has decoded for their next run.
// It is safe for concurrent use.
type Runner struct {
	limits limits
	cache  compileCache
	open   context.Context // done once the runner is closed
	shut   context.CancelFunc
	work   sync.WaitGroup
	// cores limits how many programs decode or compute at once. Without it they would
	// use up each other's time limits, and starve kpkg's own work.
	cores *semaphore.Weighted
	// compiler lets one program be compiled at a time.
	compiler *semaphore.Weighted
	// loaders limits how many cached programs are loaded at once, which bounds peak memory.
	// It is apart from cores, so that a running program can't keep its own faster code waiting.
	loaders *semaphore.Weighted

	mu      sync.Mutex
	modules map[string]*module // by digest
}

// NewRunner returns a runner. It does no I/O.
func NewRunner(opts Options) *Runner {
	r := &Runner{limits: defaultLimits, cache: newCompileCache(opts.CacheDir), modules: map[string]*module{}}
	cores := int64(max(runtime.GOMAXPROCS(0), 2))
	r.cores, r.compiler, r.loaders = semaphore.NewWeighted(cores), semaphore.NewWeighted(1), semaphore.NewWeighted(cores)
	r.open, r.shut = context.WithCancel(context.Background())
	return r
}

// Close stops all programs and compilations, and returns promptly.
func (r *Runner) Close() {
	r.mu.Lock()
	r.shut()
	clear(r.modules) // wazero unmaps their code when it is collected
	r.mu.Unlock()

	idle := make(chan struct{})
	go func() { r.work.Wait(); close(idle) }()
	select {
	case <-idle:
	case <-time.After(closeWait):
	}
}

// Run runs p from start to its Done. The program's own failure is in Done.Error;
// the error is for the host's, and for a program that crashes or breaks the rules.
// Done and the requests reach the caller as the program sent them, unredacted.
func (r *Runner) Run(ctx context.Context, p Program, start protocol.Start, host Host) (protocol.Done, error) {
	done, err := r.run(ctx, p, start, host)
	switch {
	case !errors.Is(err, errStopped):
		return done, err
	case ctx.Err() != nil:
		return done, ctx.Err()
	}
	return done, errClosed
}

func (r *Runner) run(ctx context.Context, p Program, start protocol.Start, host Host) (protocol.Done, error) {
	first, err := encodeStart(start)
	if err != nil {
		return protocol.Done{}, fmt.Errorf("encode the input of %s: %w", p.Name, err)
	}
	runCtx, cancel := r.whileOpen(ctx)
	defer cancel()

	program, err := r.prepare(runCtx, p, len(first) > largeStartBytes)
	if err != nil {
		return protocol.Done{}, err
	}
	if r.cores.Acquire(runCtx, 1) != nil {
		return protocol.Done{}, errStopped
	}
	holdsCore := true
	// The program gives up its core while it waits for the host.
	answer := func(req protocol.Request) (protocol.Reply, error) {
		r.cores.Release(1)
		holdsCore = false
		reply, err := host.Answer(ctx, req)
		if err != nil {
			return reply, err
		}
		if r.cores.Acquire(runCtx, 1) != nil {
			return reply, errStopped
		}
		holdsCore = true
		return reply, nil
	}
	c := conversation{name: p.Name, limits: r.limits, host: host, answer: answer, log: programLog{host: host}}
	done, err := c.run(runCtx, launch(runCtx, program, first))
	if holdsCore {
		r.cores.Release(1)
	}
	return done, err
}

// Describe asks p for its schema, images and entry points.
func (r *Runner) Describe(ctx context.Context, p Program) (protocol.Description, error) {
	done, err := r.Run(ctx, p, protocol.Start{Entry: protocol.EntryDescribe}, noEffects{p.Name})
	d := done.Description
	switch {
	case err != nil:
	case d != nil && d.Protocol > protocol.Version:
		err = fmt.Errorf("the program of %s speaks protocol %d, and this kpkg speaks %d; upgrade kpkg",
			p.Name, d.Protocol, protocol.Version)
	case done.Error != "":
		err = fmt.Errorf("the program of %s could not describe itself: %s", p.Name, printable(done.Error))
	case d == nil || d.Protocol < 1:
		err = fault(p.Name, "did not describe itself", "A program answers describe with a description that names its protocol; sdk.Main does so.", nil)
	default:
		return *d, nil
	}
	return protocol.Description{}, err
}

// Warm compiles p into the cache, unless it is there. It blocks until that is
// done or ctx is. Nothing depends on its success, so it reports no failure.
func (r *Runner) Warm(ctx context.Context, p Program) {
	if p.Native || r.cache.dir == "" {
		return
	}
	ctx, cancel := r.whileOpen(ctx)
	defer cancel()
	_, _ = await(ctx, r, func() (*code, error) {
		m, err := r.module(ctx, p)
		if err != nil || m.compiled.Load() != nil || r.cache.has(m.key) {
			return nil, err
		}
		return m.compile(ctx, p)
	})
}

// Preload starts loading p for its first run, and returns at once. That run reports any failure.
func (r *Runner) Preload(ctx context.Context, p Program) {
	go func() {
		ctx, cancel := r.whileOpen(ctx)
		defer cancel()
		_, _ = r.prepare(ctx, p, false)
	}()
}

func (r *Runner) prepare(ctx context.Context, p Program, largeInput bool) (guest, error) {
	return await(ctx, r, func() (guest, error) {
		m, err := r.module(ctx, p)
		if err != nil {
			return nil, err
		}
		if p.Native {
			binary, err := m.load(ctx, p)
			return nativeGuest(p.Name, binary, r.limits), err
		}
		c, err := m.code(ctx, p, largeInput)
		return r.wasmGuest(p, m, c), err
	})
}

// whileOpen returns a context that also ends when the runner is closed.
func (r *Runner) whileOpen(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(r.open, cancel)
	return ctx, func() { stop(); cancel() }
}

// await runs work, parts of which can't be interrupted, and waits for it no longer than ctx lasts.
func await[T any](ctx context.Context, r *Runner, work func() (T, error)) (T, error) {
	var result, zero T
	var err error
	finished := make(chan struct{})
	r.mu.Lock()
	if r.open.Err() != nil || ctx.Err() != nil {
		r.mu.Unlock()
		return zero, errStopped
	}
	r.work.Go(func() { result, err = work(); close(finished) })
	r.mu.Unlock()

	select {
	case <-finished:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return zero, errStopped
	}
	return result, err
}

// noEffects is the host of a program that describes itself. Such a program is given no secrets.
type noEffects struct{ name string }

func (noEffects) Log(string)                {}
func (noEffects) Redact(text string) string { return text }

func (h noEffects) Answer(context.Context, protocol.Request) (protocol.Reply, error) {
	return protocol.Reply{}, fault(h.name, "asked for an effect while describing itself",
		"There is no cluster at build time: move the call into an entry point such as install.", nil)
}

func encodeStart(start protocol.Start) ([]byte, error) {
	start.Protocol = protocol.Version
	return encodeLine(start)
}

func encodeLine[T protocol.Start | protocol.Reply](message T) ([]byte, error) {
	var line bytes.Buffer
	enc := json.NewEncoder(&line)
	enc.SetEscapeHTML(false)
	err := enc.Encode(message)
	return line.Bytes(), err
}
