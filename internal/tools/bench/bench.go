package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"kpkg.dev/kpkg/internal/testcluster"
	"kpkg.dev/kpkg/registry"
)

// work is what a row asks of each tool.
type work interface {
	// stage readies what all of a row's trials share.
	stage(ctx context.Context, b *bench) (staged, error)
}

type staged struct {
	tools []tool
	// prepare readies one trial, untimed.
	prepare func(ctx context.Context, t *trial) (task, error)
	// clear, if set, deletes what stage made.
	clear func(ctx context.Context) error
}

type task struct {
	// timed is the work itself.
	timed func() error
	// finish checks that the work was done, and leaves the cluster at rest for the next trial.
	finish func() error
}

// bench is what all rows share.
type bench struct {
	options
	// id starts the name of each namespace and repository that the benchmark makes.
	id         string
	dir        string
	cluster    testcluster.Cluster
	api        *api
	measure    string
	programs   map[tool]string
	program    *registry.Package
	published  map[app]bool
	namespaces []string
}

func newBench(ctx context.Context, opts options) (*bench, error) {
	b := &bench{options: opts, id: "bench-" + strings.ToLower(rand.Text()[:6]), published: map[app]bool{}}
	var err error
	b.cluster, err = testcluster.Started()
	if err != nil {
		return nil, fmt.Errorf("no test cluster is running (%w); use `make bench`", err)
	}
	b.api, err = newAPI(b.cluster.Kubeconfig)
	if err != nil {
		return nil, err
	}
	b.programs = map[tool]string{kubectl: b.cluster.Kubectl}
	if b.programs[kpkg], err = filepath.Abs(opts.kpkg); err != nil {
		return nil, err
	}
	if b.uses(helm) {
		if b.programs[helm], err = output(ctx, nil, ".ci/helm"); err != nil {
			return nil, err
		}
	}
	b.dir, err = os.MkdirTemp("", "kpkg-bench")
	if err != nil {
		return nil, err
	}
	b.measure = filepath.Join(b.dir, "measure")
	if _, err := output(ctx, nil, "go", "build", "-o", b.measure, "./internal/e2e/measure"); err != nil {
		return nil, errors.Join(err, os.RemoveAll(b.dir))
	}
	return b, nil
}

func (b *bench) uses(t tool) bool { return slices.Contains(b.tools, t) }

func (b *bench) close(ctx context.Context) error {
	var namespaces []string
	for _, name := range b.namespaces {
		namespaces = append(namespaces, "/api/v1/namespaces/"+name)
	}
	if err := errors.Join(os.RemoveAll(b.dir), b.api.deleteAll(ctx, namespaces)); err != nil {
		return err
	}
	return each(namespaces, func(path string) error { return b.api.until(ctx, path, false) })
}

func (b *bench) newNamespace(ctx context.Context) (string, error) {
	name := fmt.Sprintf("%s-%d", b.id, len(b.namespaces))
	b.namespaces = append(b.namespaces, name)
	return name, b.api.createNamespace(ctx, name)
}

// measureRow times the tools in turns, and then counts their requests.
func (b *bench) measureRow(ctx context.Context, r *row) (*result, error) {
	s, err := r.work.stage(ctx, b)
	if err != nil {
		return nil, err
	}
	s.tools = slices.DeleteFunc(slices.Clone(s.tools), func(t tool) bool { return !b.uses(t) })
	res := &result{row: r, samples: map[tool][]sample{}, requests: map[tool][]request{}, failed: map[tool]bool{}}
	proxied, err := b.proxied(r.latency)
	if err != nil {
		return nil, err
	}
	defer proxied.proxy.Close()

	timed := proxied
	if r.latency == 0 {
		timed = b.direct()
	}
	err = b.rounds(ctx, res, s, timed, b.runs, func(t *trial, requests []request) {
		res.samples[t.tool] = append(res.samples[t.tool], t.sample)
		if timed == proxied {
			res.requests[t.tool] = requests
		}
	})
	if err == nil && b.requests && timed != proxied {
		// This needs a warm-up of its own: Helm and kubectl cache discovery by the server's address.
		err = b.rounds(ctx, res, s, proxied, 1, func(t *trial, requests []request) { res.requests[t.tool] = requests })
	}
	if err == nil && s.clear != nil {
		err = s.clear(ctx)
	}
	return res, err
}

// warmUps is two because kpkg compiles a program on its second use, if the first had no wait to do that in.
const warmUps = 2

// rounds runs each tool to warm up, and then n times for keep. Each round starts with another tool.
// If Helm or kubectl fails, as Helm can by sending thousands of requests at once, the row goes on without it.
func (b *bench) rounds(ctx context.Context, r *result, s staged, via *route, n int, keep func(*trial, []request)) error {
	for round := range warmUps + n {
		for i := range s.tools {
			tool := s.tools[(round+i)%len(s.tools)]
			if round > 0 && round < warmUps && tool != kpkg {
				continue
			}
			if r.failed[tool] {
				continue
			}
			t := &trial{bench: b, tool: tool, route: via, home: filepath.Join(b.dir, "home", r.name, string(tool))}
			requests, err := t.run(ctx, s, r.cold)
			if err != nil && ctx.Err() == nil && (tool == helm || tool == kubectl) {
				log.Printf("%-9s %-7s failed: %v", r, tool, err)
				r.failed[tool] = true
				delete(r.samples, tool)
				delete(r.requests, tool)
				continue
			}
			if err != nil {
				return fmt.Errorf("%s: %w", tool, err)
			}
			what := "warm-up"
			if round >= warmUps {
				keep(t, requests)
				what = fmt.Sprint("run ", round-warmUps+1)
			}
			if via.proxy != nil {
				what += ", behind the proxy"
			}
			log.Printf("%-9s %-7s %9s  %s", r, tool, seconds(t.sample.wall), what)
		}
	}
	return nil
}

func (t *trial) run(ctx context.Context, s staged, cold bool) ([]request, error) {
	if err := os.MkdirAll(t.home, 0o700); err != nil {
		return nil, err
	}
	task, err := s.prepare(ctx, t)
	if err == nil && cold {
		err = os.RemoveAll(t.kpkgHome())
	}
	if err != nil {
		return nil, err
	}
	t.sample = sample{}
	t.route.restart()
	err = task.timed()
	requests := t.route.restart()
	return requests, cmp.Or(err, task.finish())
}
