// Package archive is the container of a backup: a ZIP file of zstd-compressed entries, encrypted with age.
// It is written as one stream, and read in any order. age authenticates the last chunk as such, so an archive that is cut short can't be opened.
package archive

import (
	"archive/zip"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"
)

const (
	entrySuffix = ".zst"
	windowBytes = 1 << 20
)

// Writer adds entries to an archive, one at a time.
type Writer struct {
	zip        *zip.Writer
	compressor *zstd.Encoder
	names      map[string]bool
	// failure is that of the first entry which is not whole.
	failure error
}

// Begun is an archive that has no place yet. It serves one [Begun.Write].
type Begun struct {
	encrypted io.WriteCloser
	// out is header until the archive has a place.
	out    struct{ io.Writer }
	header bytes.Buffer
}

// Begin does what takes the most memory, so that this can come before other work needs any.
func Begin(key Key) (b *Begun, err error) {
	b = &Begun{}
	b.out.Writer = &b.header
	b.encrypted, err = age.Encrypt(&b.out, key.recipients...)
	key.freeMemory()
	return b, err
}

// Write has fill add the entries. It ends the archive only if that, and every entry, has succeeded.
func (b *Begun) Write(out io.Writer, fill func(*Writer) error) error {
	if b.header.Len() == 0 {
		return errors.New("the archive has been written already")
	}
	if _, err := b.header.WriteTo(out); err != nil {
		return err
	}
	b.out.Writer = out
	compressor, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(windowBytes), zstd.WithZeroFrames(true))
	if err != nil {
		return err
	}
	w := &Writer{zip: zip.NewWriter(b.encrypted), compressor: compressor, names: map[string]bool{}}
	if err := fill(w); err != nil || w.failure != nil {
		return cmp.Or(err, w.failure)
	}
	if err := w.zip.Close(); err != nil {
		return err
	}
	return b.encrypted.Close()
}

// Add has fill write an entry.
func (w *Writer) Add(name string, fill func(io.Writer) error) error {
	if w.failure == nil {
		w.failure = w.add(name, fill)
	}
	return w.failure
}

func (w *Writer) add(name string, fill func(io.Writer) error) error {
	if w.names[name] {
		return fmt.Errorf("%s is saved twice", name)
	}
	w.names[name] = true
	entry, err := w.zip.CreateHeader(&zip.FileHeader{Name: name + entrySuffix, Method: zip.Store})
	if err != nil {
		return err
	}
	w.compressor.Reset(entry)
	if err := fill(w.compressor); err != nil {
		return err
	}
	return w.compressor.Close()
}

// AddBytes adds an entry that is in memory.
func (w *Writer) AddBytes(name string, data []byte) error {
	return w.Add(name, func(out io.Writer) error {
		_, err := out.Write(data)
		return err
	})
}
