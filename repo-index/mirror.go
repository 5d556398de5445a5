package repoindex

import (
	"context"
	"fmt"

	"kpkg.dev/kpkg/registry/cosign"
	"kpkg.dev/kpkg/registry/mirror"
	"kpkg.dev/kpkg/repo-index/indexfile"
)

// MirrorOptions says how to mirror.
type MirrorOptions struct {
	// Key, if set, signs the packages and the index.
	Key *cosign.PrivateKey
	// Flatten puts each image directly below the repository.
	Flatten bool
	// Starting is told of each part.
	Starting func(what string)
}

// Mirror copies a bundle into a repository, oci://host/path, and lists it in the index.
// Running it again finishes a run that was cut short.
func (c *Catalog) Mirror(ctx context.Context, bundle mirror.Bundle, repository string, options MirrorOptions) error {
	p, err := c.newPublisher(repository, PublishOptions{Key: options.Key})
	if err != nil {
		return err
	}
	var entries []indexfile.Entry
	for _, pkg := range bundle.Packages {
		entries = append(entries, indexfile.Entry{Manifest: pkg.Manifest, Digest: pkg.Digest()})
	}
	// Whatever the index would refuse is refused before anything is copied.
	if err := p.catchUp(ctx); err != nil {
		return err
	}
	target := mirror.Target{Client: c.client, Address: p.address, Images: p.all.Images, Flatten: options.Flatten, Starting: options.Starting, Warn: c.warn}
	if err := target.Check(ctx, bundle); err != nil {
		return err
	}
	if err := p.checkFree(p.all, entries); err != nil {
		return err
	}
	images, err := target.Push(ctx, bundle)
	if err != nil {
		return err
	}
	for i := 0; options.Key != nil && i < len(entries); i++ {
		if err := c.client.Sign(ctx, p.address+"/"+entries[i].Name, entries[i].Digest, *options.Key); err != nil {
			return err
		}
	}
	if err := p.add(ctx, entries, images); err != nil {
		return fmt.Errorf("all was copied, but may not be in the index: %w", err)
	}
	return nil
}
