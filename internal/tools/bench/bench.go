package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"kpkg.dev/kpkg/internal/testcluster"
	"kpkg.dev/kpkg/registry"
)

// bench is what all rows share.
type bench struct {
	options
	// id starts the name of each namespace and repository that the benchmark makes.
	id       string
	dir      string
	cluster  testcluster.Cluster
	api      *api
	measure  string
	programs map[tool]string
	registry *registry.Client
	// program is built when it is first needed.
	program    *program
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
	if b.programs[helm], err = output(ctx, nil, ".ci/helm"); err != nil {
		return nil, err
	}
	b.dir, err = os.MkdirTemp("", "kpkg-bench")
	if err != nil {
		return nil, err
	}
	b.registry = registry.NewClient(registry.Options{CacheDir: b.dir})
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
	return b.api.untilGone(ctx, namespaces)
}

func (b *bench) newNamespace(ctx context.Context) (string, error) {
	names, err := b.newNamespaces(ctx, 1)
	return names[0], err
}

func (b *bench) newNamespaces(ctx context.Context, n int) ([]string, error) {
	var names []string
	for range n {
		name := fmt.Sprintf("%s-%d", b.id, len(b.namespaces))
		b.namespaces, names = append(b.namespaces, name), append(names, name)
	}
	return names, each(names, func(name string) error { return b.api.createNamespace(ctx, name) })
}
