// Package blobcache keeps packages' blobs and signatures on this machine. It is part of kpkg's
// implementation, and is not for import by other modules.
//
// A blob is evictable until it is pinned. Evictable blobs and signatures share a limit, past which the
// least recently used go. A pinned blob may be the only copy there is, and only [Cache.Purge] removes it.
//
// Processes share the folder with no lock and no fsync: files appear by rename, each read of a blob is
// verified, and a process holds on to what it has used, in case another removes it.
package blobcache

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"

	"kpkg.dev/kpkg/internal/wholefile"
)

// The folders within the cache.
const (
	evictableDir = "evictable"
	signatureDir = "signatures"
	// pinnedDir is also where kpkg kept every blob before it had a limit. Nothing says
	// which of those can be fetched again, so they all count as pinned.
	pinnedDir = "blobs/sha256"
)

// A use is noted, as a file's modification time, only if the last one is older than this.
const useResolution = time.Minute

// Cache is one process's view of the folder. It is safe for concurrent use.
type Cache struct {
	dir   string
	limit int64
	held  holder

	mu sync.Mutex
	// room is what this process may write before it has to look at the folder again.
	room int64
}

// New returns the cache in a folder, which need not exist. It does no I/O.
func New(dir string) *Cache { return &Cache{dir: dir, limit: MaxBytes} }

func (c *Cache) path(folder, name string) string {
	return filepath.Join(c.dir, filepath.FromSlash(folder), name)
}

// valid reports whether a digest is safe as a file's name.
func valid(sum digest.Digest) bool { return sum.Validate() == nil && sum.Algorithm() == digest.SHA256 }

// Get reports false for a blob that is missing, corrupt or larger than maxSize.
func (c *Cache) Get(sum digest.Digest, maxSize int64) ([]byte, bool) {
	if !valid(sum) {
		return nil, false
	}
	// Pin writes its copy before it removes the other, so in this order one of them is found.
	return c.read(sum.Encoded(), maxSize, func(data []byte) bool { return digest.FromBytes(data) == sum }, evictableDir, pinnedDir)
}

// Has reports whether there is a blob of that size, without reading it. That counts as a use.
func (c *Cache) Has(sum digest.Digest, size int64) bool {
	if !valid(sum) {
		return false
	}
	for _, folder := range []string{evictableDir, pinnedDir} {
		file, err := use(c.path(folder, sum.Encoded()))
		if err != nil {
			continue
		}
		if file.size == size {
			c.held.take(sum.Encoded(), file)
			return true
		}
		file.close()
	}
	return c.held.has(sum.Encoded())
}

// Put stores an evictable blob. The data must match the digest.
func (c *Cache) Put(sum digest.Digest, data []byte) error {
	if err := c.writeBlob(evictableDir, sum, data); err != nil {
		return err
	}
	c.account(int64(len(data)))
	return nil
}

// Pin saves a blob from eviction and from [Cache.Clean]. It calls load, for data that matches the digest, unless that is done already.
func (c *Cache) Pin(sum digest.Digest, size int64, load func() ([]byte, error)) error {
	evictable := c.path(evictableDir, sum.Encoded())
	// A blob is put beside a pinned copy when that has turned out corrupt.
	_, err := os.Stat(evictable)
	superseded := err == nil
	if info, err := os.Stat(c.path(pinnedDir, sum.Encoded())); err == nil && info.Size() == size && !superseded {
		return nil
	}
	data, err := load()
	if err != nil {
		return err
	}
	if err := c.writeBlob(pinnedDir, sum, data); err != nil {
		return err
	}
	_ = os.Remove(evictable) // or else it is evicted in time
	return nil
}

// HasSignature reports whether [Cache.PutSignature] has stored under a name what verifies accepts.
func (c *Cache) HasSignature(name string, maxSize int64, verifies func([]byte) bool) bool {
	_, ok := c.read(name, maxSize, verifies, signatureDir)
	return ok
}

// PutSignature ignores a failure, which only means that the signature is fetched again.
func (c *Cache) PutSignature(name string, data []byte) {
	if c.write(signatureDir, name, data) == nil {
		c.account(int64(len(data)))
	}
}

// read returns the first good copy in the folders or, if they have none at all, the one that this process holds.
func (c *Cache) read(name string, maxSize int64, good func([]byte) bool, folders ...string) ([]byte, bool) {
	missing := true
	for _, folder := range folders {
		file, err := use(c.path(folder, name))
		missing = missing && errors.Is(err, fs.ErrNotExist)
		if err != nil {
			continue
		}
		if data, ok := file.read(maxSize); ok && good(data) {
			c.held.take(name, file)
			return data, true
		}
		file.close()
	}
	if !missing {
		return nil, false
	}
	data, ok := c.held.read(name, maxSize)
	return data, ok && good(data)
}

func (c *Cache) writeBlob(folder string, sum digest.Digest, data []byte) error {
	err := c.write(folder, sum.Encoded(), data)
	if err == nil {
		return nil
	}
	// On Windows a rename fails while another process reads the same blob.
	if there, readErr := os.ReadFile(c.path(folder, sum.Encoded())); readErr == nil && digest.FromBytes(there) == sum {
		return nil
	}
	return err
}

func (c *Cache) write(folder, name string, data []byte) error {
	path := c.path(folder, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	err := wholefile.Write(path, data, 0o600)
	if err != nil && c.held.has(name) {
		// Windows doesn't replace a file that is open.
		c.held.drop(name)
		err = wholefile.Write(path, data, 0o600)
	}
	if err != nil {
		return err
	}
	file, err := use(path)
	if err != nil {
		// Another process has removed it already.
		file = inMemory(data)
	}
	c.held.take(name, file)
	return nil
}

// use opens a file, and notes the use.
func use(path string) (content, error) {
	file, err := os.Open(path)
	if err != nil {
		return content{}, err
	}
	info, err := file.Stat()
	if err != nil {
		return content{}, errors.Join(err, file.Close())
	}
	if now := time.Now(); now.Sub(info.ModTime()).Abs() > useResolution {
		_ = os.Chtimes(path, now, now) // it only orders eviction
	}
	return content{file, info.Size()}, nil
}
