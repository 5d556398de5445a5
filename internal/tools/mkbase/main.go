// Mkbase builds the packages under packages/ into the base repository, which
// a kpkg built with the tag "base" embeds. Run it from the top of the module.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/signal"
	"path"
	"path/filepath"
	"slices"

	"kpkg.dev/kpkg/hooks"
	"kpkg.dev/kpkg/internal/author"
	"kpkg.dev/kpkg/internal/upstream"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/repo-index/indexfile"
)

func main() {
	sources := flag.String("packages", "packages", "folder that holds NAME or NAME/SERIES for each package")
	output := flag.String("o", "repo-index/base", "folder to write the repository to")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	files, err := buildAll(ctx, *sources)
	stop()
	if err == nil {
		err = update(*output, files)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "mkbase:", err)
		os.Exit(1)
	}
}

// buildAll returns the repository's files, by slash-separated path.
func buildAll(ctx context.Context, sources string) (map[string][]byte, error) {
	dirs, err := packageDirs(sources)
	if err != nil {
		return nil, err
	}
	runner := hooks.NewRunner(hooks.Options{})
	defer runner.Close()
	files := map[string][]byte{}
	var entries []indexfile.Entry
	for _, dir := range dirs {
		if err := upstream.Fetch(ctx, dir); err != nil {
			return nil, err
		}
		artifact, err := author.BuildSmallest(ctx, dir, runner)
		if err != nil {
			return nil, err
		}
		maps.Copy(files, artifact.Blobs())
		entries = append(entries, indexfile.Entry{Manifest: artifact.Manifest, Digest: artifact.Digest})
	}
	files[indexfile.Name], err = indexfile.Encode(entries)
	return files, err
}

func packageDirs(sources string) ([]string, error) {
	var dirs []string
	for _, pattern := range []string{"*/", "*/[0-9]*/"} {
		manifests, err := fs.Glob(os.DirFS(sources), pattern+pkgformat.ManifestFile)
		if err != nil {
			return nil, err
		}
		for _, manifest := range manifests {
			dirs = append(dirs, filepath.Join(sources, path.Dir(manifest)))
		}
	}
	if len(dirs) == 0 {
		return nil, fmt.Errorf("no folder under %s has a %s: run this from the top of the module", sources, pkgformat.ManifestFile)
	}
	return dirs, nil
}

// update writes the files that differ, the index last, and then removes blobs that are no longer used.
func update(dir string, files map[string][]byte) error {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		file := filepath.Join(dir, name)
		if old, err := os.ReadFile(file); err == nil && bytes.Equal(old, files[name]) {
			continue
		}
		if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(file, files[name], 0o644); err != nil {
			return err
		}
	}
	blobs, err := fs.Glob(os.DirFS(dir), "blobs/*/*")
	for _, name := range blobs {
		if _, used := files[name]; !used {
			err = errors.Join(err, os.Remove(filepath.Join(dir, name)))
		}
	}
	return err
}
