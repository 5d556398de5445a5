package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"

	"kpkg.dev/kpkg/pkgformat"
)

// Export returns the graph of a package, for all of its platforms, and those of its signatures.
func (c *Client) Export(ctx context.Context, pkg *Package) (graph Graph, signatures []Graph, err error) {
	subject := pkg.Name + " " + pkg.FullVersion()
	if pkg.isBareChart() {
		archive, err := pkg.Program(ctx)
		if err != nil {
			return Graph{}, nil, err
		}
		layout, err := pkgformat.ChartLayout(archive)
		return NewGraph(subject, layout.Root, source((&Artifact{layout: layout}).fetch)), nil, err
	}
	data, ok := c.cache.Get(digest.Digest(pkg.Digest), pkgformat.MaxManifestBytes)
	if !ok {
		return Graph{}, nil, fmt.Errorf("%s is %w any more: try again", subject, ErrNotCached)
	}
	root := content.NewDescriptorFromBytes(ocispec.MediaTypeImageManifest, data)
	if pkg.Runtime == pkgformat.RuntimeNative {
		root.MediaType = ocispec.MediaTypeImageIndex
	}
	if !pkg.Origin.InRegistry() {
		return NewGraph(subject, root, c.cached(pkg.source)), nil, nil
	}
	r, err := c.repository(pkg.Origin.Reference)
	if err != nil {
		return Graph{}, nil, err
	}
	var signers []string
	if ValidateDigest(pkg.Signer) == nil {
		signers = append(signers, pkg.Signer)
	}
	set, err := r.signatures(ctx, root.Digest, signers...)
	switch {
	case err != nil:
		return Graph{}, nil, err
	case len(set.found) == 0 && set.outage != nil:
		return Graph{}, nil, set.outage
	case len(set.found) == 0 && len(signers) > 0:
		return Graph{}, nil, fmt.Errorf("%s no longer has its signature at %s: ask its publisher to sign it again", subject, r.address)
	}
	for _, s := range set.found {
		signatures = append(signatures, c.graphIn(r, subject, s.manifest))
	}
	return c.graphIn(r, subject, root), signatures, nil
}

// Locate returns the graph that a tag or a digest names at oci://host/path/name. It wraps [ErrNoVersion] if there is none.
func (c *Client) Locate(ctx context.Context, subject, address, reference string) (Graph, error) {
	r, err := c.repository(address)
	if err != nil {
		return Graph{}, err
	}
	root, err := r.remote.Resolve(ctx, reference)
	if errors.Is(err, errdef.ErrNotFound) {
		return Graph{}, fmt.Errorf("%w: %s of %s", ErrNoVersion, reference, address)
	}
	if err != nil {
		return Graph{}, r.explain(ctx, err)
	}
	return c.graphIn(r, subject, root), nil
}

// graphIn streams blobs, and reads manifests through the cache: Docker Hub counts each download of one against a limit.
func (c *Client) graphIn(r *repository, subject string, root ocispec.Descriptor) Graph {
	return NewGraph(subject, root, content.FetcherFunc(func(ctx context.Context, desc ocispec.Descriptor) (io.ReadCloser, error) {
		if isManifest(desc) && desc.Size <= MaxImageManifestBytes && desc.Digest.Algorithm() == digest.SHA256 {
			return c.cached(r.fetch).Fetch(ctx, desc)
		}
		return r.Fetch(ctx, desc)
	}))
}

func (c *Client) cached(from source) source {
	return func(ctx context.Context, desc ocispec.Descriptor) ([]byte, error) { return c.fetch(ctx, from, desc) }
}

func isManifest(desc ocispec.Descriptor) bool {
	return slices.Contains([]string{ocispec.MediaTypeImageManifest, ocispec.MediaTypeImageIndex}, desc.MediaType) ||
		strings.HasPrefix(desc.MediaType, "application/vnd.docker.distribution.manifest.")
}

// CheckVersion fails, with advice, if oci://host/path/name has other content than a graph as that build's version.
func (c *Client) CheckVersion(ctx context.Context, address string, build pkgformat.Manifest, graph Graph, advice string) error {
	ctx, r, err := c.forPush(ctx, address)
	if err == nil {
		_, err = r.holds(ctx, build, graph.Root.Digest, advice)
	}
	return err
}

// Copy puts a graph and its signatures under a tag at oci://host/path/name. What is there already isn't sent again.
func (c *Client) Copy(ctx context.Context, graph Graph, signatures []Graph, address, tag string) error {
	ctx, r, err := c.forPush(ctx, address)
	if err != nil {
		return err
	}
	if err := r.upload(ctx, graph, tag); err != nil || len(signatures) == 0 {
		return err
	}
	return r.attach(ctx, graph.Root.Digest, signatures)
}

// Tagged returns the graph that a tag names in a repository that is about to be written to, if there is one.
func (c *Client) Tagged(ctx context.Context, address, tag string) (graph Graph, exists bool, err error) {
	ctx, r, err := c.forPush(ctx, address)
	if err != nil {
		return Graph{}, false, err
	}
	root, err := r.resolve(ctx, tag)
	return c.graphIn(r, address, root), root.Digest != "", err
}
