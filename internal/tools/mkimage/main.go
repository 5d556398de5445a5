// Mkimage packs a Linux kpkg binary into a container image, with no Docker. It writes
// a file that `docker load` and `kind load image-archive` take, and can push the image too.
package main

import (
	"archive/tar"
	"bytes"
	"cmp"
	"debug/buildinfo"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func main() {
	binary := flag.String("binary", "bin/kpkg", "the kpkg to pack")
	file := flag.String("o", "dist/kpkg-image.tar", "the file to write")
	push := flag.String("push", "", "push the image here too, as HOST/PATH:TAG")
	flag.Parse()
	if err := run(*binary, *file, *push); err != nil {
		fmt.Fprintln(os.Stderr, "mkimage:", err)
		os.Exit(1)
	}
}

func run(binary, file, push string) error {
	tag, err := name.NewTag(cmp.Or(push, "localhost/kpkg:latest"))
	if err != nil {
		return err
	}
	image, err := pack(binary)
	err = cmp.Or(err, os.MkdirAll(filepath.Dir(file), 0o755))
	if err != nil {
		return err
	}
	if err := tarball.WriteToFile(file, tag, image); err != nil {
		return err
	}
	fmt.Println("Wrote", tag, "to", file)
	if push == "" {
		return nil
	}
	if err := remote.Write(tag, image, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return err
	}
	digest, err := image.Digest()
	fmt.Printf("Pushed %s@%s\n", tag, digest)
	return err
}

// pack makes an image of the binary alone. The same binary gives the same digest.
func pack(binary string) (v1.Image, error) {
	platform, err := platformOf(binary)
	if err != nil {
		return nil, err
	}
	program, err := os.ReadFile(binary)
	if err != nil {
		return nil, err
	}
	var files bytes.Buffer
	archive := tar.NewWriter(&files)
	if err := archive.WriteHeader(&tar.Header{Name: "kpkg", Mode: 0o755, Size: int64(len(program))}); err != nil {
		return nil, err
	}
	_, err = archive.Write(program)
	err = cmp.Or(err, archive.Close())
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files.Bytes())), nil }, tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Entrypoint: []string{"/kpkg"}, User: "65532:65532", Env: []string{"KPKG_HOME=/tmp/kpkg"}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

func platformOf(binary string) (v1.Platform, error) {
	info, err := buildinfo.ReadFile(binary)
	if err != nil {
		return v1.Platform{}, err
	}
	settings := map[string]string{}
	for _, setting := range info.Settings {
		settings[setting.Key] = setting.Value
	}
	if settings["GOOS"] != "linux" || settings["CGO_ENABLED"] != "0" {
		return v1.Platform{}, fmt.Errorf("%s is not a static Linux binary: use `make image`", binary)
	}
	return v1.Platform{OS: "linux", Architecture: settings["GOARCH"]}, nil
}
