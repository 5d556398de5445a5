package repoindex

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/registry"
	"kpkg.dev/kpkg/registry/cosign"
	"kpkg.dev/kpkg/repo-index/indexcopy"
	"kpkg.dev/kpkg/repo-index/indexfile"
)

// How long ago the registry may last have been asked whether an index has changed.
const (
	// current is for choosing what to install: each command asks once.
	current time.Duration = 0
	// recent is for looking around.
	recent = time.Hour
	// anyAge is for what is already installed.
	anyAge time.Duration = 1<<63 - 1
)

// source is a repository with this machine's copy of its index.
type source struct {
	Repository
	catalog *Catalog
	// upgrading says that the command has looked for an instance's versions here. A remembered repository
	// then supplies the names that no other has, as a new version may need more of its packages.
	upgrading atomic.Bool

	mu      sync.Mutex
	table   *indexcopy.Table
	file    *os.File  // under table, if it came from the cache
	checked time.Time // when the registry last confirmed table
	asked   bool      // by this process
	offline bool      // it was asked in vain
}

func (s *source) folder() indexcopy.Folder {
	return indexcopy.StoreIn(s.catalog.options.CacheDir).Folder(s.Address, s.Key)
}

func (s *source) copyName() string {
	if s.isClassic() {
		return chartIndexCopy
	}
	return string(s.Seen)
}

// path is the copy's file, whose modification time is when it was last confirmed.
func (s *source) path() string { return s.folder().Path(s.copyName()) }

func (s *source) origin(name string) registry.Origin {
	if s.Name == Base {
		return registry.Origin{Repository: Base}
	}
	// With no key to lose, a chart's address is enough on any machine.
	if s.Charts && s.Key == "" {
		return registry.Origin{Reference: s.Address + "/" + name}
	}
	return registry.Origin{Repository: s.Name, Reference: s.Address + "/" + name}
}

// load opens the copy, if there is one that can be used.
func (s *source) load() {
	hasNoCopy := s.Seen == "" && !s.isClassic()
	if s.table != nil || hasNoCopy {
		return
	}
	file, err := os.Open(s.path())
	if err != nil {
		return
	}
	if info, err := file.Stat(); err == nil {
		if t, err := indexcopy.Open(file, info.Size()); err == nil {
			s.table, s.file, s.checked = t, file, info.ModTime()
			return
		}
	}
	_ = file.Close() // only read
}

// replace makes content the index, and saves the copy. The caller holds s.mu.
func (s *source) replace(content *indexcopy.Content) (err error) {
	// Another goroutine may still be reading the old table, so its file is left to the garbage collector.
	s.table, s.file = nil, nil
	if err := s.folder().Save(s.copyName(), content); err != nil {
		s.catalog.warn(fmt.Sprintf("can't keep a copy of the index of %s: %v", s.Name, err))
	} else {
		s.load()
		s.catalog.expireCopies()
	}
	if s.table == nil {
		s.table, err = content.InMemory()
	}
	s.checked = time.Now()
	return err
}

// index returns the index. If the registry can't be asked, the copy stands in, with a warning.
func (s *source) index(ctx context.Context, maxAge time.Duration) (*indexcopy.Table, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Name == Base {
		return s.builtIn()
	}
	if s.hasNoIndex() {
		return &indexcopy.Table{}, nil
	}
	s.load()
	if s.table != nil && (s.asked || time.Since(s.checked).Abs() < maxAge) {
		return s.table, nil
	}
	reached, err := s.refresh(ctx)
	if !reached && s.table != nil && ctx.Err() == nil {
		s.catalog.warn(fmt.Sprintf("using this machine's copy of the index of %s: %v", s.Name, err))
		s.offline, err = true, nil
	}
	if err != nil {
		return nil, s.unusable(err)
	}
	s.asked = true
	return s.table, nil
}

// hasNoIndex is true for charts in a registry, which has only their tags.
func (r Repository) hasNoIndex() bool { return r.Charts && !r.isClassic() }

// refresh asks for the index. Reached is false if the server couldn't be asked. The caller holds s.mu.
func (s *source) refresh(ctx context.Context) (reached bool, err error) {
	switch {
	case s.hasNoIndex():
		return true, nil
	case s.isClassic():
		err = s.refreshCharts(ctx)
		return err == nil, err
	}
	editions, err := s.catalog.client.Editions(ctx, s.Address, false)
	if err != nil {
		return false, err
	}
	// An old tag list is no rollback, as long as the edition that this machine has seen is there.
	if s.Seen != "" && (len(editions) == 0 || editions[len(editions)-1] < s.Seen) {
		exists, err := s.catalog.client.HasEdition(ctx, s.Address, s.Seen)
		if err != nil {
			return false, err
		}
		if exists {
			editions = append(editions, s.Seen)
		}
	}
	return true, s.accept(ctx, editions)
}

// lacks returns the error for a name that the repository doesn't have.
func (s *source) lacks(ctx context.Context, name string) error {
	var known []string
	if err := eachRowIn(ctx, []*source{s}, anyAge, func(_ *source, r indexcopy.Row) { known = append(known, r.Name) }); err != nil {
		return err
	}
	if near := message.Suggest(name, known); near != "" {
		return fmt.Errorf("%w: %s has no %s; did you mean %q?", registry.ErrNoPackage, s.Name, name, near)
	}
	return fmt.Errorf("%w: %s has no %s; look with `kpkg search`", registry.ErrNoPackage, s.Name, name)
}

func (s *source) unusable(err error) error {
	return fmt.Errorf("can't use the repository %s: %w", s.Name, err)
}

// builtIn is empty in a kpkg that was built without the base repository.
func (s *source) builtIn() (*indexcopy.Table, error) {
	if s.table != nil {
		return s.table, nil
	}
	files, absent := s.catalog.base()
	if absent != nil {
		return &indexcopy.Table{}, nil //nolint:nilerr // Catalog.Unknown tells of it
	}
	data, err := fs.ReadFile(files, indexfile.Name)
	if err != nil {
		return nil, err
	}
	_, content, err := indexfile.ContentOf(data)
	if err == nil {
		s.table, err = content.InMemory()
	}
	return s.table, err
}

// accept brings the copy up to the newest of the editions, and downloads nothing if it is that already.
func (s *source) accept(ctx context.Context, editions []registry.Edition) error {
	if len(editions) == 0 {
		return fmt.Errorf("there is no index at %s: check the address; `kpkg publish` makes one with the first package; for Helm charts, add --charts", s.Address)
	}
	newest := editions[len(editions)-1]
	if newest < s.Seen {
		return fmt.Errorf("its index (%s) is older than one already seen (%s), so it may hide updates\n"+
			"If its publisher confirms that it was restored or made again, run `kpkg repo remove %s` and add it again", newest, s.Seen, s.Name)
	}
	now := time.Now()
	if newest == s.Seen && s.table != nil {
		s.checked = now
		_ = os.Chtimes(s.path(), now, now) // at worst, the registry is asked again sooner
		return nil
	}
	keys, err := s.keys()
	if err != nil {
		return err
	}
	data, err := s.catalog.client.PullIndex(ctx, s.Address, newest, keys)
	if err != nil {
		return err
	}
	head, content, err := indexfile.ContentOf(data)
	if err != nil {
		return err
	}
	if err := head.CheckEdition(newest); err != nil {
		return err
	}
	if newest != s.Seen {
		if err := s.remember(ctx, newest); err != nil {
			// A configuration that is mounted read-only still serves.
			s.catalog.warn(fmt.Sprintf("can't note the newest index of %s: %v", s.Name, err))
		}
	}
	s.Seen = newest
	return s.replace(content)
}

func (s *source) remember(ctx context.Context, edition registry.Edition) error {
	if s.borrowed {
		return nil
	}
	return editConfig(ctx, s.catalog.options.ConfigDir, func(all []Repository) ([]Repository, error) {
		if i := slices.IndexFunc(all, func(r Repository) bool { return r.Address == s.Address && r.Key == s.Key }); i >= 0 {
			all[i].Seen = max(all[i].Seen, edition)
		}
		return all, nil
	})
}

// update asks the registry now, and mends a damaged copy.
func (s *source) update(ctx context.Context) (changed bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.load(); s.table != nil && !s.table.Intact() {
		s.table = nil
	}
	before := s.table
	_, err = s.refresh(ctx)
	s.asked = err == nil
	return s.table != before, err
}

// builds returns a package's builds, newest first.
func (s *source) builds(ctx context.Context, name string, maxAge time.Duration) ([]Build, error) {
	t, err := s.index(ctx, maxAge)
	if err != nil {
		return nil, err
	}
	entries, err := indexfile.EntriesIn(t, name)
	if errors.Is(err, indexcopy.ErrDamaged) {
		err = fmt.Errorf("%w: run `kpkg repo update %s`", err, s.Name)
	}
	if err != nil {
		return nil, s.unusable(err)
	}
	origin := s.origin(name)
	builds := make([]Build, len(entries))
	for i, entry := range entries {
		builds[i] = Build{entry.Manifest, entry.Digest, origin}
	}
	return builds, nil
}

// pullIndex downloads an edition, which one of the keys must have signed if there are any.
func (c *Catalog) pullIndex(ctx context.Context, address string, edition registry.Edition, keys []cosign.PublicKey) (indexfile.Index, error) {
	data, err := c.client.PullIndex(ctx, address, edition, keys)
	if err != nil {
		return indexfile.Index{}, err
	}
	index, err := indexfile.Parse(data)
	if err == nil {
		err = index.CheckEdition(edition)
	}
	return index, err
}
