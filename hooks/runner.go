// Package hooks runs lifecycle programs, WASM and native, and hands the effects
// that they ask for to a [Host]. It is part of kpkg and not for import.
package hooks

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/internal/bulkjson"
)

// Options configures a [Runner].
type Options struct {
	// CacheDir keeps compiled code and transcripts between processes. If empty, none are kept.
	CacheDir string
	// CompileInBackground lets [Runner.Close] start a process that compiles the programs which were interpreted. See [ServeIfWorker].
	CompileInBackground bool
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
	// TranscriptKey, if set, lets a later process use this run's transcript, if it has the same key.
	// The file is encrypted with it, so it must be hard to guess, and be stored elsewhere.
	TranscriptKey string
	// NoTranscript has the program really start, and leave no transcript.
	NoTranscript bool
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
	// time is the program's own, as a [meter] measures it.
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
	interpreted:  2 * time.Second,
	memoryBytes:  1 << 30,
	messageBytes: protocol.MaxMessageBytes,
	logBytes:     4 << 20,
	effects:      10_000,
}

const (
	// largeStartBytes is the input past which compiling first beats interpreting.
	largeStartBytes = 512 << 10
	// maxPreloads keeps a command of many packages from loading programs that it would unload before their turn.
	maxPreloads = 2
	// closeWait is how long Close lets cancelled compilations tidy up.
	closeWait = 200 * time.Millisecond
)

var errClosed = errors.New("the program runner is closed")

// Runner runs programs. It keeps a few of them loaded, and the transcripts of their runs. It is safe for concurrent use.
type Runner struct {
	limits      limits
	cache       compileCache
	background  bool
	transcripts *transcripts
	residents   *residents
	open        context.Context // done once the runner is closed
	shut        context.CancelFunc
	// compiler lets one program be compiled at a time.
	compiler *semaphore.Weighted

	mu        sync.Mutex
	modules   map[string]*module // by digest
	preloaded map[string]bool    // by digest
	queued    map[*module]bool
}

// NewRunner returns a runner. It does no I/O.
func NewRunner(opts Options) *Runner {
	r := &Runner{
		limits: defaultLimits, cache: newCompileCache(opts.CacheDir), background: opts.CompileInBackground,
		transcripts: newTranscripts(opts.CacheDir), residents: newResidents(), compiler: semaphore.NewWeighted(1),
		modules: map[string]*module{}, preloaded: map[string]bool{}, queued: map[*module]bool{},
	}
	r.open, r.shut = context.WithCancel(context.Background())
	return r
}

// Close stops all programs and compilations, and returns promptly.
func (r *Runner) Close() {
	r.mu.Lock()
	r.shut()
	anyQueued := len(r.queued) > 0
	clear(r.modules)
	clear(r.queued)
	r.mu.Unlock()

	r.transcripts.close()
	waiting, cancel := context.WithTimeout(context.Background(), closeWait)
	defer cancel()
	if r.compiler.Acquire(waiting, 1) == nil {
		r.compiler.Release(1)
	}
	if anyQueued {
		startWorker(r.cache)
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
	if r.open.Err() != nil {
		return protocol.Done{}, errStopped
	}
	runCtx, cancel := r.whileOpen(ctx)
	defer cancel()
	m, err := r.module(runCtx, p)
	if err != nil {
		return protocol.Done{}, err
	}
	run := &programRun{runner: r, program: p, module: m, first: first, describes: start.Entry == protocol.EntryDescribe, host: host, hostCtx: withinRun(ctx)}
	if p.Native {
		return run.converse(runCtx, run.nativeGuest)
	}
	return run.runWASM(runCtx, p.TranscriptKey != "" && isReinstall(start))
}

// isReinstall reports whether a run is of the installed release again, as in each `sync`. Only those recur from one command to the next.
func isReinstall(start protocol.Start) bool {
	return start.Entry == protocol.EntryUpgrade && start.From != nil && start.From.Version == start.Version && bytes.Equal(start.From.Config, start.Config)
}

// Describe checks all of p's code, and asks p for its schema, images and entry points.
func (r *Runner) Describe(ctx context.Context, p Program) (protocol.Description, error) {
	if !p.Native {
		m, err := r.module(ctx, p)
		if err == nil {
			err = m.validate(ctx, p)
		}
		if err != nil {
			return protocol.Description{}, err
		}
	}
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
	if m, err := r.module(ctx, p); err == nil {
		_, _ = m.compile(ctx, p, nil)
	}
}

// Preload starts loading p for its first run, and returns at once. That run reports any failure.
func (r *Runner) Preload(ctx context.Context, p Program) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p.Native || r.preloaded[p.Digest] || len(r.preloaded) == maxPreloads {
		return
	}
	r.preloaded[p.Digest] = true
	go func() {
		ctx, cancel := r.whileOpen(ctx)
		defer cancel()
		m, err := r.module(ctx, p)
		if err != nil {
			return
		}
		leave, err := r.residents.enter(ctx, m)
		if err != nil {
			return
		}
		defer leave()
		if c, err := m.code(ctx, p, false); err == nil && c.division != nil {
			decodeStartUp(ctx, c, p.Name)
		}
	}()
}

// whileOpen returns a context that also ends when the runner is closed.
func (r *Runner) whileOpen(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(r.open, cancel)
	return ctx, func() { stop(); cancel() }
}

// await runs work, parts of which can't be interrupted, and waits for it no longer than ctx lasts.
func await[T any](ctx context.Context, work func() (T, error)) (T, error) {
	var result, zero T
	var err error
	finished := make(chan struct{})
	go func() { result, err = work(); close(finished) }()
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
	size := len(start.Config)
	if start.From != nil {
		size += len(start.From.Config)
	}
	return bulkjson.Line(start, size)
}
