package registry

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
)

// MaxImageManifestBytes is the size of the largest manifest or index of a container image.
const MaxImageManifestBytes = 4 << 20

// Graph is a manifest and all that it names. The content stays at its source until it is fetched, and is then verified.
type Graph struct {
	Root ocispec.Descriptor

	subject string
	from    content.Fetcher
}

// NewGraph returns the graph of a root. Subject names the source in errors.
func NewGraph(subject string, root ocispec.Descriptor, from content.Fetcher) Graph {
	return Graph{bare(root), subject, from}
}

// graphOf returns the graph of a manifest that is in memory, as its blobs are.
func graphOf(subject string, manifest []byte, blobs ...[]byte) Graph {
	artifact := &Artifact{}
	artifact.layout.Blobs = map[digest.Digest][]byte{digest.FromBytes(manifest): manifest}
	for _, blob := range blobs {
		artifact.layout.Blobs[digest.FromBytes(blob)] = blob
	}
	return Graph{content.NewDescriptorFromBytes(ocispec.MediaTypeImageManifest, manifest), subject, source(artifact.fetch)}
}

func bare(desc ocispec.Descriptor) ocispec.Descriptor {
	return ocispec.Descriptor{MediaType: desc.MediaType, Digest: desc.Digest, Size: desc.Size}
}

// Digest is that of the root.
func (g Graph) Digest() string { return g.Root.Digest.String() }

// WithRoot returns a graph with a new root, which names parts of this one.
func (g Graph) WithRoot(mediaType string, manifest []byte) Graph {
	root := content.NewDescriptorFromBytes(mediaType, manifest)
	return Graph{root, g.subject, content.FetcherFunc(func(ctx context.Context, desc ocispec.Descriptor) (io.ReadCloser, error) {
		if desc.Digest == root.Digest {
			return io.NopCloser(bytes.NewReader(manifest)), nil
		}
		return g.from.Fetch(ctx, desc)
	})}
}

// Broken words a fault in the graph's content.
func (g Graph) Broken(err error) error { return describe(g.subject, err) }

// Read returns a part of at most limit bytes.
func (g Graph) Read(ctx context.Context, desc ocispec.Descriptor, limit int64) ([]byte, error) {
	if desc.Size > limit {
		return nil, g.Broken(fmt.Errorf("its part %.19q is larger than the limit of %d MiB", desc.Digest, limit>>20))
	}
	body, err := g.Fetch(ctx, desc)
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }() // only read
	return io.ReadAll(body)
}

// Fetch lets a source be copied from.
func (from source) Fetch(ctx context.Context, desc ocispec.Descriptor) (io.ReadCloser, error) {
	data, err := from(ctx, desc)
	return io.NopCloser(bytes.NewReader(data)), err
}

// Exists is always true: a part that is missing shows when it is fetched.
func (Graph) Exists(context.Context, ocispec.Descriptor) (bool, error) { return true, nil }

// Fetch streams a part.
func (g Graph) Fetch(ctx context.Context, desc ocispec.Descriptor) (io.ReadCloser, error) {
	if desc.Digest.Validate() != nil || desc.Size < 0 {
		return nil, g.Broken(mismatch(desc.Digest))
	}
	body, err := g.from.Fetch(ctx, desc)
	if err != nil {
		return nil, g.Broken(err)
	}
	return &checkedBody{body, g.subject, desc.Digest, desc.Digest.Verifier(), desc.Size}, nil
}

// checkedBody holds back its last bytes unless all match, so that nobody receives bad content whole.
type checkedBody struct {
	io.ReadCloser
	subject  string
	sum      digest.Digest
	verifier digest.Verifier
	left     int64
}

func (b *checkedBody) Read(p []byte) (n int, err error) {
	if b.left > 0 {
		n, err = b.ReadCloser.Read(p[:min(int64(len(p)), b.left)])
		_, _ = b.verifier.Write(p[:n]) // a hash takes anything
		b.left -= int64(n)
	}
	switch {
	case b.left == 0 && b.verifier.Verified():
		return n, io.EOF
	case b.left == 0, err == io.EOF:
		return 0, describe(b.subject, mismatch(b.sum))
	case err != nil:
		return n, describe(b.subject, err)
	}
	return n, nil
}
