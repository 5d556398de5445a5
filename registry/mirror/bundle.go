// Package mirror copies packages, with their signatures and container images, to a registry
// or a file. It is part of kpkg's implementation, and is not for import by other modules.
package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
)

// Bundle lists what a mirror is to get. The content stays where it is until
// the bundle is pushed or written, and is then streamed and verified.
type Bundle struct {
	Packages []Package
	Images   []Image
}

// Package is a package, for all of its platforms, with its signatures.
type Package struct {
	pkgformat.Metadata
	registry.Graph
	Signatures []registry.Graph
}

// Image is a container image.
type Image struct {
	// Name is as packages spell it.
	Name string
	registry.Graph

	parsed imageName
}

// Collector adds packages and files to a bundle.
type Collector struct {
	Bundle

	Client *registry.Client
	// Standins maps a registry's host to a HOST[/PATH] to read images from instead.
	Standins map[string]string
	// Platforms are those of each image to keep. If it is nil, an image from a
	// registry keeps those of Linux, and one from a file all that it has.
	Platforms Platforms
	// Warn is told of images that can't be copied for just those platforms.
	Warn func(text string)
}

// AddPackage adds a package, with its signatures and its default images. Those of a package from a mirror are read from there.
func (c *Collector) AddPackage(ctx context.Context, pkg *registry.Package) error {
	graph, signatures, err := c.Client.Export(ctx, pkg)
	if err != nil {
		return err
	}
	for _, name := range pkg.Images {
		if c.hasImage(name) {
			continue
		}
		image, err := c.locate(ctx, name, cmp.Or(pkg.ImageMap[name], name))
		if err != nil {
			return fmt.Errorf("can't get the image %.200s of %s: %w\nIf another registry has it, name that with --registry-mirror HOST=OTHER", name, pkg.Name, err)
		}
		if c.Platforms == nil {
			image, err = preferLinux(ctx, image)
		} else {
			image, err = c.Platforms.narrow(ctx, image, c.Warn)
		}
		if err != nil {
			return err
		}
		c.Images = append(c.Images, image)
	}
	return c.addPackage(Package{pkg.Metadata, graph, signatures})
}

// locate finds the image that packages call name. It is read from location, which is name or a copy of it.
func (c *Collector) locate(ctx context.Context, name, location string) (Image, error) {
	named, err := parseImage(name)
	if err != nil {
		return Image{}, err
	}
	at, err := parseImage(location)
	if err != nil {
		return Image{}, err
	}
	repository := cmp.Or(c.Standins[at.host], at.host) + "/" + at.path
	graph, err := c.Client.Locate(ctx, "the image "+name, registry.Scheme+repository, cmp.Or(named.digest, at.digest, at.tag))
	if errors.Is(err, registry.ErrNoVersion) {
		return Image{}, fmt.Errorf("%s doesn't have it", repository)
	}
	return Image{name, graph, named}, err
}

func (b *Bundle) addPackage(p Package) error {
	at := slices.IndexFunc(b.Packages, func(q Package) bool {
		return q.Name == p.Name && pkgformat.Compare(q.Manifest, p.Manifest) == 0
	})
	if at < 0 {
		b.Packages = append(b.Packages, p)
	} else if b.Packages[at].Digest() != p.Digest() {
		return fmt.Errorf("two different packages are both %s %s: a mirror can hold only one, so leave the other out", p.Name, p.FullVersion())
	}
	return nil
}

func (b *Bundle) hasImage(name string) bool {
	return slices.ContainsFunc(b.Images, func(i Image) bool { return i.Name == name })
}
