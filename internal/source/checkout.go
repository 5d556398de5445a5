package source

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A revision's folder in the cache holds its files, and a note on them.
const (
	treeDir        = "tree"
	contentsFile   = "contents.json"
	contentsFormat = 1
)

// contents is the note.
type contents struct {
	Format int `json:"format"`
	// Revision is a commit or a digest, and Subject the first line of a commit's message.
	Revision string `json:"revision"`
	Subject  string `json:"subject,omitempty"`
	// Unusable maps the paths that were left out to what they are.
	Unusable map[string]string `json:"unusable,omitempty"`
}

// Checkout is one revision of a source, on disk. No link in it leads out of it.
type Checkout struct {
	Address Address
	Root    string
	contents
}

func readContents(dir string) (contents, error) {
	var c contents
	data, err := os.ReadFile(filepath.Join(dir, contentsFile))
	if err == nil {
		err = json.Unmarshal(data, &c)
	}
	if err == nil && c.Format != contentsFormat {
		err = fmt.Errorf("%s has format %d", dir, c.Format)
	}
	return c, err
}

func openCheckout(dir string, address Address) (*Checkout, error) {
	c, err := readContents(dir)
	if err != nil {
		return nil, err
	}
	_ = os.Chtimes(dir, time.Time{}, time.Now()) // at worst it is pruned early, and fetched again
	return &Checkout{Address: address, Root: filepath.Join(dir, treeDir), contents: c}, nil
}

// Path returns where a file or a folder is on disk. Name is clean, starts at the root and has forward slashes.
// It refuses what lies outside the source, and what is or holds something that was left out: a folder would be silently incomplete.
func (c *Checkout) Path(name string) (string, error) {
	if !fs.ValidPath(name) || !filepath.IsLocal(filepath.FromSlash(name)) {
		return "", fmt.Errorf("%s lies outside the source, and a file from there can name only that source's files", name)
	}
	for _, unusable := range slices.Sorted(maps.Keys(c.Unusable)) {
		if name == "." || strings.HasPrefix(unusable+"/", name+"/") || strings.HasPrefix(name, unusable+"/") {
			return "", fmt.Errorf("%s is %s: commit the files themselves", unusable, c.Unusable[unusable])
		}
	}
	return filepath.Join(c.Root, filepath.FromSlash(name)), nil
}

// Origin returns the lasting address of what is at a path on disk.
func (c *Checkout) Origin(onDisk string) string {
	address := Address{URL: c.Address.URL, Ref: c.Revision}
	address.Path = filepath.ToSlash(strings.TrimLeft(strings.TrimPrefix(onDisk, c.Root), string(filepath.Separator)))
	return address.Origin()
}

// prune deletes the revisions of one source that are no longer in use. A failure only costs room.
func prune(revisions string, now time.Time) {
	entries, _ := os.ReadDir(revisions)
	var found []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			found = append(found, info)
		}
	}
	slices.SortFunc(found, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for i, info := range found {
		unused := now.Sub(info.ModTime())
		if unused > keepUnused || (i >= keepRecent && unused > 2*fetchTimeout) {
			_ = os.RemoveAll(filepath.Join(revisions, info.Name()))
		}
	}
}

// Clean deletes all sources from a cache, and returns the bytes that they took.
func Clean(cacheDir string) (freed int64, err error) {
	_ = filepath.WalkDir(Dir(cacheDir), func(_ string, entry fs.DirEntry, err error) error { // what can't be read isn't counted
		if err != nil || entry.IsDir() {
			return nil //nolint:nilerr // as above
		}
		if info, err := entry.Info(); err == nil {
			freed += info.Size()
		}
		return nil
	})
	return freed, os.RemoveAll(Dir(cacheDir))
}
