// Package engine renders charts with Helm's own engine. That has no limit on time or memory, so
// each rendering has a process of its own: this same program, started again with no environment.
package engine

import (
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"kpkg.dev/kpkg/charts/rendering"
	"kpkg.dev/kpkg/internal/message"
)

// Limits bounds one rendering. docs/limits.md states the defaults.
type Limits struct {
	// Time doesn't count the waits for lookups.
	Time                     time.Duration
	MemoryBytes, OutputBytes int
	Lookups                  int
}

// DefaultLimits is far past what any known chart needs.
var DefaultLimits = Limits{Time: time.Minute, MemoryBytes: 1 << 30, OutputBytes: 48 << 20, Lookups: 1000}

// Engine is a [rendering.Engine]. The program that uses it must call [ServeIfWorker] first thing.
type Engine struct {
	limits Limits
	// cores keeps renderings from using up each other's time.
	cores *semaphore.Weighted

	mu sync.Mutex
	// spare, if set, returns a worker that was started ahead of its job, or nil if that failed.
	spare func() *worker
}

// New returns an engine. It starts nothing.
func New(limits Limits) *Engine {
	return &Engine{limits: limits, cores: semaphore.NewWeighted(int64(max(runtime.GOMAXPROCS(0), 2)))}
}

// Preload implements [rendering.Engine]. It starts a worker, unless one is waiting already.
func (e *Engine) Preload(ctx context.Context) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.spare != nil {
		return
	}
	e.spare = sync.OnceValue(func() *worker {
		w, err := startWorker()
		if err != nil {
			return nil // the rendering tries again, and reports it
		}
		w.keep = context.AfterFunc(ctx, w.end)
		return w
	})
	go e.spare()
}

// takeWorker returns the spare worker if it is still there, and else a new one.
func (e *Engine) takeWorker() (*worker, error) {
	e.mu.Lock()
	spare := e.spare
	e.spare = nil
	e.mu.Unlock()
	if spare != nil {
		if w := spare(); w != nil && w.keep() {
			return w, nil
		}
	}
	return startWorker()
}

// job is the first message to a worker. Each later one is an answer.
type job struct {
	Request rendering.Request
	Limits  Limits
}

type answer struct{ Found json.RawMessage }

// report is a message from a worker: a lookup, or else the outcome.
type report struct {
	Lookup *rendering.Lookup
	Result rendering.Result
	Error  string
}

// Render implements [rendering.Engine].
func (e *Engine) Render(ctx context.Context, request rendering.Request, lookup func(rendering.Lookup) (json.RawMessage, error)) (rendering.Result, error) {
	var none rendering.Result
	if err := e.cores.Acquire(ctx, 1); err != nil {
		return none, err
	}
	defer e.cores.Release(1)
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	w, err := e.takeWorker()
	if err != nil {
		return none, fmt.Errorf("can't start kpkg again, to render the chart: %w", err)
	}
	context.AfterFunc(running, w.kill)

	result, err := e.converse(w, request, lookup, stop)
	if !errors.Is(err, errWorkerGone) {
		w.end()
		return result, err
	}
	exit := w.process.Wait()
	if running.Err() != nil {
		return none, context.Cause(running)
	}
	return none, e.explainCrash(exit, w.stderr.String())
}

var errWorkerGone = errors.New("the worker has ended")

func (e *Engine) converse(w *worker, request rendering.Request, lookup func(rendering.Lookup) (json.RawMessage, error), stop func(error)) (rendering.Result, error) {
	var none rendering.Result
	tooSlow := fmt.Errorf("rendering the chart takes longer than the limit of %s: a template may loop without end", e.limits.Time)
	if w.in.Encode(job{request, e.limits}) != nil {
		return none, errWorkerGone
	}
	timeLeft := e.limits.Time
	for lookups := 0; ; lookups++ {
		var r report
		began, timer := time.Now(), time.AfterFunc(timeLeft, func() { stop(tooSlow) })
		err := w.out.Decode(&r)
		timer.Stop()
		timeLeft -= time.Since(began)
		switch {
		case err != nil:
			return none, errWorkerGone
		case r.Error != "":
			return none, errors.New(r.Error)
		case r.Lookup == nil:
			return r.Result, nil
		case lookups == e.limits.Lookups:
			return none, fmt.Errorf("the chart looks up more than the limit of %d things", e.limits.Lookups)
		}
		found, err := lookup(*r.Lookup)
		if err != nil {
			return none, err
		}
		if w.in.Encode(answer{found}) != nil {
			return none, errWorkerGone
		}
	}
}

func (e *Engine) explainCrash(exit error, stderr string) error {
	switch {
	case strings.Contains(stderr, outOfMemory), strings.Contains(stderr, "cannot allocate memory"):
		return fmt.Errorf("rendering the chart takes more memory than the limit of %s: a template may grow without end", message.Size(e.limits.MemoryBytes))
	case strings.Contains(stderr, "stack overflow"):
		return errors.New("rendering the chart nests without end: a template calls itself, or a value holds itself")
	}
	first, _, _ := strings.Cut(stderr, "\n")
	return fmt.Errorf("rendering the chart crashed (%v): %.200s", exit, first)
}

// worker is a process that renders one chart.
type worker struct {
	process *exec.Cmd
	in      *gob.Encoder
	out     *gob.Decoder
	stderr  *head
	// keep, for a spare worker, calls off its end. It reports false if that has come.
	keep func() bool
}

// kill does no harm to a worker that has ended.
func (w *worker) kill() { _ = w.process.Process.Kill() }

func (w *worker) end() {
	w.kill()
	_ = w.process.Wait() // it has nothing more to say
}

func startWorker() (*worker, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	w := &worker{process: exec.Command(self, workerArgument), stderr: &head{}}
	// Dates come out the same on every machine.
	w.process.Env, w.process.Stderr = []string{"TZ=UTC"}, w.stderr
	in, inErr := w.process.StdinPipe()
	out, outErr := w.process.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	w.in, w.out = gob.NewEncoder(in), gob.NewDecoder(out)
	return w, w.process.Start()
}

// head is a writer that keeps the start of what it is given.
type head struct{ strings.Builder }

func (h *head) Write(data []byte) (int, error) {
	const most = 4 << 10
	h.Builder.Write(data[:min(len(data), most-h.Len())])
	return len(data), nil
}
