package main

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const siteFiles, siteFileBytes = 500, 20_000

// siteUpgrade is the work of upgrading caddy, with no pods, from one site of 10 MB to another.
type siteUpgrade struct{}

// A site maps paths to content.
type site map[string][]byte

// writeSite fills the files with random bytes, which compress no better than images do.
func writeSite(dir string) (site, error) {
	files := site{}
	for i := range siteFiles {
		path, content := fmt.Sprintf("album-%d/%d.jpg", i%20, i), make([]byte, siteFileBytes)
		if i == 0 {
			path = "index.html"
		}
		rand.Read(content)
		files[path] = content
		file := filepath.Join(dir, path)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, content, 0o644)); err != nil {
			return nil, err
		}
	}
	return files, nil
}

func (siteUpgrade) stage(_ context.Context, b *bench) (staged, error) {
	oldDir, newDir := filepath.Join(b.dir, "old-site"), filepath.Join(b.dir, "new-site")
	if _, err := writeSite(oldDir); err != nil {
		return staged{}, err
	}
	wanted, err := writeSite(newDir)
	return staged{tools: []tool{kpkg}, prepare: func(ctx context.Context, t *trial) (task, error) {
		namespace, err := b.newNamespace(ctx)
		if err != nil {
			return task{}, err
		}
		change := func(verb, dir string) error {
			_, err := t.command(ctx, verb, "caddy", "-y", "--set", "replicas=0", "--set-file", "site="+dir, "--namespace", namespace)
			return err
		}
		configMaps := "/api/v1/namespaces/" + namespace + "/configmaps"
		return task{
			timed: func(int) error { return change("upgrade", newDir) },
			finish: func() error {
				var live corev1.ConfigMapList
				if err := b.api.get(ctx, configMaps, &live); err != nil {
					return err
				}
				return errors.Join(wanted.check(live.Items), b.api.deleteAll(ctx, []string{configMaps, secrets(namespace)}))
			},
		}, change("install", oldDir)
	}}, err
}

// check wants the ConfigMaps to hold the site's archive, cut as caddy cuts it, and no piece of another.
func (s site) check(live []corev1.ConfigMap) error {
	chunks := map[string][]byte{}
	for _, configMap := range live {
		if !strings.HasPrefix(configMap.Name, "caddy-site-") {
			continue
		}
		for index, chunk := range configMap.BinaryData {
			if chunks[index] != nil {
				return fmt.Errorf("it left two of the site's chunk %s", index)
			}
			chunks[index] = chunk
		}
	}
	var archive bytes.Buffer
	for _, index := range slices.Sorted(maps.Keys(chunks)) {
		archive.Write(chunks[index])
	}
	found, err := untar(&archive)
	if err != nil {
		return fmt.Errorf("reading the site in the cluster: %w", err)
	}
	if !maps.EqualFunc(found, s, bytes.Equal) {
		return errors.New("the site in the cluster is not the new one")
	}
	return nil
}

func untar(archive io.Reader) (site, error) {
	files, reader := site{}, tar.NewReader(archive)
	for {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		}
		if err != nil {
			return nil, err
		}
		files[header.Name], err = io.ReadAll(reader)
		if err != nil {
			return nil, err
		}
	}
}
