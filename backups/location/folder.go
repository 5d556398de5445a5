package location

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// A file that is not yet whole is named ".NAME.partial-RANDOM".
const partialMark = ".partial-"

// folder is an absolute path.
type folder string

func (f folder) Address(name string) string { return filepath.Join(string(f), name) }

func (f folder) Create(_ context.Context, name string, write func(io.Writer) error) error {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return err
	}
	partial := f.Address("." + name + partialMark + rand.Text()[:8])
	file, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(file, 1<<20)
	err = write(buffered)
	if err == nil {
		err = errors.Join(buffered.Flush(), file.Sync())
	}
	err = errors.Join(err, file.Close())
	if err == nil {
		err = os.Rename(partial, f.Address(name))
	}
	if err != nil {
		_ = os.Remove(partial) // the first fault is the one to tell
		return err
	}
	if dir, err := os.Open(string(f)); err == nil {
		_ = errors.Join(dir.Sync(), dir.Close()) // not every system can sync a folder
	}
	return nil
}

type localFile struct {
	*os.File
	size int64
}

func (f localFile) Size() int64 { return f.size }

func (f folder) Open(_ context.Context, name string) (File, error) {
	file, err := os.Open(f.Address(name))
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return localFile{file, info.Size()}, nil
}

func (f folder) List(context.Context) ([]Entry, error) {
	files, err := os.ReadDir(string(f))
	var entries []Entry
	for _, file := range files {
		if info, err := file.Info(); err == nil && info.Mode().IsRegular() {
			entries = append(entries, Entry{file.Name(), info.Size(), info.ModTime()})
		}
	}
	return entries, err
}

func (f folder) Delete(_ context.Context, name string) error { return os.Remove(f.Address(name)) }

func (f folder) Sweep(ctx context.Context, match func(string) bool) {
	entries, _ := f.List(ctx)
	for _, entry := range entries {
		hidden, _, isPartial := strings.Cut(entry.Name, partialMark)
		if name, isHidden := strings.CutPrefix(hidden, "."); isPartial && isHidden && match(name) {
			_ = f.Delete(ctx, entry.Name)
		}
	}
}
