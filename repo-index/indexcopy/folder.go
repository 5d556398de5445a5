package indexcopy

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"kpkg.dev/kpkg/internal/sweep"
	"kpkg.dev/kpkg/internal/wholefile"
	"kpkg.dev/kpkg/registry"
)

// unusedLifetime is how long a copy stays, unconfirmed, for a repository that is not configured.
const unusedLifetime = 30 * 24 * time.Hour

// Store is the folder of all the copies. Any number of processes may share it: a copy appears by rename, and is read from an open file.
type Store struct{ dir string }

// StoreIn returns the store within a cache folder.
func StoreIn(cacheDir string) Store { return Store{filepath.Join(cacheDir, "indexes")} }

// Folder holds a repository's copy, which is named after its edition if it has one.
type Folder string

// Folder depends on the key, since the copy is trusted for having been verified with it.
func (s Store) Folder(address, key string) Folder {
	id := sha256.Sum256([]byte(address + "\n" + key))
	return Folder(filepath.Join(s.dir, fmt.Sprintf("%x", id[:12])))
}

// Path returns the file of a copy, whose modification time is when it was last confirmed.
func (f Folder) Path(name string) string { return filepath.Join(string(f), name) }

// Save writes a copy, and removes those of older editions and any that a killed process left partial.
func (f Folder) Save(name string, content *Content) error {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return err
	}
	err := wholefile.Fill(f.Path(name), 0o600, func(file *os.File) error {
		return errors.Join(content.Encode(file), file.Sync())
	})
	if err != nil {
		return err
	}
	files, _ := sweep.List(string(f)) // tidying can wait for the next time
	for _, file := range files {
		older := editionOf(file).Valid() && editionOf(file) < registry.Edition(name)
		if older || strings.HasPrefix(filepath.Base(file.Path), wholefile.PartialPrefix) {
			_, _ = sweep.Remove(file)
		}
	}
	return nil
}

func editionOf(file sweep.File) registry.Edition { return registry.Edition(filepath.Base(file.Path)) }

// Newest returns the last edition that was saved, even if it has been cleaned since. It is empty if there is none.
func (f Folder) Newest() registry.Edition {
	files, _ := sweep.List(string(f)) // there may be none
	var newest registry.Edition
	for _, file := range files {
		if edition := editionOf(file); edition.Valid() {
			newest = max(newest, edition)
		}
	}
	return newest
}

// Clean removes the copies. An edition leaves an empty file for [Folder.Newest]: for a repository
// that is not configured, nothing else would keep an older index from being accepted.
func (s Store) Clean() (freedBytes int64, err error) {
	return s.discardEach(func(Folder, sweep.File) bool { return true })
}

// Expire cleans the copies that have gone unconfirmed for a month, but for those in the configured folders.
func (s Store) Expire(configured []Folder) {
	// What can't be removed waits for the next time.
	_, _ = s.discardEach(func(folder Folder, file sweep.File) bool {
		return !slices.Contains(configured, folder) && time.Since(file.Used) > unusedLifetime
	})
}

// Purge removes the copies, and forgets their editions.
func (s Store) Purge() (freedBytes int64, err error) {
	return s.sweepEach(func(folder Folder) (int64, error) { return sweep.Empty(string(folder)) })
}

func (s Store) discardEach(chosen func(Folder, sweep.File) bool) (freedBytes int64, err error) {
	return s.sweepEach(func(folder Folder) (freed int64, err error) {
		files, err := sweep.List(string(folder))
		for _, file := range files {
			if chosen(folder, file) {
				size, discardErr := discard(file)
				freed, err = freed+size, errors.Join(err, discardErr)
			}
		}
		return freed, err
	})
}

func discard(file sweep.File) (freedBytes int64, err error) {
	if !editionOf(file).Valid() {
		return sweep.Remove(file)
	}
	if file.Size == 0 {
		return 0, nil
	}
	// Truncating it would take it from the processes that have it open.
	if err := wholefile.Write(file.Path, nil, 0o600); err != nil {
		return 0, err
	}
	return file.Size, nil
}

// sweepEach visits each folder, and removes one that has long been empty: nobody is about to write in that.
func (s Store) sweepEach(visit func(Folder) (int64, error)) (freedBytes int64, err error) {
	entries, err := os.ReadDir(s.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		path := filepath.Join(s.dir, entry.Name())
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > unusedLifetime && os.Remove(path) == nil {
			continue
		}
		freed, visitErr := visit(Folder(path))
		freedBytes, err = freedBytes+freed, errors.Join(err, visitErr)
	}
	return freedBytes, err
}
