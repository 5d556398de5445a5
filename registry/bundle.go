package registry

import (
	"bytes"
	"context"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"

	"kpkg.dev/kpkg/pkgformat"
)

// Archive returns the whole package as a .kpkg file or, for a chart that is in no registry, as its .tgz.
// It is nil for a package that no client has opened.
func (p *Package) Archive(ctx context.Context) ([]byte, error) {
	if p.client == nil {
		return nil, nil
	}
	if p.isBareChart() {
		return p.Program(ctx)
	}
	parts := slices.Clone(p.parts)
	for _, layer := range p.contents.Layers {
		parts = append(parts, layer.Blob)
	}
	layout := pkgformat.Layout{Blobs: map[digest.Digest][]byte{}}
	for _, part := range parts {
		data, err := p.client.fetch(ctx, p.source, part)
		if err != nil {
			return nil, err
		}
		layout.Blobs[part.Digest] = data
	}
	mediaType := ocispec.MediaTypeImageManifest
	if p.Runtime == pkgformat.RuntimeNative {
		mediaType = ocispec.MediaTypeImageIndex
	}
	layout.Root = content.NewDescriptorFromBytes(mediaType, layout.Blobs[digest.Digest(p.Digest)])
	return (&Artifact{Metadata: p.Metadata, layout: layout}).archive()
}

// AddArchive opens what [Package.Archive] has returned, and puts it in the cache.
func (c *Client) AddArchive(ctx context.Context, data []byte, origin Origin) (*Package, error) {
	if pkgformat.IsChartArchive(data) {
		return c.AddChart(data, origin)
	}
	artifact, err := readArchive(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, err
	}
	return c.Add(ctx, artifact, origin)
}
