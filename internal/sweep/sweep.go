// Package sweep lists and removes the files of a cache that other processes may be using. It is not for import.
package sweep

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"kpkg.dev/kpkg/internal/wholefile"
)

// abandonedAfter is how long after its last write a partial file is taken for that of a process that died.
const abandonedAfter = time.Hour

// File is a file in a cache.
type File struct {
	Path string
	Size int64
	// Used is its modification time.
	Used time.Time
}

// List returns the files directly in some folders, which need not exist. It leaves out those that are being written.
func List(dirs ...string) ([]File, error) {
	var files []File
	var failures []error
	for _, dir := range dirs {
		entries, err := os.ReadDir(dir)
		if !errors.Is(err, fs.ErrNotExist) {
			failures = append(failures, err)
		}
		for _, entry := range entries {
			info, err := entry.Info()
			if err != nil || info.IsDir() {
				continue // another process may have removed it
			}
			beingWritten := strings.HasPrefix(info.Name(), wholefile.PartialPrefix) && time.Since(info.ModTime()) < abandonedAfter
			if !beingWritten {
				files = append(files, File{filepath.Join(dir, info.Name()), info.Size(), info.ModTime()})
			}
		}
	}
	return files, errors.Join(failures...)
}

// Remove goes on past a file that it can't remove, and returns the first such error.
func Remove(files ...File) (freedBytes int64, first error) {
	for _, file := range files {
		err := os.Remove(file.Path)
		switch {
		case err == nil:
			freedBytes += file.Size
		case first == nil && !errors.Is(err, fs.ErrNotExist):
			first = err
		}
	}
	return freedBytes, first
}

// Empty removes what [List] returns. The folders stay, as another process may be about to write in them.
func Empty(dirs ...string) (freedBytes int64, err error) {
	files, listErr := List(dirs...)
	freedBytes, err = Remove(files...)
	return freedBytes, errors.Join(listErr, err)
}
