package hooks

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"
)

const (
	// cachePrefix starts the name of every folder that any release keeps compiled code in.
	cachePrefix = "wasm-"
	cacheFormat = cachePrefix + "v1"
	// rewriting is part of each key. Change it when the confinement of modules, or what an entry holds, changes.
	rewriting     = "confined, joined in runs, polling, divided"
	maxCacheBytes = 1 << 30
	// blockBytes is the least that an entry counts for, so that a bound on size bounds their number too.
	blockBytes  = 4 << 10
	sumFile     = "sum"
	draftPrefix = "draft-"
	// A draft this old was left by a process that died.
	draftLifetime = 10 * time.Minute
)

// compileCache keeps machine code on disk, one wazero cache folder per program.
// An entry is made as a draft and appears by rename, so processes need no lock.
// It has a checksum of its own, since wazero's leaves out the function offsets.
type compileCache struct {
	dir      string // empty if there is no cache
	maxBytes int64
}

func newCompileCache(parent string) compileCache {
	if parent == "" {
		return compileCache{}
	}
	return compileCache{dir: filepath.Join(parent, cacheFormat), maxBytes: maxCacheBytes}
}

func cacheKey(digest string) string {
	parts := []string{digest, rewriting, runtime.GOOS, runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, dep := range info.Deps {
			if dep.Path == "github.com/tetratelabs/wazero" {
				parts = append(parts, dep.Version)
			}
		}
	}
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(strings.Join(parts, " "))))
}

var errNoCache = errors.New("no cache folder")

// privateFolder makes dir if need be, and sees to it that it is the user's alone.
func privateFolder(dir string) error {
	if dir == "" {
		return errNoCache
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return makePrivate(dir)
}

// open returns the folder of key's entry, if that is there and intact.
func (c compileCache) open(key string) (string, error) {
	if c.dir == "" {
		return "", errNoCache
	}
	if err := makePrivate(c.dir); err != nil {
		return "", err
	}
	entry := filepath.Join(c.dir, key)
	if !intact(entry) {
		return "", fs.ErrNotExist
	}
	_ = os.Chtimes(entry, time.Time{}, time.Now()) // only orders eviction
	return entry, nil
}

// add calls compile with an empty folder, which becomes key's entry if compile succeeds.
func (c compileCache) add(key string, compile func(dir string) error) error {
	if err := privateFolder(c.dir); err != nil {
		return err
	}
	draft, err := os.MkdirTemp(c.dir, draftPrefix)
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(draft) }()
	if err := compile(draft); err != nil {
		return err
	}
	// The caller has its code. If the entry can't be kept, or another process was first, nothing is lost.
	entry := filepath.Join(c.dir, key)
	if !intact(entry) {
		_ = os.RemoveAll(entry)
	}
	if sum, err := checksum(draft); err == nil && os.WriteFile(filepath.Join(draft, sumFile), []byte(sum), 0o600) == nil {
		_ = os.Rename(draft, entry)
	}
	trim(c.dir, c.maxBytes)
	return nil
}

func intact(entry string) bool {
	want, err := os.ReadFile(filepath.Join(entry, sumFile))
	if err != nil {
		return false
	}
	got, err := checksum(entry)
	return err == nil && got == string(want)
}

func checksum(entry string) (string, error) {
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	var size int64
	err := filepath.WalkDir(entry, func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() || d.Name() == sumFile {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		n, err := io.Copy(sum, file)
		size += n
		return errors.Join(err, file.Close())
	})
	return fmt.Sprintf("%d %08x\n", size, sum.Sum32()), err
}

// trim deletes abandoned drafts, and the least recently used entries past the
// size limit. The newest always stays. What it can't delete is tried again next time.
func trim(dir string, maxBytes int64) {
	children, _ := os.ReadDir(dir)
	var entries []fs.FileInfo
	for _, child := range children {
		info, err := child.Info()
		switch {
		case err != nil:
		case !strings.HasPrefix(info.Name(), draftPrefix):
			entries = append(entries, info)
		case time.Since(info.ModTime()) > draftLifetime:
			_ = os.RemoveAll(filepath.Join(dir, info.Name()))
		}
	}
	slices.SortFunc(entries, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var total int64
	for i, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		total += max(treeSize(path), blockBytes)
		if total > maxBytes && i > 0 {
			_ = os.RemoveAll(path)
		}
	}
}

func treeSize(root string) (size int64) {
	_ = filepath.Walk(root, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			size += info.Size()
		}
		return nil
	})
	return size
}

// Clean empties the compile cache, and deletes the saved transcripts, in a folder that was given as [Options.CacheDir]. Running programs are not disturbed.
func Clean(cacheDir string) (freedBytes int64, err error) {
	folders, err := os.ReadDir(cacheDir)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	for _, folder := range folders {
		if strings.HasPrefix(folder.Name(), cachePrefix) {
			path := filepath.Join(cacheDir, folder.Name())
			size := treeSize(path)
			err = errors.Join(err, os.RemoveAll(path))
			freedBytes += size - treeSize(path)
		}
	}
	return freedBytes, err
}
