// Package location is where backups are kept: in a folder, or under a prefix in an S3 bucket.
package location

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// Suffix ends the names that kpkg gives to backups. In S3, it tells a backup's address from a prefix.
const Suffix = ".backup"

// Store is a folder or a prefix.
type Store interface {
	// Address is what [Parse] takes for a file in the store or, with no name, for the store.
	Address(name string) string
	// Create has write fill a file, which appears only if that succeeds.
	Create(ctx context.Context, name string, write func(io.Writer) error) error
	// Open returns an error that wraps [fs.ErrNotExist] if there is no such file.
	Open(ctx context.Context, name string) (File, error)
	// List returns the whole files, in any order.
	List(ctx context.Context) ([]Entry, error)
	Delete(ctx context.Context, name string) error
	// Sweep deletes, as far as it can, what killed runs have left of the files whose names match.
	Sweep(ctx context.Context, match func(name string) bool)
}

// File is an open backup. It serves one reader at a time.
type File interface {
	io.ReaderAt
	io.Closer
	Size() int64
}

// Entry describes a file.
type Entry struct {
	Name     string
	Size     int64
	Modified time.Time
}

// Place is a store, and perhaps a file in it.
type Place struct {
	Store
	// Name is empty if the user has named only the store.
	Name string
}

func (p Place) String() string { return p.Address(p.Name) }

// Parse reads a path, or an address of the form s3://BUCKET/PREFIX. It sends nothing.
func Parse(address string) (Place, error) {
	if rest, isS3 := strings.CutPrefix(address, s3Scheme); isS3 {
		return parseS3(rest)
	}
	if scheme, _, hasScheme := strings.Cut(address, "://"); hasScheme {
		return Place{}, fmt.Errorf("backups can't be kept at %s:// addresses: give a file, a folder or s3://BUCKET/PREFIX, with any other server's URL in AWS_ENDPOINT_URL", scheme)
	}
	if strings.HasPrefix(strings.ToLower(address), "s3:") {
		return Place{}, fmt.Errorf("%s is not an S3 address, which has two slashes: give s3://BUCKET/PREFIX or, for a local path, start it with ./", address)
	}
	if strings.HasPrefix(address, "~") {
		return Place{}, fmt.Errorf("the shell hasn't expanded the ~ in %s, as it doesn't in quotes or after =: write $HOME or, if the name does start with ~, start it with ./", address)
	}
	if address == "" || address == "-" {
		return Place{}, errors.New("a backup needs a file, a folder or s3://BUCKET/PREFIX, and can't go through a pipe")
	}
	path, err := filepath.Abs(address)
	if err != nil {
		return Place{}, err
	}
	info, err := os.Stat(path)
	switch {
	case err == nil && info.IsDir(), err != nil && os.IsPathSeparator(address[len(address)-1]):
		return Place{Store: folder(path)}, nil
	case err == nil && !info.Mode().IsRegular():
		return Place{}, fmt.Errorf("%s is neither a regular file nor a folder", address)
	}
	return Place{Store: folder(filepath.Dir(path)), Name: filepath.Base(path)}, nil
}

// Exists reports whether the place's file is there.
func (p Place) Exists(ctx context.Context) (bool, error) {
	file, err := p.Open(ctx, p.Name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return true, file.Close()
}
