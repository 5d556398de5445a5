package repoindex

import (
	"errors"
	"path/filepath"
	"slices"

	"kpkg.dev/kpkg/charts/classic"
	"kpkg.dev/kpkg/internal/sweep"
	"kpkg.dev/kpkg/repo-index/indexcopy"
)

// builtInMarks is the folder, in the cache, with an empty file for each package that some kpkg has had built in.
const builtInMarks = "built-in"

// CleanCache removes the copies of indexes from a folder that was given as [Options.CacheDir].
// A purge also forgets their editions, and which of the cached packages were built in.
func CleanCache(cacheDir string, purge bool) (freedBytes int64, err error) {
	store := indexcopy.StoreIn(cacheDir)
	if !purge {
		return store.Clean()
	}
	freedBytes, err = store.Purge()
	_, marksErr := sweep.Empty(filepath.Join(cacheDir, builtInMarks))
	return freedBytes, errors.Join(err, marksErr)
}

// expireCopies is called whenever a copy is saved, so that those of removed or passing repositories don't pile up.
func (c *Catalog) expireCopies() {
	repositories, err := readConfig(c.options.ConfigDir)
	if err != nil {
		return
	}
	remembered, _ := readConfig(c.rememberedIn()) // sources reports a fault
	helms, _ := classic.HelmRepositories()        // withHelms warns of a fault
	store := indexcopy.StoreIn(c.options.CacheDir)
	var configured []indexcopy.Folder
	for _, r := range slices.Concat(repositories, remembered) {
		configured = append(configured, store.Folder(r.Address, r.Key))
	}
	for _, r := range helms {
		configured = append(configured, store.Folder(r.Address, ""))
	}
	store.Expire(configured)
}
