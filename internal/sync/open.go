package sync

import (
	"cmp"
	"context"
	"sync"

	"kpkg.dev/kpkg/internal/sync/lockfile"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
)

// Builder builds or packs a folder, or a file of manifests.
type Builder func(ctx context.Context, path string) (*registry.Package, error)

// Open reads the files and their lock, and has the catalog use their repositories.
// With [fault.EntryErrors], it also returns a job, which is good only for [Job.Offline].
func Open(inputs Inputs, paths []string, catalog *repoindex.Catalog, build Builder) (*Job, error) {
	file, faults := Read(inputs, paths)
	if file == nil {
		return nil, faults
	}
	for _, r := range file.repositories {
		if err := catalog.Use(r.Repository); err != nil {
			return nil, r.at.Errorf("%w", err)
		}
	}
	lock, err := file.reader.readLock(file.paths[0])
	return &Job{File: file, Lock: lock, Catalog: catalog, build: build, opened: map[repoindex.Spec]func() (*registry.Package, error){}}, cmp.Or(err, faults)
}

// open opens what a spec names, once.
func (j *Job) open(ctx context.Context, spec repoindex.Spec) (*registry.Package, error) {
	j.mu.Lock()
	if j.opened[spec] == nil {
		j.opened[spec] = sync.OnceValues(func() (*registry.Package, error) {
			pkg, err := j.openAnew(ctx, spec)
			return pkg, j.File.reader.named(err)
		})
	}
	open := j.opened[spec]
	j.mu.Unlock()
	return open()
}

func (j *Job) openAnew(ctx context.Context, spec repoindex.Spec) (pkg *registry.Package, err error) {
	if spec.Kind == repoindex.SpecSource {
		pkg, err = j.build(ctx, spec.Location)
	} else {
		pkg, err = j.Catalog.Find(ctx, spec)
	}
	// A record names the commit, from which any machine can fetch the package again, and not this machine's cache.
	if checkout := j.File.Checkout(); err == nil && checkout != nil && pkg.Origin.Local() && !inSource(spec.Location) {
		pkg.Origin.Reference = checkout.Origin(spec.Location)
	}
	return pkg, err
}

func (in Inputs) readLock(file string) (*lockfile.Lock, error) {
	return lockfile.Read(file, in.readFile, in.Checkout != nil)
}

// lockIDOf returns nothing for a file on this machine whose lock is missing or can't be read.
func lockIDOf(file string) string {
	lock, err := Inputs{}.readLock(file)
	if err != nil {
		return ""
	}
	return lock.ID
}
