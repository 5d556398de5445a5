// Package wholefile writes a file whole or not at all. It is not for import.
package wholefile

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// PartialPrefix starts the name of a file that is not yet whole.
const PartialPrefix = ".partial-"

// Write is [os.WriteFile], but no reader sees part of the data. It doesn't wait for the disk.
func Write(path string, data []byte, perm fs.FileMode) error {
	return Fill(path, perm, func(f *os.File) error {
		_, err := f.Write(data)
		return err
	})
}

// Fill has write fill a new file, which takes the place of path only if that succeeds.
func Fill(path string, perm fs.FileMode, write func(*os.File) error) error {
	partial := filepath.Join(filepath.Dir(path), PartialPrefix+rand.Text())
	f, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	err = errors.Join(write(f), f.Close())
	if err == nil {
		err = os.Rename(partial, path)
	}
	if err != nil {
		_ = os.Remove(partial) // the first fault is the one to tell
	}
	return err
}
