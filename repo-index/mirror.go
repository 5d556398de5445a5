package repoindex

import (
	"context"
	"fmt"

	"kpkg.dev/kpkg/registry"
	"kpkg.dev/kpkg/registry/cosign"
)

// Mirror copies a bundle into a repository, oci://host/path, and lists it in the index. It tells starting
// of each part. Key, if set, signs the packages and the index. Running it again finishes a run that was cut short.
func (c *Catalog) Mirror(ctx context.Context, bundle registry.MirrorBundle, repository string, key *cosign.PrivateKey, starting func(what string)) error {
	p, err := c.newPublisher(repository, PublishOptions{Key: key})
	if err != nil {
		return err
	}
	var entries []Entry
	for _, pkg := range bundle.Packages {
		entries = append(entries, Entry{Manifest: pkg.Manifest, Digest: pkg.Digest()})
	}
	images := map[string]string{}
	for _, image := range bundle.Images {
		images[image.Name] = image.Path()
	}
	// Whatever the index would refuse is refused before anything is copied.
	if err := p.catchUp(ctx); err != nil {
		return err
	}
	if err := c.client.CheckMirrorBundle(ctx, bundle, p.address); err != nil {
		return err
	}
	if err := p.checkFree(p.all, entries); err != nil {
		return err
	}
	if err := c.client.PushMirrorBundle(ctx, bundle, p.address, starting); err != nil {
		return err
	}
	for i := 0; key != nil && i < len(entries); i++ {
		if err := c.client.Sign(ctx, p.address+"/"+entries[i].Name, entries[i].Digest, *key); err != nil {
			return err
		}
	}
	if err := p.add(ctx, entries, images); err != nil {
		return fmt.Errorf("all was copied, but may not be in the index: %w", err)
	}
	return nil
}
