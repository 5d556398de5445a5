package main

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"kpkg.dev/kpkg/internal/tools/image"
)

// writeImage writes the container image, with the licences, as a file for `docker load`.
func (r *release) writeImage(p platform, essentials []entry) error {
	// A tag can't have a plus sign.
	tag, err := name.NewTag("localhost/kpkg:" + strings.ReplaceAll(r.version, "+", "_"))
	if err != nil {
		return err
	}
	licences := image.Files{}
	for _, licence := range essentials[1:] {
		licences["usr/share/doc/kpkg/"+licence.name] = licence.data
	}
	packed, err := image.New(essentials[0].data, licences)
	if err != nil {
		return fmt.Errorf("packing the image for %s: %w", p, err)
	}
	var file bytes.Buffer
	if err := tarball.Write(tag, packed, &file); err != nil {
		return err
	}
	return r.write(fmt.Sprintf("kpkg_%s_%s_%s.image.tar", r.version, p.os, p.arch), file.Bytes())
}
