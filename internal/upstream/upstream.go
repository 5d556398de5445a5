// Package upstream fetches the files that a base package takes from a Go module, such as a chart or CRDs.
package upstream

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"

	"sigs.k8s.io/yaml"

	"kpkg.dev/kpkg/pkgformat"
)

const (
	// Folder is where a package's sources are named, and where their files go.
	Folder      = "upstream"
	sourcesFile = "sources.yaml"
	chartFile   = "chart.tgz"
)

// sources is the content of sources.yaml. Its paths are within the module.
type sources struct {
	Module  string `json:"module"`
	Version string `json:"version"`
	// Sum is the module's checksum, as go.sum would have it.
	Sum   string `json:"sum"`
	Chart *chart `json:"chart"`
	// Files maps a folder under upstream to a pattern for the files that go there.
	Files map[string]string `json:"files"`
}

type chart struct {
	Path string `json:"path"`
	// Version and AppVersion replace those in Chart.yaml, which upstream sets only when it publishes the chart.
	Version    string `json:"version"`
	AppVersion string `json:"appVersion"`
}

// Fetch fills the upstream folder of the package in dir, and deletes what its sources no longer name. A package with no such folder needs nothing.
func Fetch(ctx context.Context, dir string) error {
	dir = filepath.Join(dir, Folder)
	text, err := os.ReadFile(filepath.Join(dir, sourcesFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	files, err := fetch(ctx, text)
	if err != nil {
		return fmt.Errorf("%s: %w", filepath.Join(dir, sourcesFile), err)
	}
	files[sourcesFile] = text
	return update(dir, files)
}

func fetch(ctx context.Context, text []byte) (map[string][]byte, error) {
	var wanted sources
	if err := yaml.UnmarshalStrict(text, &wanted); err != nil {
		return nil, err
	}
	module, err := Download(ctx, wanted.Module+"@"+wanted.Version)
	if err != nil {
		return nil, err
	}
	if module.Sum != wanted.Sum {
		return nil, fmt.Errorf("the module's checksum is %s, and not %q: if you have changed the version, change sum too", module.Sum, wanted.Sum)
	}
	return wanted.read(os.DirFS(module.Dir))
}

// Module is a Go module in the module cache.
type Module struct{ Dir, Sum string }

// Download gets MODULE@VERSION, which need not be in go.mod.
func Download(ctx context.Context, name string) (Module, error) {
	command := exec.CommandContext(ctx, "go", "mod", "download", "-json", name)
	command.Dir = os.TempDir() // within this module, go would add to go.sum
	command.Stderr = os.Stderr
	output, err := command.Output()
	var result struct {
		Module
		Error string
	}
	decodeErr := json.Unmarshal(output, &result)
	if result.Error != "" {
		return Module{}, errors.New(result.Error)
	}
	if err != nil {
		return Module{}, fmt.Errorf("go mod download %s: %w", name, err)
	}
	return result.Module, decodeErr
}

// read returns the wanted files of a module, by their paths under the upstream folder.
func (s sources) read(module fs.FS) (map[string][]byte, error) {
	files := map[string][]byte{}
	for folder, pattern := range s.Files {
		names, err := fs.Glob(module, pattern)
		if err != nil || len(names) == 0 {
			return nil, fmt.Errorf("no file of the module matches %s", pattern)
		}
		for _, name := range names {
			files[path.Join(folder, path.Base(name))], err = fs.ReadFile(module, name)
			if err != nil {
				return nil, err
			}
		}
	}
	if s.Chart == nil {
		return files, nil
	}
	var err error
	files[chartFile], err = s.Chart.pack(module)
	return files, err
}

// chartParts are the files and folders of a chart that affect its rendering.
var chartParts = []string{pkgformat.ChartFile, "values.yaml", "values.schema.json", "templates", "crds", "charts", "files"}

func (c chart) pack(module fs.FS) ([]byte, error) {
	folder, err := fs.Sub(module, c.Path)
	if err != nil {
		return nil, err
	}
	files := pkgformat.ChartFiles{}
	for _, part := range chartParts {
		err := fs.WalkDir(folder, part, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				files[name], err = fs.ReadFile(folder, name)
			}
			return err
		})
		optional := part != pkgformat.ChartFile
		if err != nil && (!optional || !errors.Is(err, fs.ErrNotExist)) {
			return nil, fmt.Errorf("the chart %s: %w", c.Path, err)
		}
	}
	files[pkgformat.ChartFile], err = c.withVersions(files[pkgformat.ChartFile])
	if err != nil {
		return nil, err
	}
	return files.Archive()
}

func (c chart) withVersions(metadata []byte) ([]byte, error) {
	var fields map[string]json.RawMessage
	if err := yaml.Unmarshal(metadata, &fields); err != nil {
		return nil, err
	}
	for key, version := range map[string]string{"version": c.Version, "appVersion": c.AppVersion} {
		if version != "" {
			fields[key], _ = json.Marshal(version) // a string always encodes
		}
	}
	return yaml.Marshal(fields)
}

// update makes dir hold just these files. It leaves those that are right alone, as a build may be reading them.
func update(dir string, files map[string][]byte) error {
	missing := maps.Clone(files)
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file := filepath.Join(dir, name)
		wanted, isWanted := files[name]
		if !isWanted {
			return os.Remove(file)
		}
		found, err := os.ReadFile(file)
		if bytes.Equal(found, wanted) {
			delete(missing, name)
		}
		return err
	})
	for name, content := range missing {
		file := filepath.Join(dir, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, content, 0o644))
	}
	return err
}
