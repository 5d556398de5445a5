package author

import (
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"kpkg.dev/kpkg/internal/author/wrap"
)

//go:embed templates
var templates embed.FS

// Scaffold is a package that is yet to be written.
type Scaffold struct {
	Name string
	// Wrapped, if set, is what the package applies. Otherwise it is an example.
	Wrapped *wrap.Package
}

// Write makes the package in dir, which may exist. It writes all of it or nothing, and replaces no file.
func (s Scaffold) Write(dir string) error {
	content, err := s.files()
	if err != nil {
		return err
	}
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return fmt.Errorf("%s is a file: name a folder for the package", dir)
	}
	exists := func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil
	}
	if exists(".gitignore") {
		delete(content, ".gitignore")
	}
	var entries []string
	for _, name := range content.names() {
		entry, _, _ := strings.Cut(name, "/")
		entries = append(entries, entry)
	}
	entries = slices.Compact(entries)
	if taken := slices.DeleteFunc(slices.Clone(entries), func(entry string) bool { return !exists(entry) }); len(taken) > 0 {
		return fmt.Errorf("%s already has %s, and kpkg replaces nothing\nName another folder or, to refresh a package's SDK, use --update-sdk", dir, strings.Join(taken, ", "))
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	for _, name := range content.names() {
		file := filepath.Join(dir, filepath.FromSlash(name))
		err = os.MkdirAll(filepath.Dir(file), 0o777)
		if err == nil {
			err = os.WriteFile(file, content[name], 0o666)
		}
		if err != nil {
			for _, entry := range entries {
				err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry)))
			}
			return err
		}
	}
	return nil
}

func (s Scaffold) files() (files, error) {
	content, folders := files{".gitignore": []byte("*.kpkg\n*.key\n")}, []string{"example"}
	if s.Wrapped != nil {
		for _, stage := range s.Wrapped.Stages {
			content["manifests/"+stage.File] = stage.YAML
		}
		if !s.Wrapped.Program {
			return content, s.fillIn("templates/manifests", content)
		}
		folders = []string{"wrapped"}
		if len(s.Wrapped.Secrets) > 0 {
			folders = append(folders, "secrets")
		}
	}
	sdk, err := sdkFiles()
	if err != nil {
		return nil, err
	}
	// A module named just "log" or "time" would collide with the standard library.
	content["go.mod"] = fmt.Appendf(nil, "module example.com/%s\n\n%s\n\nrequire kpkg.dev/kpkg v0.0.0\n\nreplace kpkg.dev/kpkg => ./%s\n",
		s.Name, goDirective.Find(sdk["go.mod"]), SDKFolder)
	for name, data := range sdk {
		content[SDKFolder+"/"+name] = data
	}
	for _, folder := range folders {
		if err := s.fillIn("templates/"+folder, content); err != nil {
			return nil, err
		}
	}
	return content, nil
}
