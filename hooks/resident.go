package hooks

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// maxResident is how many different programs are in memory, at some tens of megabytes each.
	maxResident = 4
	// longAnswer is the wait for the host after which a program gives up its place. It may be waiting for one that has none.
	longAnswer = 3 * time.Second
)

// residents decides which programs are loaded. Any number of runs share one program's place.
type residents struct {
	mu sync.Mutex
	// places is how many programs are loaded.
	places int
	runs   map[*module]int
	// idle holds the loaded modules that nothing runs, the one that ran last at the end.
	idle []*module
	// freed is closed, and replaced, when a place becomes free.
	freed chan struct{}
}

func newResidents() *residents {
	return &residents{places: maxResident, runs: map[*module]int{}, freed: make(chan struct{})}
}

type withinRunKey struct{}

// withinRun marks the context in which a host answers a program. A program that the host runs to do so never waits for a place.
func withinRun(ctx context.Context) context.Context {
	return context.WithValue(ctx, withinRunKey{}, true)
}

// enter waits for a place for m. Leave may be called any number of times.
func (r *residents) enter(ctx context.Context, m *module) (leave func(), err error) {
	for {
		r.mu.Lock()
		if r.runs[m] > 0 || len(r.runs) < r.places || ctx.Value(withinRunKey{}) != nil {
			r.runs[m]++
			r.idle = slices.DeleteFunc(r.idle, func(other *module) bool { return other == m })
			r.unloadSurplus()
			r.mu.Unlock()
			return sync.OnceFunc(func() { r.leave(m) }), nil
		}
		freed := r.freed
		r.mu.Unlock()
		select {
		case <-freed:
		case <-ctx.Done():
			return nil, errStopped
		}
	}
}

func (r *residents) leave(m *module) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.runs[m]--
	if r.runs[m] > 0 {
		return
	}
	delete(r.runs, m)
	r.idle = append(r.idle, m)
	r.unloadSurplus()
	close(r.freed)
	r.freed = make(chan struct{})
}

func (r *residents) unloadSurplus() {
	for len(r.idle) > 0 && len(r.runs)+len(r.idle) > r.places {
		r.idle[0].unload()
		r.idle = r.idle[1:]
	}
}

// SpareMemory keeps one program loaded from now on. It is for a command that spends its time on data, and so can afford to load each again.
func (r *Runner) SpareMemory() {
	r.residents.mu.Lock()
	defer r.residents.mu.Unlock()
	r.residents.places = 1
}
