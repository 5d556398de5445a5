package hooks

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"kpkg.dev/kpkg/hooks/protocol"
)

func loadedModule(t *testing.T, r *Runner, digest string) *module {
	m, err := r.module(t.Context(), Program{Digest: digest})
	must(t, err)
	m.interpreted.Store(new(code))
	return m
}

func TestFewProgramsAreResident(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRunner(t, "")
		enter := func(ctx context.Context, m *module) (func(), error) {
			ctx, cancel := context.WithTimeout(ctx, time.Hour)
			defer cancel()
			return r.residents.enter(ctx, m)
		}
		var modules []*module
		var leaves []func()
		for i := range maxResident {
			m := loadedModule(t, r, fmt.Sprint(i))
			leave, err := enter(t.Context(), m)
			must(t, err)
			modules, leaves = append(modules, m), append(leaves, leave)
		}
		extra := loadedModule(t, r, "extra")
		if _, err := enter(t.Context(), extra); !errors.Is(err, errStopped) {
			t.Fatalf("one more got in: %v", err)
		}
		_, err := enter(t.Context(), modules[1])
		must(t, err)
		leave, err := enter(withinRun(t.Context()), extra)
		must(t, err)
		leave()

		leaves[0]()
		leaves[0]()
		leaves[1]()
		if modules[0].interpreted.Load() == nil {
			t.Error("a module was unloaded though nothing needs its place")
		}
		_, err = enter(t.Context(), extra)
		must(t, err)
		if modules[0].interpreted.Load() != nil || modules[1].interpreted.Load() == nil {
			t.Error("the idle module must be unloaded, and the one that still runs not")
		}
	})
}

func TestProgramThatWaitsLongGivesItsPlaceUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, release := newRunner(t, ""), make(chan struct{})
		defer close(release)
		host := hostFunc(func(protocol.Request) (protocol.Reply, error) { <-release; return protocol.Reply{}, nil })
		began := time.Now()
		for i := range maxResident + 1 {
			run := &programRun{runner: r, module: loadedModule(t, r, fmt.Sprint(i)), host: host, hostCtx: t.Context()}
			must(t, run.enter(t.Context()))
			go func() { _, _ = run.answer(protocol.Request{}) }()
		}
		if waited := time.Since(began); waited != longAnswer {
			t.Errorf("the last waited %s", waited)
		}
	})
}
