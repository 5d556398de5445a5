package registry

import (
	"bytes"
	"cmp"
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

// MirrorBundle lists what a mirror is to get. The content stays where it is until
// the bundle is pushed or written, and is then streamed and verified.
type MirrorBundle struct {
	Packages []BundledPackage
	Images   []BundledImage
}

// BundledPackage is a package, for all of its platforms, with its signatures.
type BundledPackage struct {
	pkgformat.Metadata
	cargo
	signatures []ocispec.Descriptor
}

// BundledImage is a container image, for all of its platforms.
type BundledImage struct {
	// Name is as packages spell it.
	Name string
	cargo
	image image
}

type cargo struct {
	root ocispec.Descriptor
	from checkedSource
}

// Digest is the same at the source and at the mirror.
func (c cargo) Digest() string { return c.root.Digest.String() }

// Signatures counts the signatures that go with the package.
func (p BundledPackage) Signatures() int { return len(p.signatures) }

// Path names the copy, relative to the mirror. It has the digest, so that a signed index vouches for the content.
func (i BundledImage) Path() string {
	return i.image.mirrorPath() + i.image.tagSuffix() + "@" + i.Digest()
}

func (s *MirrorBundle) addPackage(p BundledPackage) error {
	at := slices.IndexFunc(s.Packages, func(q BundledPackage) bool {
		return q.Name == p.Name && pkgformat.Compare(q.Manifest, p.Manifest) == 0
	})
	if at < 0 {
		s.Packages = append(s.Packages, p)
	} else if s.Packages[at].Digest() != p.Digest() {
		return fmt.Errorf("two different packages are both %s %s: a mirror can hold only one, so leave the other out", p.Name, p.FullVersion())
	}
	return nil
}

func (s *MirrorBundle) hasImage(name string) bool {
	return slices.ContainsFunc(s.Images, func(i BundledImage) bool { return i.Name == name })
}

// AddToBundle adds a package to a bundle, with its signatures and its default images. Those of a package from a
// mirror are read from there. Standins maps a registry's host to a HOST[/PATH] to read images from instead.
func (c *Client) AddToBundle(ctx context.Context, s *MirrorBundle, pkg *Package, standins map[string]string) error {
	bundled, err := c.bundlePackage(ctx, pkg)
	if err != nil {
		return err
	}
	for _, name := range pkg.Images {
		if s.hasImage(name) {
			continue
		}
		image, err := c.bundleImage(ctx, name, cmp.Or(pkg.ImageMap[name], name), standins)
		if err != nil {
			return fmt.Errorf("can't get the image %.200s of %s: %w\nIf another registry has it, name that with --registry-mirror HOST=OTHER", name, pkg.Name, err)
		}
		s.Images = append(s.Images, image)
	}
	return s.addPackage(bundled)
}

// Fetch lets a source be copied from.
func (from source) Fetch(ctx context.Context, desc ocispec.Descriptor) (io.ReadCloser, error) {
	data, err := from(ctx, desc)
	return io.NopCloser(bytes.NewReader(data)), err
}

// bundlePackage finds the parts and the signatures of a package.
func (c *Client) bundlePackage(ctx context.Context, pkg *Package) (BundledPackage, error) {
	p := BundledPackage{Metadata: pkg.Metadata}
	p.from.subject = pkg.Name + " " + pkg.FullVersion()
	if pkg.isBareChart() {
		archive, err := pkg.Program(ctx)
		if err != nil {
			return p, err
		}
		layout, err := pkgformat.ChartLayout(archive)
		p.root, p.from.from = layout.Root, source((&Artifact{layout: layout}).fetch)
		return p, err
	}
	data, ok := c.cache.get(digest.Digest(pkg.Digest), pkgformat.MaxManifestBytes)
	if !ok {
		return p, fmt.Errorf("%s is %w any more: try again", p.from.subject, ErrNotCached)
	}
	p.root = content.NewDescriptorFromBytes(rootMediaType(pkg.Metadata), data)
	if !pkg.Origin.InRegistry() {
		p.from.from = source(func(ctx context.Context, desc ocispec.Descriptor) ([]byte, error) {
			return c.fetch(ctx, pkg.source, desc)
		})
		return p, nil
	}
	r, err := c.repository(pkg.Origin.Reference)
	if err != nil {
		return p, err
	}
	p.from.from = r
	signatures, _, err := r.signatures(ctx, p.root.Digest)
	for _, s := range signatures {
		p.signatures = append(p.signatures, bare(s.manifest))
	}
	if err == nil && len(signatures) == 0 && ValidateDigest(pkg.Signer) == nil {
		err = fmt.Errorf("%s no longer has its signature at %s: ask its publisher to sign it again", p.from.subject, r.address)
	}
	return p, err
}

func rootMediaType(meta pkgformat.Metadata) string {
	if meta.Runtime == pkgformat.RuntimeNative {
		return ocispec.MediaTypeImageIndex
	}
	return ocispec.MediaTypeImageManifest
}

func bare(desc ocispec.Descriptor) ocispec.Descriptor {
	return ocispec.Descriptor{MediaType: desc.MediaType, Digest: desc.Digest, Size: desc.Size}
}

// bundleImage finds the image that packages call name. It is read from location, which is name or a copy of it.
func (c *Client) bundleImage(ctx context.Context, name, location string, standins map[string]string) (BundledImage, error) {
	named, err := parseImage(name)
	if err != nil {
		return BundledImage{}, err
	}
	at, err := parseImage(location)
	if err != nil {
		return BundledImage{}, err
	}
	r, err := c.repository(Scheme + cmp.Or(standins[at.host], at.host) + "/" + at.path)
	if err != nil {
		return BundledImage{}, err
	}
	root, err := r.remote.Resolve(ctx, cmp.Or(named.digest, at.digest, at.tag))
	if errors.Is(err, errdef.ErrNotFound) {
		return BundledImage{}, fmt.Errorf("%s doesn't have it", strings.TrimPrefix(r.address, Scheme))
	}
	if err != nil {
		return BundledImage{}, r.explain(ctx, err)
	}
	return BundledImage{name, cargo{bare(root), checkedSource{"the image " + name, r}}, named}, nil
}

// forPush opens a repository below oci://host/path, with a context that asks for the right to push.
func (c *Client) forPush(ctx context.Context, namespace, path string) (context.Context, *repository, error) {
	r, err := c.repository(namespace + "/" + path)
	if err != nil {
		return nil, nil, err
	}
	return r.pushing(ctx), r, nil
}

// CheckMirrorBundle refuses a bundle that would replace a version below oci://host/path with other bytes.
func (c *Client) CheckMirrorBundle(ctx context.Context, s MirrorBundle, namespace string) error {
	for _, p := range s.Packages {
		ctx, r, err := c.forPush(ctx, namespace, p.Name)
		if err == nil {
			_, err = r.holds(ctx, p.Manifest, p.root.Digest, "mirror to another path")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// PushMirrorBundle copies a bundle that has passed [Client.CheckMirrorBundle] to below oci://host/path, and
// tells starting of each part. What is there already isn't sent again.
func (c *Client) PushMirrorBundle(ctx context.Context, s MirrorBundle, namespace string, starting func(what string)) error {
	for _, i := range s.Images {
		starting("the image " + i.Name)
		ctx, r, err := c.forPush(ctx, namespace, i.image.mirrorPath())
		if err == nil {
			// Registries collect what has no tag.
			err = r.upload(ctx, i.from, i.root, cmp.Or(i.image.tag, "pinned-"+i.root.Digest.Encoded()[:32]))
		}
		if err != nil {
			return err
		}
	}
	for _, p := range s.Packages {
		starting(p.Name + " " + p.FullVersion())
		ctx, r, err := c.forPush(ctx, namespace, p.Name)
		if err == nil {
			err = r.upload(ctx, p.from, p.root, p.Tag())
		}
		for i := 0; err == nil && i < len(p.signatures); i++ {
			err = r.upload(ctx, p.from, p.signatures[i], p.signatures[i].Digest.String())
		}
		if err != nil {
			return err
		}
	}
	return nil
}
