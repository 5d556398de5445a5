package blobcache

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"kpkg.dev/kpkg/internal/expect"
	"kpkg.dev/kpkg/internal/wholefile"
)

// blobSize is too large to be held in memory.
const blobSize = 2 * smallBytes

type blob struct {
	sum  digest.Digest
	data []byte
}

func blobOf(n, size int) blob {
	data := make([]byte, size)
	copy(data, strconv.Itoa(n))
	return blob{digest.FromBytes(data), data}
}

func (b blob) in(c *Cache) bool {
	_, ok := c.Get(b.sum, int64(len(b.data)))
	return ok
}

// onDisk looks without counting as a use.
func (b blob) onDisk(c *Cache, folder string) bool {
	_, err := os.Stat(c.path(folder, b.sum.Encoded()))
	return err == nil
}

func (b blob) pin(c *Cache) error {
	return c.Pin(b.sum, int64(len(b.data)), func() ([]byte, error) { return b.data, nil })
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func age(t *testing.T, path string, by time.Duration) {
	t.Helper()
	check(t, os.Chtimes(path, time.Time{}, time.Now().Add(-by)))
}

// limited is the cache of another process, with room for so many blobs.
func limited(dir string, blobs int64) *Cache {
	c := New(dir)
	c.limit = blobs * blobSize
	return c
}

func TestLeastRecentlyUsedGoFirst(t *testing.T) {
	dir := t.TempDir()
	c := New(dir)
	var blobs []blob
	for i := range 6 {
		blobs = append(blobs, blobOf(i, blobSize))
		check(t, c.Put(blobs[i].sum, blobs[i].data))
		age(t, c.path(evictableDir, blobs[i].sum.Encoded()), time.Duration(10-i)*time.Hour)
	}
	c.PutSignature("old", []byte("signed"))
	age(t, c.path(signatureDir, "old"), 24*time.Hour)
	if !blobs[0].in(New(dir)) || !New(dir).Has(blobs[1].sum, blobSize) {
		t.Fatal("a blob is missing")
	}
	blobs = append(blobs, blobOf(6, blobSize))
	// With its slack, this leaves four.
	check(t, limited(dir, 5).Put(blobs[6].sum, blobs[6].data))
	var left []int
	for i, b := range blobs {
		if b.onDisk(c, evictableDir) {
			left = append(left, i)
		}
	}
	if want := []int{0, 1, 5, 6}; !slices.Equal(left, want) {
		t.Errorf("left %v, want %v", left, want)
	}
	if New(dir).HasSignature("old", blobSize, func([]byte) bool { return true }) {
		t.Error("the signature wasn't evicted")
	}
}

func TestOneProcessKeepsToTheLimit(t *testing.T) {
	for size, most := range map[int]int{blobSize: 32, 10: 32 * blobSize / minFileBytes} {
		c := limited(t.TempDir(), 32)
		for i := range 2 * most {
			b := blobOf(i, size)
			check(t, c.Put(b.sum, b.data))
			if files := expect.Must(os.ReadDir(c.path(evictableDir, ""))); len(files) > most {
				t.Fatalf("there are %d blobs of %d bytes, over %d", len(files), size, most)
			}
		}
	}
}

func TestOnlyAPurgeRemovesPinnedAndEarlierBlobs(t *testing.T) {
	dir := t.TempDir()
	c, pinned, earlier, other := limited(dir, 2), blobOf(1, blobSize), blobOf(2, blobSize), blobOf(3, blobSize)
	check(t, c.Put(pinned.sum, pinned.data))
	check(t, pinned.pin(c))
	check(t, os.WriteFile(filepath.Join(dir, "blobs", "sha256", earlier.sum.Encoded()), earlier.data, 0o600))
	age(t, c.path(pinnedDir, pinned.sum.Encoded()), 1000*time.Hour)
	age(t, c.path(pinnedDir, earlier.sum.Encoded()), 1000*time.Hour)
	check(t, c.Put(other.sum, other.data))

	if freed := expect.Must(c.Clean()); freed != blobSize || other.in(New(dir)) {
		t.Errorf("cleaning freed %d bytes, want the one evictable blob", freed)
	}
	if !pinned.in(New(dir)) || !earlier.in(New(dir)) || expect.Must(c.PinnedBytes()) != 2*blobSize {
		t.Error("a pinned blob is gone")
	}
	if freed := expect.Must(c.Purge()); freed != 2*blobSize || pinned.in(New(dir)) || earlier.in(New(dir)) {
		t.Errorf("a purge freed %d bytes, want both pinned blobs", freed)
	}
}

func TestCorruptPinnedBlobIsReplaced(t *testing.T) {
	dir, b := t.TempDir(), blobOf(1, blobSize)
	c := New(dir)
	check(t, b.pin(c))
	check(t, os.WriteFile(c.path(pinnedDir, b.sum.Encoded()), blobOf(2, blobSize).data, 0o600))
	if b.in(c) {
		t.Fatal("a corrupt blob was read")
	}
	check(t, c.Put(b.sum, b.data))
	check(t, b.pin(c))
	expect.Must(c.Clean())
	if !b.in(New(dir)) {
		t.Error("the corrupt copy stayed, and the good one went")
	}
}

func TestWhatWasUsedOutlivesAPurge(t *testing.T) {
	for _, size := range []int{10, blobSize} {
		dir := t.TempDir()
		c, written, read, seen := New(dir), blobOf(1, size), blobOf(2, size), blobOf(3, size)
		check(t, c.Put(written.sum, written.data))
		check(t, New(dir).Put(read.sum, read.data))
		check(t, seen.pin(New(dir)))
		if !read.in(c) || !c.Has(seen.sum, int64(size)) {
			t.Fatal("a blob is missing")
		}
		expect.Must(New(dir).Purge())
		for i, b := range []blob{written, read, seen} {
			if !b.in(c) || b.in(New(dir)) {
				t.Errorf("blob %d, of %d bytes, should be there for its user alone", i, size)
			}
		}
	}
}

func TestHoldingIsBounded(t *testing.T) {
	var h holder
	path := filepath.Join(t.TempDir(), "blob")
	check(t, os.WriteFile(path, make([]byte, smallBytes), 0o600))
	const most = maxHeldMemory/smallBytes + maxHeldFiles
	for i := range most + 10 {
		h.take(strconv.Itoa(i), expect.Must(use(path)))
	}
	if len(h.byName) != most {
		t.Errorf("holds %d, want %d", len(h.byName), most)
	}
	for i := range most {
		h.drop(strconv.Itoa(i))
	}
	if h.files != 0 || h.memory != 0 {
		t.Errorf("with nothing held, it counts %d files and %d bytes", h.files, h.memory)
	}
}

func TestCleanRemovesOnlyAbandonedPartialFiles(t *testing.T) {
	c := New(t.TempDir())
	check(t, os.MkdirAll(c.path(evictableDir, ""), 0o700))
	writing, abandoned := c.path(evictableDir, wholefile.PartialPrefix+"a"), c.path(evictableDir, wholefile.PartialPrefix+"b")
	check(t, os.WriteFile(writing, []byte("1"), 0o600))
	check(t, os.WriteFile(abandoned, []byte("22"), 0o600))
	age(t, abandoned, 2*time.Hour)
	if freed := expect.Must(c.Clean()); freed != 2 {
		t.Errorf("freed %d bytes, want 2", freed)
	}
}

func TestUsersDontFailWhileOthersEvictAndClean(t *testing.T) {
	dir := t.TempDir()
	var users, cleaner sync.WaitGroup
	var done atomic.Bool
	cleaner.Go(func() {
		for !done.Load() {
			if _, err := New(dir).Clean(); err != nil {
				t.Error(err)
			}
		}
	})
	for range 4 {
		users.Go(func() {
			for i := range 20 {
				c, b := limited(dir, 2), blobOf(i, blobSize)
				if err := c.Put(b.sum, b.data); err != nil || !b.in(c) {
					t.Errorf("blob %d is lost to its writer: %v", i, err)
				}
				if err := b.pin(c); err != nil || !b.in(New(dir)) {
					t.Errorf("blob %d is lost though pinned: %v", i, err)
				}
			}
		})
	}
	users.Wait()
	done.Store(true)
	cleaner.Wait()
}
