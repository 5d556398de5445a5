package pkgvalues

import (
	"encoding/base64"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"kpkg.dev/kpkg/pkgformat/sops"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

// SetFile reads the argument of --set-file, KEY=PATH, and the file or folder that it names.
// It leaves out a folder's hidden files, and [Edit.Notice] says which.
func SetFile(arg string) (Edit, error) {
	read := map[string][]byte{}
	edit, err := setFile(arg, read)
	return either(edit, err, helmSetFile(arg, read))
}

// SetPath is [SetFile] for a key and a path that are given apart. Nothing in either can name a further file, as a comma does for Helm.
func SetPath(key, path string) (Edit, error) {
	if _, err := parseWholeKey(key); err != nil {
		return Edit{}, err
	}
	read := map[string][]byte{}
	edit, err := setFile(key+"="+path, read)
	if err != nil {
		return Edit{}, err
	}
	escapedPath := strings.NewReplacer(`\`, `\\`, ",", `\,`).Replace(path)
	return either(edit, nil, helmSetFile(strings.ReplaceAll(key, ",", `\,`)+"="+escapedPath, read))
}

// setFile adds to read the file that it has read, as a pipe can't be read twice.
func setFile(arg string, read map[string][]byte) (Edit, error) {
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
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := sops.RefuseFile(tree.path(name), files[name]); err != nil {
			return Edit{}, fmt.Errorf("--set-file %s: %w", key, err)
		}
	}
	single, isFile := files["."]
	if isFile {
		read[source] = single
		files = map[string][]byte{filepath.Base(source): single}
	}
	edit := assign(key, func(s shape, at yamldoc.KeyPath) (any, error) {
		switch {
		case s.marked(keywordFiles) && isFile && isHidden(filepath.Base(source)):
			return nil, fmt.Errorf("%s takes no hidden files, and %s is one: if it is meant to be there, copy it to a name with no leading dot", at, source)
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
		case !s.allows("string") && !s.scalar():
			return s.fromYAML(at, source, single)
		}
		text, err := yamldoc.DecodeText(source, single)
		if err != nil {
			return nil, fmt.Errorf("%s takes text, but %w", at, err)
		}
		if s.allows("string") {
			return string(text), nil
		}
		return s.fromScalar(at, string(text))
	})
	if len(tree.leftOut) > 0 {
		edit.notice = fmt.Sprintf("%s: left out what is hidden in %s: %s", key, source, tree.describeLeftOut())
	}
	return edit, nil
}
