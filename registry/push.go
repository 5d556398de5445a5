package registry

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"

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
	ctx = r.pushing(ctx)
	published := Published{Reference: r.address, Tag: artifact.Tag(), Digest: artifact.Digest}
	published.Existed, err = r.holds(ctx, artifact.Manifest, artifact.layout.Root.Digest, "raise version or release in "+pkgformat.ManifestFile)
	if err != nil {
		return Published{}, err
	}
	if !published.Existed {
		err = r.upload(ctx, NewGraph(artifact.String(), artifact.layout.Root, source(artifact.fetch)), published.Tag)
	}
	return published, err
}

// holds reports whether the repository has a build. If it has other content as that version, the error ends with advice.
func (r *repository) holds(ctx context.Context, build pkgformat.Manifest, sum digest.Digest, advice string) (bool, error) {
	taken := func(version pkgformat.Manifest) error {
		return fmt.Errorf("%s@%s is already published with other content: %s", r.address, version.FullVersion(), advice)
	}
	switch existing, err := r.lookUp(ctx, build.Tag()); {
	case err != nil:
		return false, err
	case existing == sum:
		return true, nil
	case existing != "":
		return false, taken(build)
	}
	// 1.10 and 1.10.0 are one version under two tags.
	versions, err := r.versions(ctx)
	if err != nil && !errors.Is(err, ErrNoPackage) && !errors.Is(err, pkgformat.ErrNotPackage) {
		return false, err
	}
	for _, version := range versions {
		// The build's own tag is here only if someone is pushing it right now.
		if version.Tag() == build.Tag() {
			if existing, err := r.remote.Resolve(ctx, build.Tag()); err == nil && existing.Digest == sum {
				return true, nil
			}
		}
		if pkgformat.Compare(version, build) == 0 {
			return false, taken(version)
		}
	}
	return false, nil
}
