package blobcache

import (
	"bytes"
	"io"
	"os"
	"sync"
)

// Bounds on what a process holds. Past them, what another process removes is fetched again.
const (
	// Up to smallBytes, a file is held as a copy in memory, which saves a descriptor.
	smallBytes    = 64 << 10
	maxHeldMemory = 16 << 20
	maxHeldFiles  = 512
)

// holder keeps what this process has used readable, whoever evicts or cleans it.
// An open file outlives its name or, on Windows, can't be removed.
type holder struct {
	mu     sync.Mutex
	byName map[string]content
	memory int64
	files  int
}

// take holds content in the place of any of that name, or else closes it.
func (h *holder) take(name string, c content) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.dropLocked(name)
	if c.size <= smallBytes && h.memory+c.size <= maxHeldMemory {
		if data, ok := c.read(c.size); ok {
			c.close()
			c = inMemory(data)
		}
	}
	if c.isFile() && h.files >= maxHeldFiles {
		c.close()
		return
	}
	if h.byName == nil {
		h.byName = map[string]content{}
	}
	h.byName[name] = c
	h.count(c, 1)
}

func (h *holder) count(c content, sign int) {
	if c.isFile() {
		h.files += sign
	} else {
		h.memory += int64(sign) * c.size
	}
}

func (h *holder) has(name string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	_, ok := h.byName[name]
	return ok
}

func (h *holder) read(name string, maxSize int64) ([]byte, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	c, ok := h.byName[name]
	if !ok {
		return nil, false
	}
	return c.read(maxSize)
}

func (h *holder) drop(name string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.dropLocked(name)
}

func (h *holder) dropLocked(name string) {
	if old, ok := h.byName[name]; ok {
		h.count(old, -1)
		delete(h.byName, name)
		old.close()
	}
}

// content is an open file, or a copy of one in memory.
type content struct {
	from io.ReaderAt
	size int64
}

func inMemory(data []byte) content { return content{bytes.NewReader(data), int64(len(data))} }

func (c content) read(maxSize int64) ([]byte, bool) {
	if c.size > maxSize {
		return nil, false
	}
	data := make([]byte, c.size)
	n, _ := c.from.ReadAt(data, 0) // a short read says enough
	return data, n == len(data)
}

func (c content) close() {
	if file, ok := c.from.(*os.File); ok {
		_ = file.Close() // only read
	}
}

func (c content) isFile() bool {
	_, ok := c.from.(*os.File)
	return ok
}
