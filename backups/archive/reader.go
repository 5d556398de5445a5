package archive

import (
	"archive/zip"
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"
)

const (
	ageIntro        = "age-encryption.org/v1"
	readBufferBytes = 1 << 20
)

// The reasons that an archive is refused. Any other error is its source's.
var (
	ErrNotArchive = errors.New("it is not a backup of kpkg's")
	ErrWrongKey   = errors.New("the passphrase or key is not the one that it was encrypted with")
	ErrDamaged    = errors.New("it is damaged or cut short")
)

// Reader reads an archive's entries. It is safe for concurrent use, and serves one at a time.
type Reader struct {
	source *watchedSource
	plain  *io.SectionReader
	files  map[string]*zip.File
	mu     sync.Mutex
}

// watchedSource tells a source that fails from content that is damaged.
type watchedSource struct {
	io.ReaderAt
	failure error
}

func (s *watchedSource) ReadAt(p []byte, offset int64) (int, error) {
	n, err := s.ReaderAt.ReadAt(p, offset)
	if err != nil && err != io.EOF { // a wrapped EOF is a dropped connection, and no end
		s.failure = err
	}
	return n, err
}

func (s *watchedSource) or(refusal error) error {
	if s.failure != nil {
		return s.failure
	}
	return refusal
}

// Open checks the key, and the two ends of an archive. [Reader.Verify] checks the rest.
func Open(from io.ReaderAt, size int64, key Key) (*Reader, error) {
	source := &watchedSource{ReaderAt: from}
	intro := make([]byte, len(ageIntro))
	if n, _ := source.ReadAt(intro, 0); !strings.HasPrefix(ageIntro, string(intro[:n])) {
		return nil, source.or(ErrNotArchive)
	}
	plain, plainSize, err := age.DecryptReaderAt(source, size, key.identities...)
	key.freeMemory()
	if _, noMatch := errors.AsType[*age.NoIdentityMatchError](err); noMatch {
		return nil, ErrWrongKey
	}
	if err != nil {
		return nil, source.or(ErrDamaged)
	}
	r := &Reader{source: source, plain: io.NewSectionReader(plain, 0, plainSize), files: map[string]*zip.File{}}
	directory, err := zip.NewReader(plain, plainSize)
	if errors.Is(err, zip.ErrFormat) {
		return nil, ErrNotArchive
	}
	if err != nil {
		return nil, source.or(ErrDamaged)
	}
	for _, file := range directory.File {
		r.files[strings.TrimSuffix(file.Name, entrySuffix)] = file
	}
	return r, nil
}

// Size is the number of bytes that [Reader.Verify] reads.
func (r *Reader) Size() int64 { return r.plain.Size() }

// Verify authenticates every byte, and copies them to progress. An error from that ends it.
func (r *Reader) Verify(progress io.Writer) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, err := io.CopyBuffer(progress, checkedReader{io.NewSectionReader(r.plain, 0, r.Size()), r.source}, make([]byte, readBufferBytes))
	return err
}

// checkedReader words the errors of decrypting and decompressing.
type checkedReader struct {
	from   io.Reader
	source *watchedSource
}

func (c checkedReader) Read(p []byte) (int, error) {
	n, err := c.from.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // a wrapped EOF is a dropped connection, and no end
		err = c.source.or(ErrDamaged)
	}
	return n, err
}

// Has reports whether there is an entry.
func (r *Reader) Has(name string) bool { return r.files[name] != nil }

// Read gives an entry's content to use.
func (r *Reader) Read(name string, use func(io.Reader) error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.Has(name) {
		return fmt.Errorf("%w: it lacks %s", ErrDamaged, name)
	}
	compressed, err := r.files[name].Open()
	if err != nil {
		return r.source.or(ErrDamaged)
	}
	defer func() { _ = compressed.Close() }() // only read
	content, err := zstd.NewReader(bufio.NewReaderSize(compressed, readBufferBytes), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8*windowBytes))
	if err != nil {
		return err
	}
	defer content.Close()
	return use(checkedReader{content, r.source})
}

// ReadBytes returns an entry of at most limit bytes.
func (r *Reader) ReadBytes(name string, limit int64) (data []byte, err error) {
	err = r.Read(name, func(content io.Reader) error {
		data, err = io.ReadAll(io.LimitReader(content, limit+1))
		return err
	})
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("its part %s is larger than the limit of %d MiB", name, limit>>20)
	}
	return data, err
}
