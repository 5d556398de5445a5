// Package image packs a Linux kpkg binary into a container image, with no Docker.
package image

import (
	"archive/tar"
	"bytes"
	"debug/buildinfo"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// Files holds contents by slash-separated path, with no slash in front.
type Files map[string][]byte

// New returns an image with the binary, what its commands need around them, and the extra files.
// The same arguments and Go version give the same digest.
func New(binary []byte, extra Files) (v1.Image, error) {
	architecture, err := architectureOf(binary)
	if err != nil {
		return nil, err
	}
	files, err := systemFiles()
	if err != nil {
		return nil, err
	}
	maps.Copy(files, extra)
	archive, err := pack(binary, files)
	if err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive)), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: architecture, RootFS: v1.RootFS{Type: "layers"},
		// All that kpkg writes is under /tmp. So any user will do, and a read-only root needs only one volume.
		Config: v1.Config{
			Entrypoint: []string{"/kpkg"}, User: "65532:65532", WorkingDir: "/tmp",
			Env: []string{"PATH=/usr/local/bin:/usr/bin:/bin", "HOME=/tmp", "KPKG_HOME=/tmp/kpkg"},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

func architectureOf(binary []byte) (string, error) {
	info, err := buildinfo.Read(bytes.NewReader(binary))
	if err != nil {
		return "", fmt.Errorf("read the binary: %w", err)
	}
	settings := map[string]string{}
	for _, setting := range info.Settings {
		settings[setting.Key] = setting.Value
	}
	if settings["GOOS"] != "linux" || settings["CGO_ENABLED"] != "0" {
		return "", errors.New("the binary is not a static one for Linux: use `make image`")
	}
	return settings["GOARCH"], nil
}

// pack returns the layer as a tar archive. It lists each folder, since a runtime may give one that it has to make any mode.
func pack(binary []byte, files Files) ([]byte, error) {
	type entry struct {
		header tar.Header
		data   []byte
	}
	entries := map[string]entry{
		"kpkg":               {tar.Header{Typeflag: tar.TypeReg, Mode: 0o755}, binary},
		"tmp":                {header: tar.Header{Typeflag: tar.TypeDir, Mode: 0o1777}},
		"usr/local/bin/kpkg": {header: tar.Header{Typeflag: tar.TypeSymlink, Mode: 0o777, Linkname: "/kpkg"}},
	}
	for name, data := range files {
		entries[name] = entry{tar.Header{Typeflag: tar.TypeReg, Mode: 0o644}, data}
	}
	for _, name := range slices.Collect(maps.Keys(entries)) {
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			entries[dir] = entry{header: tar.Header{Typeflag: tar.TypeDir, Mode: 0o755}}
		}
	}
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		e := entries[name]
		e.header.Name, e.header.Size = name, int64(len(e.data))
		if err := archive.WriteHeader(&e.header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(e.data); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return out.Bytes(), err
}
