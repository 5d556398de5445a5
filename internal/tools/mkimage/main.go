// Mkimage packs a Linux kpkg binary into a container image, with no Docker. It writes
// a file that `docker load` and `kind load image-archive` take, and can push the image too.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"kpkg.dev/kpkg/internal/tools/image"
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
	program, err := os.ReadFile(binary)
	if err != nil {
		return err
	}
	packed, err := image.New(program, nil)
	err = cmp.Or(err, os.MkdirAll(filepath.Dir(file), 0o755))
	if err != nil {
		return err
	}
	if err := tarball.WriteToFile(file, tag, packed); err != nil {
		return err
	}
	fmt.Println("Wrote", tag, "to", file)
	if push == "" {
		return nil
	}
	if err := remote.Write(tag, packed, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return err
	}
	digest, err := packed.Digest()
	fmt.Printf("Pushed %s@%s\n", tag, digest)
	return err
}
