package blobcache

import (
	"slices"

	"kpkg.dev/kpkg/internal/sweep"
)

const (
	// MaxBytes bounds the evictable blobs and the signatures together.
	MaxBytes = 1 << 30
	// A file counts as at least minFileBytes, which bounds their number, and so the time to list them.
	minFileBytes = 32 << 10
	// A process lists the files at its first write, and again for each such part of the limit that it writes.
	// Eviction leaves that much free.
	slackDivisor = 16
)

func (c *Cache) unpinnedDirs() []string {
	return []string{c.path(evictableDir, ""), c.path(signatureDir, "")}
}

// account notes a write, and evicts if it is time to. Reads never pay for eviction.
func (c *Cache) account(size int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.room -= max(size, minFileBytes)
	if c.room < 0 {
		c.room = c.limit / slackDivisor
		c.evictTo(c.limit - c.room)
	}
}

// evictTo removes the least recently used files past a size. What it can't list or remove waits for the next time.
func (c *Cache) evictTo(size int64) {
	files, _ := sweep.List(c.unpinnedDirs()...)
	slices.SortFunc(files, func(a, b sweep.File) int { return b.Used.Compare(a.Used) })
	for i, file := range files {
		size -= max(file.Size, minFileBytes)
		if size < 0 {
			_, _ = sweep.Remove(files[i:]...)
			return
		}
	}
}

// Clean removes all but the pinned blobs.
func (c *Cache) Clean() (freedBytes int64, err error) { return sweep.Empty(c.unpinnedDirs()...) }

// Purge removes the pinned blobs too.
func (c *Cache) Purge() (freedBytes int64, err error) {
	return sweep.Empty(append(c.unpinnedDirs(), c.path(pinnedDir, ""))...)
}

// PinnedBytes returns the size of what [Cache.Clean] leaves.
func (c *Cache) PinnedBytes() (total int64, err error) {
	files, err := sweep.List(c.path(pinnedDir, ""))
	for _, file := range files {
		total += file.Size
	}
	return total, err
}
