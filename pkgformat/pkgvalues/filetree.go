package pkgvalues

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"kpkg.dev/kpkg/internal/message"
)

// Limits on the file or folder of one --set-file. docs/limits.md states them.
const (
	MaxFilesBytes = 32 << 20
	// MaxFiles counts folders too.
	MaxFiles = 10000
)

// maxNamedLeftOut bounds the names in a message.
const maxNamedLeftOut = 10

// fileTree lists what is under root before any of it is read. The files may be published, so it leaves out
// hidden ones, and follows only links that stay within root. Root itself may be hidden, or a link.
type fileTree struct {
	root    string
	names   []string // slash-separated; "." if root is a file
	leftOut []string // as they are shown
	entries int
	bytes   int64
}

// isHidden reports whether a name is private by convention. The web's .well-known (RFC 8615) is meant to be public.
func isHidden(name string) bool { return strings.HasPrefix(name, ".") && name != ".well-known" }

func isHiddenPath(slashed string) bool {
	return slices.ContainsFunc(strings.Split(slashed, "/"), isHidden)
}

// isVolumeLayout reports whether an entry of dir belongs to the layout of a mounted ConfigMap or Secret.
// There each file is a link through "..data", which is a link to a folder such as "..2026_01_31_10_00_00.1".
func isVolumeLayout(dir, name string) bool {
	const dataLink = "..data"
	if !strings.HasPrefix(name, "..") {
		return false
	}
	target, err := os.Readlink(dir + string(filepath.Separator) + dataLink)
	return err == nil && (name == dataLink || name == target)
}

func (t *fileTree) path(name string) string {
	if name == "." {
		return t.root
	}
	// filepath.Join would clean "link/.." into another folder.
	return strings.TrimSuffix(t.root, string(filepath.Separator)) + string(filepath.Separator) + filepath.FromSlash(name)
}

func (t *fileTree) read() (map[string][]byte, error) {
	if err := t.list(".", nil); err != nil {
		return nil, err
	}
	if len(t.names) == 0 && len(t.leftOut) > 0 {
		return nil, fmt.Errorf("the folder %s has no files but hidden ones, which are left out: %s", t.root, t.describeLeftOut())
	}
	if len(t.names) == 0 {
		return nil, fmt.Errorf("the folder %s has no files", t.root)
	}
	files := make(map[string][]byte, len(t.names))
	for _, name := range t.names {
		var err error
		files[name], err = os.ReadFile(t.path(name))
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

func (t *fileTree) list(name string, parents []fs.FileInfo) error {
	file := t.path(name)
	info, err := os.Stat(file)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("there is no file or folder %s", file)
	case err != nil:
		return err
	case !utf8.ValidString(name):
		return fmt.Errorf("the name of %q is not UTF-8: rename it", file)
	case info.Mode().IsRegular():
		t.bytes += info.Size()
		if t.bytes > MaxFilesBytes {
			return fmt.Errorf("%s holds more than the limit of %s: keep content of that size on a volume", t.root, message.Size(MaxFilesBytes))
		}
		t.names = append(t.names, name)
		return nil
	case !info.IsDir():
		return fmt.Errorf("%s is a pipe, socket or device: only files and folders can be read", file)
	case slices.ContainsFunc(parents, func(parent fs.FileInfo) bool { return os.SameFile(parent, info) }):
		return fmt.Errorf("%s links back to a folder that holds it: remove the link", file)
	}
	children, err := readNames(file, MaxFiles+1)
	if err != nil {
		return err
	}
	t.entries += len(children)
	if t.entries > MaxFiles {
		return fmt.Errorf("%s holds more than the limit of %d files and folders: keep that much content on a volume", t.root, MaxFiles)
	}
	for _, child := range children {
		childName := path.Join(name, child)
		if isVolumeLayout(file, child) {
			continue // its files are listed by way of their links
		}
		hiddenAs, err := t.hiddenAs(childName)
		switch {
		case err != nil:
			return err
		case hiddenAs != "":
			t.leftOut = append(t.leftOut, hiddenAs)
		default:
			if err := t.list(childName, append(parents, info)); err != nil {
				return err
			}
		}
	}
	return nil
}

// hiddenAs describes an entry that is hidden, or is a link to what is. For any other it returns "".
// It fails for a link that leaves the root.
func (t *fileTree) hiddenAs(name string) (string, error) {
	file := t.path(name)
	info, err := os.Lstat(file)
	switch {
	case err != nil:
		return "", err
	case isHidden(path.Base(name)) && info.IsDir():
		return name + "/", nil
	case isHidden(path.Base(name)):
		return name, nil
	case info.Mode()&fs.ModeSymlink == 0:
		return "", nil
	}
	target, err := realPath(file)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("%s is a link to something that doesn't exist: fix or remove it", file)
	}
	if err != nil {
		return "", fmt.Errorf("can't follow the link %s (%w): fix or remove it", file, err)
	}
	dir, err := realPath(t.root)
	if err != nil {
		return "", err
	}
	within, err := filepath.Rel(dir, target)
	if err != nil || !filepath.IsLocal(within) {
		return "", fmt.Errorf("%s is a link that leaves the folder, to %s: remove it or, if that is meant to be included, copy it in", file, target)
	}
	for part := range strings.SplitSeq(within, string(filepath.Separator)) {
		if part != "." && isHidden(part) && !isVolumeLayout(dir, part) {
			return fmt.Sprintf("%s (a link to %s)", name, filepath.ToSlash(within)), nil
		}
		dir = filepath.Join(dir, part)
	}
	return "", nil
}

func (t *fileTree) describeLeftOut() string {
	if len(t.leftOut) <= maxNamedLeftOut {
		return strings.Join(t.leftOut, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(t.leftOut[:maxNamedLeftOut], ", "), len(t.leftOut)-maxNamedLeftOut)
}

// realPath returns the absolute path of a file, with no links in it.
func realPath(file string) (string, error) {
	if !filepath.IsAbs(file) {
		// filepath.Abs would clean "link/.." into another folder.
		dir, err := os.Getwd()
		if err != nil {
			return "", err
		}
		file = dir + string(filepath.Separator) + file
	}
	return filepath.EvalSymlinks(file)
}

// readNames lists a folder in order, stopping just past limit.
func readNames(dir string, limit int) ([]string, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	names, err := f.Readdirnames(limit + 1)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	slices.Sort(names)
	return names, errors.Join(err, f.Close())
}
