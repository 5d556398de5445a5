package cli

import (
	"errors"
	"fmt"

	"kpkg.dev/kpkg/hooks"
	"kpkg.dev/kpkg/internal/source"
	"kpkg.dev/kpkg/registry/blobcache"
	repoindex "kpkg.dev/kpkg/repo-index"
)

// Cleaned is what emptying the caches did, in bytes.
type Cleaned struct {
	// Packages, Programs and Indexes are what was freed. The files that syncs have fetched count as packages.
	Packages int64 `json:"packages"`
	Programs int64 `json:"programs"`
	Indexes  int64 `json:"indexes"`
	// Kept is the size of the packages that stay, as there may be no other copy.
	Kept int64 `json:"kept"`
}

// KeptBytes returns the size of the packages that only a purge of the caches removes.
func KeptBytes() (int64, error) { return blobcache.New(cacheDir()).PinnedBytes() }

// CleanCaches removes what can be fetched or compiled again, and with purge the other packages too.
// It goes on past a failure, so the result counts even with an error.
func CleanCaches(purge bool) (cleaned Cleaned, err error) {
	blobs := blobcache.New(cacheDir())
	cleanBlobs := blobs.Clean
	if purge {
		cleanBlobs = blobs.Purge
	}
	var failures [5]error
	cleaned.Packages, failures[0] = cleanBlobs()
	cleaned.Programs, failures[1] = hooks.Clean(cacheDir())
	cleaned.Indexes, failures[2] = repoindex.CleanCache(cacheDir(), purge)
	sources, err := source.Clean(cacheDir())
	cleaned.Packages, failures[4] = cleaned.Packages+sources, err
	cleaned.Kept, failures[3] = blobs.PinnedBytes()
	if err := errors.Join(failures[:]...); err != nil {
		return cleaned, fmt.Errorf("can't remove all of the cache: %w\nCheck that %s is yours, and run this again when no other kpkg is running", err, cacheDir())
	}
	return cleaned, nil
}
