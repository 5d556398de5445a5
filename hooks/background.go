package hooks

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/gofrs/flock"

	"kpkg.dev/kpkg/internal/wholefile"
)

// Compiling a program takes several times as long as interpreting it once, so no command waits for that. It queues
// the module in the compile cache, and as it ends starts a worker: a process of the lowest priority that outlives it.

const (
	workerArgument = "__compile-programs"
	queuedSuffix   = ".queued"
	calledSuffix   = ".called"
	workerLock     = "worker.lock"
	// maxQueued bounds the work that one command leaves behind.
	maxQueued = 8
)

// isWorkerProgram says that this executable calls [ServeIfWorker], and so can be started as a worker.
var isWorkerProgram bool

// ServeIfWorker compiles the queued programs and exits, if a [Runner] has started this process. Otherwise it returns at once.
func ServeIfWorker() {
	isWorkerProgram = true
	if len(os.Args) != 3 || os.Args[1] != workerArgument {
		return
	}
	lowerPriority()
	runtime.GOMAXPROCS(1) // a low priority doesn't keep it from slowing a core's other thread
	compileQueued(context.Background(), compileCache{dir: os.Args[2], maxBytes: maxCacheBytes})
	os.Exit(0)
}

// compileLater queues an interpreted program, with the functions that it has called. Nothing depends on its success, so it reports no failure.
func (r *Runner) compileLater(m *module, called []int) {
	confined := m.confined.Load()
	if !r.background || r.cache.dir == "" || confined == nil || confined.TooComplex {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if (!r.queued[m] && len(r.queued) == maxQueued) || privateFolder(r.cache.dir) != nil {
		return
	}
	path := filepath.Join(r.cache.dir, m.key)
	if list, err := json.Marshal(called); err == nil {
		_ = os.WriteFile(path+calledSuffix, list, 0o600) // without it, the module is compiled whole
	}
	if !r.queued[m] && wholefile.Write(path+queuedSuffix, confined.Binary, 0o600) == nil {
		r.queued[m] = true
	}
}

// startWorker gives the worker none of this process's streams or files, so that nothing which shares them waits for it.
func startWorker(cache compileCache) {
	self, err := os.Executable()
	if err != nil || !isWorkerProgram || keepFilesFromChildren() != nil {
		return
	}
	dir, err := filepath.Abs(cache.dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return
	}
	worker := exec.Command(self, workerArgument, dir)
	worker.Dir, worker.SysProcAttr = filepath.VolumeName(dir)+string(filepath.Separator), detached()
	if worker.Start() == nil {
		// An agent outlives its workers, and would collect zombies.
		go func() { _ = worker.Wait() }()
	}
}

// compileQueued empties the queue, unless another worker is doing so.
func compileQueued(ctx context.Context, cache compileCache) {
	lock := flock.New(filepath.Join(cache.dir, workerLock))
	if locked, _ := lock.TryLock(); !locked {
		return
	}
	defer func() { _ = lock.Unlock() }()
	for {
		key, binary, ok := cache.dequeue()
		if !ok {
			return
		}
		r := NewRunner(Options{})
		r.cache = cache
		p := Program{Digest: key, Load: func(context.Context) ([]byte, error) { return binary, nil }}
		if m, err := r.module(ctx, p); err == nil {
			m.key = key
			_, _ = m.compile(ctx, p, cache.takeCalled(key)) // a module that can't be compiled is interpreted
		}
		r.Close()
	}
}

// dequeue takes a module off the queue first, so that one which kills its worker isn't tried for ever.
func (c compileCache) dequeue() (key string, binary []byte, ok bool) {
	entries, _ := os.ReadDir(c.dir)
	for _, entry := range entries {
		key, isQueued := strings.CutSuffix(entry.Name(), queuedSuffix)
		if !isQueued {
			continue
		}
		path := filepath.Join(c.dir, entry.Name())
		binary, err := os.ReadFile(path)
		if os.Remove(path) == nil && err == nil {
			return key, binary, true
		}
	}
	return "", nil, false
}

// takeCalled returns nil if no intact list was left for a queued module.
func (c compileCache) takeCalled(key string) (called []int) {
	path := filepath.Join(c.dir, key+calledSuffix)
	list, err := os.ReadFile(path)
	_ = os.Remove(path) // else it is trimmed in time
	if err != nil || json.Unmarshal(list, &called) != nil {
		return nil
	}
	return called
}
