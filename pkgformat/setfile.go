package pkgformat

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"unicode/utf8"
)

// SetFile reads the argument of --set-file, KEY=PATH, and the file or folder that it names.
func SetFile(arg string) (Edit, error) {
	key, source, err := parseAssignment("--set-file", "KEY=PATH", arg)
	if err != nil {
		return Edit{}, err
	}
	if source == "" {
		return Edit{}, fmt.Errorf(`--set-file %s needs the path of a file or folder after its "="`, key)
	}
	tree := fileTree{root: source}
	files, err := tree.read()
	if err != nil {
		return Edit{}, fmt.Errorf("--set-file %s: %w", key, err)
	}
	single, isFile := files["."]
	if isFile {
		files = map[string][]byte{filepath.Base(source): single}
	}
	return assign(key, func(s shape, at keyPath) (any, error) {
		switch {
		case s.marked(keywordFiles):
			encoded := make(map[string]any, len(files))
			for name, data := range files {
				encoded[name] = base64.StdEncoding.EncodeToString(data)
			}
			return encoded, nil
		case !isFile:
			return nil, fmt.Errorf("%s takes one file, but %s is a folder", at, source)
		case s.base64():
			return base64.StdEncoding.EncodeToString(single), nil
		case !s.is("string") && (s.is("object") || s.is("array")):
			return s.fromYAML(at, source, single)
		}
		text, err := decodeText(source, single)
		if err != nil {
			return nil, fmt.Errorf("%s takes text, but %w", at, err)
		}
		if s.is("string") || len(s.types()) == 0 {
			return string(text), nil
		}
		return s.fromScalar(at, string(text))
	}), nil
}

// fileTree lists what is under root, following links, before any of it is read.
type fileTree struct {
	root    string
	names   []string // slash-separated; "." if root is a file
	entries int
	bytes   int64
}

func (t *fileTree) path(name string) string {
	if name == "." {
		return t.root
	}
	// filepath.Join would clean "link/.." into another folder.
	return t.root + string(filepath.Separator) + filepath.FromSlash(name)
}

func (t *fileTree) read() (map[string][]byte, error) {
	if err := t.list(".", nil); err != nil {
		return nil, err
	}
	if len(t.names) == 0 {
		return nil, fmt.Errorf("the folder %s has no files", t.root)
	}
	files := make(map[string][]byte, len(t.names))
	for _, name := range t.names {
		var err error
		if files[name], err = os.ReadFile(t.path(name)); err != nil {
			return nil, err
		}
	}
	return files, nil
}

func (t *fileTree) list(name string, parents []fs.FileInfo) error {
	file := t.path(name)
	info, err := os.Stat(file)
	switch {
	case errors.Is(err, fs.ErrNotExist) && name != ".":
		return fmt.Errorf("%s is a link to something that doesn't exist: fix or remove it", file)
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("there is no file or folder %s", file)
	case err != nil:
		return err
	case !utf8.ValidString(name):
		return fmt.Errorf("the name of %q is not UTF-8: rename it", file)
	case info.Mode().IsRegular():
		if t.bytes += info.Size(); t.bytes > MaxFilesBytes {
			return fmt.Errorf("%s holds more than the limit of %s: keep content of that size on a volume", t.root, formatSize(MaxFilesBytes))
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
	children = slices.DeleteFunc(children, func(child string) bool { return child == ".git" })
	if t.entries += len(children); t.entries > MaxFiles {
		return fmt.Errorf("%s holds more than the limit of %d files and folders: keep that much content on a volume", t.root, MaxFiles)
	}
	for _, child := range children {
		if err := t.list(path.Join(name, child), append(parents, info)); err != nil {
			return err
		}
	}
	return nil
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
