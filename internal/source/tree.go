package source

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"kpkg.dev/kpkg/internal/message"
)

// Limits on one revision. docs/limits.md states them.
const (
	MaxBytes = 256 << 20
	MaxFiles = 50000
)

const (
	gitDir     = ".git"
	lfsPointer = "version https://git-lfs.github.com/spec/"
)

var errTooLarge = fmt.Errorf("it is past the limit of %s in %d files\nKeep the cluster's files in a smaller repository, or push them as an OCI artifact", message.Size(MaxBytes), MaxFiles)

// treeWriter writes a revision's files, whose names come from the server, within one folder.
type treeWriter struct {
	root     *os.Root
	files    int
	bytes    int64
	links    map[string]string
	unusable map[string]string
}

func newTreeWriter(dir string) (*treeWriter, error) {
	// An empty .git marks the root, up to which a chart's links may lead, as in a clone.
	if err := os.MkdirAll(path.Join(dir, gitDir), 0o700); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	return &treeWriter{root: root, links: map[string]string{}, unusable: map[string]string{}}, err
}

// admit counts an entry, and makes its folder. It returns no name for one that is to be passed over.
func (w *treeWriter) admit(name string) (string, error) {
	w.files++
	name = path.Clean(name)
	switch {
	case w.files > MaxFiles:
		return "", errTooLarge
	case !fs.ValidPath(name):
		return "", fmt.Errorf("it has a file outside its root, %.100q", name)
	case slices.Contains(strings.Split(strings.ToLower(name), "/"), gitDir):
		return "", nil
	}
	return name, w.root.MkdirAll(path.Dir(name), 0o700)
}

func (w *treeWriter) file(name string, content io.Reader) error {
	name, err := w.admit(name)
	if name == "" || err != nil {
		return err
	}
	buffered := bufio.NewReader(content)
	if start, _ := buffered.Peek(len(lfsPointer)); bytes.Equal(start, []byte(lfsPointer)) {
		w.unusable[name] = "in Git LFS, which kpkg doesn't fetch"
		return nil
	}
	file, err := w.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	written, err := io.Copy(file, io.LimitReader(buffered, MaxBytes-w.bytes+1))
	w.bytes += written
	if w.bytes > MaxBytes {
		err = errTooLarge
	}
	return errors.Join(err, file.Close())
}

// link notes a symbolic link. Links are made last, so that no file is written through one.
func (w *treeWriter) link(name, target string) error {
	name, err := w.admit(name)
	if name != "" {
		w.links[name] = target
	}
	return err
}

// close makes the links, and keeps those that lead to something within the tree.
func (w *treeWriter) close() error {
	const badLink = "a link that leads nowhere, or out of the source"
	for name, target := range w.links {
		if w.root.Symlink(target, name) != nil {
			w.unusable[name] = "a link, which can't be made on this machine"
		}
	}
	var broken []string
	for name := range w.links {
		if _, err := w.root.Stat(name); err != nil && w.unusable[name] == "" {
			broken, w.unusable[name] = append(broken, name), badLink
		}
	}
	var failures []error
	for _, name := range broken {
		failures = append(failures, w.root.Remove(name))
	}
	w.spreadUnusable()
	return errors.Join(append(failures, w.root.Close())...)
}

// spreadUnusable marks the links to folders that are incomplete, until no more are found.
func (w *treeWriter) spreadUnusable() {
	root, _ := filepath.EvalSymlinks(w.root.Name()) // it has just been written to
	for again := true; again; {
		again = false
		for name := range w.links {
			target, err := filepath.EvalSymlinks(filepath.Join(root, name))
			folder := filepath.ToSlash(strings.TrimPrefix(target, root)) + "/"
			for lacking := range w.unusable {
				if err == nil && w.unusable[name] == "" && strings.HasPrefix("/"+lacking, folder) {
					w.unusable[name], again = "a link to a folder that lacks "+lacking, true
				}
			}
		}
	}
}

// limitedReader fails where io.LimitReader would only end.
type limitedReader struct {
	io.Reader
	read int64
}

func (r *limitedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.read += int64(n)
	if r.read > MaxBytes {
		return 0, errTooLarge
	}
	return n, err
}
