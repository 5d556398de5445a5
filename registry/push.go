package registry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote/auth"

	"kpkg.dev/kpkg/pkgformat"
)

// Published says where [Client.Push] put a package.
type Published struct {
	// Reference is oci://host/path/name.
	Reference string `json:"reference"`
	Tag       string `json:"tag"`
	Digest    string `json:"digest"`
	// Existed is set if the registry already had these bytes as this version.
	Existed bool `json:"existed"`
}

// Push publishes an artifact under a namespace, oci://host/path, to which it
// adds the package's name. It refuses to replace a version with other bytes.
// A registry has no compare-and-swap, so of two pushes at once the later may win.
func (c *Client) Push(ctx context.Context, artifact *Artifact, namespace string) (Published, error) {
	if !strings.HasPrefix(namespace, Scheme) {
		return Published{}, fmt.Errorf("%.200q is not a place to publish to: write oci://HOST/PATH", namespace)
	}
	r, err := c.repository(strings.TrimRight(namespace, "/") + "/" + artifact.Name)
	if err != nil {
		return Published{}, err
	}
	// Some registries say "not found" of a new repository only to those who may push to it.
	ctx = auth.AppendRepositoryScope(ctx, r.remote.Reference, auth.ActionPull, auth.ActionPush)
	published := Published{Reference: r.address, Tag: artifact.Tag(), Digest: artifact.Digest}
	taken := func(version pkgformat.Manifest) error {
		return fmt.Errorf("%s@%s is already published with other content: raise version or release in %s",
			r.address, version.FullVersion(), pkgformat.ManifestFile)
	}
	switch existing, err := r.remote.Resolve(ctx, published.Tag); {
	case err == nil && existing.Digest != artifact.layout.Root.Digest:
		return Published{}, taken(artifact.Manifest)
	case err == nil:
		published.Existed = true
		return published, nil
	case !errors.Is(err, errdef.ErrNotFound):
		return Published{}, r.explain(ctx, err)
	}
	// 1.10 and 1.10.0 are one version under two tags.
	versions, err := r.versions(ctx)
	if err != nil && !errors.Is(err, ErrNoPackage) && !errors.Is(err, pkgformat.ErrNotPackage) {
		return Published{}, err
	}
	for _, version := range versions {
		if pkgformat.Compare(version, artifact.Manifest) == 0 {
			return Published{}, taken(version)
		}
	}
	if _, err := oras.Copy(ctx, copySource{artifact}, published.Tag, r.remote, published.Tag, oras.DefaultCopyOptions); err != nil {
		return Published{}, r.explain(ctx, err)
	}
	return published, nil
}

// copySource shows an artifact to oras.Copy.
type copySource struct{ artifact *Artifact }

func (s copySource) Resolve(context.Context, string) (ocispec.Descriptor, error) {
	return s.artifact.layout.Root, nil
}

func (s copySource) Exists(_ context.Context, desc ocispec.Descriptor) (bool, error) {
	_, ok := s.artifact.layout.Blobs[desc.Digest]
	return ok, nil
}

func (s copySource) Fetch(ctx context.Context, desc ocispec.Descriptor) (io.ReadCloser, error) {
	data, err := s.artifact.fetch(ctx, desc)
	return io.NopCloser(bytes.NewReader(data)), err
}
