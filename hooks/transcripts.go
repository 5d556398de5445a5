package hooks

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/gob"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"kpkg.dev/kpkg/internal/wholefile"
)

const (
	// transcriptFormat is part of each ID, so a file of another format is never found.
	transcriptFormat = 1
	// maxHeldBytes bounds the transcripts in memory, and maxSavedBytes those on disk.
	maxHeldBytes, maxSavedBytes = 64 << 20, 64 << 20
)

// transcriptID stands for a program, its start message and [Program.TranscriptKey].
type transcriptID [sha256.Size]byte

func newTranscriptID(m *module, p Program, start []byte) (id transcriptID) {
	hash := sha256.New()
	_, _ = fmt.Fprintf(hash, "%d %s %q %q ", transcriptFormat, m.key, p.Name, p.TranscriptKey)
	_, _ = hash.Write(start)
	hash.Sum(id[:0])
	return id
}

// transcripts holds a plan's transcripts for the real run, and saves some for later commands. A transcript may hold secrets, so
// its file is encrypted with its ID, and named by a hash of that. Nothing depends on a file, so no failure is reported.
type transcripts struct {
	dir   string // empty if none are saved
	added atomic.Bool

	mu        sync.Mutex
	held      map[transcriptID]*transcript
	heldBytes int
}

func newTranscripts(cacheDir string) *transcripts {
	t := &transcripts{held: map[transcriptID]*transcript{}}
	if cacheDir != "" {
		t.dir = filepath.Join(cacheDir, cacheFormat+"-transcripts")
	}
	return t
}

// take returns a transcript for one use, or nil.
func (ts *transcripts) take(id transcriptID) *transcript {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return ts.remove(id)
}

func (ts *transcripts) remove(id transcriptID) *transcript {
	t := ts.held[id]
	if t != nil {
		delete(ts.held, id)
		ts.heldBytes -= t.size()
	}
	return t
}

// hold makes room by dropping any others.
func (ts *transcripts) hold(id transcriptID, t *transcript) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.remove(id)
	ts.heldBytes += t.size()
	for other := range ts.held {
		if ts.heldBytes <= maxHeldBytes {
			break
		}
		ts.remove(other)
	}
	ts.held[id] = t
}

func (ts *transcripts) path(id transcriptID) string {
	name := sha256.Sum256(id[:])
	return filepath.Join(ts.dir, hex.EncodeToString(name[:16]))
}

func (id transcriptID) cipher() (cipher.AEAD, error) {
	block, err := aes.NewCipher(id[:])
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// load returns nil if no intact transcript is saved.
func (ts *transcripts) load(id transcriptID) *transcript {
	aead, err := id.cipher()
	if err != nil || ts.dir == "" {
		return nil
	}
	sealed, err := os.ReadFile(ts.path(id))
	if err != nil {
		return nil
	}
	var t transcript
	plain, err := aead.Open(nil, nil, sealed, nil)
	if err != nil || gob.NewDecoder(bytes.NewReader(plain)).Decode(&t) != nil {
		return nil
	}
	_ = os.Chtimes(ts.path(id), time.Time{}, time.Now()) // only orders eviction
	return &t
}

func (ts *transcripts) save(id transcriptID, t *transcript) {
	var plain bytes.Buffer
	aead, err := id.cipher()
	if err != nil || privateFolder(ts.dir) != nil || gob.NewEncoder(&plain).Encode(t) != nil {
		return
	}
	if wholefile.Write(ts.path(id), aead.Seal(nil, nil, plain.Bytes(), nil), 0o600) == nil {
		ts.added.Store(true)
	}
}

// close brings the folder back within its bound.
func (ts *transcripts) close() {
	if ts.added.Swap(false) {
		trim(ts.dir, maxSavedBytes)
	}
}
