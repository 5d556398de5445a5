package repoindex

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	"kpkg.dev/kpkg/registry/cosign"
	"kpkg.dev/kpkg/repo-index/indexfile"
)

// maxRounds bounds the editions that one publisher writes while others keep overtaking it.
const maxRounds = 30

// maxRefusals bounds the editions that it writes again. A registry may refuse one
// while another publisher uploads the empty config, which all of them share.
const maxRefusals = 3

// maxListingWait outlasts the two minutes for which Quay caches a tag list.
const maxListingWait = 5 * time.Minute

// PublishOptions says how to publish.
type PublishOptions struct {
	// Key signs the package and the index. Without one, both are unsigned.
	Key *cosign.PrivateKey
	// TakeOver goes on although the newest index isn't the key's, and leaves out all that the key didn't sign.
	TakeOver bool
}

// Publish pushes a package to a repository, oci://host/path, signs it and lists it in the index.
// Running it again finishes a run that was cut short.
func (c *Catalog) Publish(ctx context.Context, artifact *registry.Artifact, repository string, options PublishOptions) (registry.Published, error) {
	p, err := c.newPublisher(repository, options)
	if err != nil {
		return registry.Published{}, err
	}
	entries := []indexfile.Entry{{Manifest: artifact.Manifest, Digest: artifact.Digest}}
	// Whatever the index would refuse is refused before anything is pushed.
	if err := p.catchUp(ctx); err != nil {
		return registry.Published{}, err
	}
	if err := p.checkFree(p.all, entries); err != nil {
		return registry.Published{}, err
	}
	published, err := c.client.Push(ctx, artifact, p.address)
	if err == nil && options.Key != nil {
		err = c.client.Sign(ctx, published.Reference, published.Digest, *options.Key)
	}
	if err == nil {
		// Of two who push one version at once, the one whose tag was overwritten stops here.
		_, err = c.client.Push(ctx, artifact, p.address)
	}
	if err != nil {
		return registry.Published{}, err
	}
	if err := p.add(ctx, entries, nil); err != nil {
		return registry.Published{}, fmt.Errorf("%s was pushed, but may not be in the index: %w", artifact, err)
	}
	return published, nil
}

// AddToIndex lists builds that are already in a repository, oci://host/path.
func (c *Catalog) AddToIndex(ctx context.Context, repository string, entries []indexfile.Entry, key *cosign.PrivateKey) error {
	p, err := c.newPublisher(repository, PublishOptions{Key: key})
	if err != nil {
		return err
	}
	return p.add(ctx, entries, nil)
}

// publisher adds to an index in a registry, which has no compare-and-swap.
//
// Each edition has a tag of its own, so none is overwritten, and readers take the
// highest. After writing one, a publisher lists the tags again, and writes another
// if the highest lacks anything that the others have. Whoever writes last sees
// them all. If that one is killed first, the next publisher merges what it left.
//
// A registry may serve an old tag list. Editions that were written in turn are found
// without it, so only a publisher that has met another has to wait for a new one.
type publisher struct {
	PublishOptions
	catalog *Catalog
	address string
	keys    []cosign.PublicKey
	signer  string

	// newest is the highest edition, and top its index; top is empty if it isn't ours to build on.
	newest registry.Edition
	top    indexfile.Index
	// all is the union of the editions in merged, sorted.
	all    indexfile.Index
	merged map[registry.Edition]bool
	// written holds the entries that this run has put in an edition. clash is set if
	// an edition that turned up afterwards has other content for one of them.
	written []indexfile.Entry
	clash   error
}

func (c *Catalog) newPublisher(repository string, options PublishOptions) (*publisher, error) {
	address, err := registry.CleanRepository(repository)
	p := &publisher{PublishOptions: options, catalog: c, address: address, merged: map[registry.Edition]bool{}}
	p.all.Images = map[string]string{}
	if options.Key != nil {
		p.keys = []cosign.PublicKey{options.Key.Public()}
		p.signer = p.keys[0].Fingerprint()
	}
	return p, err
}

// add lists builds. Images maps a default image to the path of its copy, below the repository.
func (p *publisher) add(ctx context.Context, entries []indexfile.Entry, images map[string]string) error {
	defer p.catalog.expire(p.address)
	for _, entry := range entries {
		if err := errors.Join(entry.Validate(), registry.ValidateDigest(entry.Digest)); err != nil {
			return fmt.Errorf("can't list %.60q: %w", entry.Name, err)
		}
	}
	refusals := 0
	for round := range maxRounds {
		if err := p.catchUp(ctx); err != nil {
			return err
		}
		if err := p.checkFree(p.all, entries); err != nil {
			return err
		}
		p.all.Packages = union(p.all.Packages, entries)
		if round == 0 {
			maps.Copy(p.all.Images, images)
		}
		if p.top.Serial > 0 && len(p.top.Packages) == len(p.all.Packages) && maps.Equal(p.top.Images, p.all.Images) {
			return p.clash
		}
		next := p.all
		next.Serial, next.Signer, next.Replaces = p.newest.Serial()+1, p.signer, slices.Sorted(maps.Keys(p.merged))
		data, err := next.Encode()
		if err != nil {
			return err
		}
		written, err := p.catalog.client.PushIndex(ctx, p.address, next.Serial, data, p.Key)
		if err == nil {
			p.newest, p.top, p.merged[written.Edition], p.written = written.Edition, next, true, entries
			p.top.Images = maps.Clone(next.Images)
		} else if refusals++; refusals > maxRefusals || !mayPass(err) {
			return err
		}
		if written.Contested && err == nil {
			if err := p.awaitListing(ctx, written.Edition); err != nil {
				return err
			}
		}
		// Those who collided wait for different times, so that one can merge for all.
		select {
		case <-time.After(rand.N(time.Duration(round)*50*time.Millisecond + 1)):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return fmt.Errorf("others keep changing the index of %s: run the command again", p.address)
}

// mayPass reports whether writing an edition again could succeed.
func mayPass(err error) bool {
	refusal, ok := errors.AsType[*registry.RefusedError](err)
	return !ok || refusal.Kind == registry.RefusedRequest
}

// awaitListing returns once the tag list is new enough to show who else has used an edition's serial number.
func (p *publisher) awaitListing(ctx context.Context, edition registry.Edition) error {
	start, warned := time.Now(), false
	for pause := 50 * time.Millisecond; time.Since(start) < maxListingWait; pause = min(2*pause, 2*time.Second) {
		listed, err := p.catalog.client.Listed(ctx, p.address, edition)
		if err != nil || listed {
			return err
		}
		if !warned && pause > time.Second/2 {
			p.catalog.warn("another publisher has written to " + p.address + " too; waiting for the registry to refresh its tag list, which may take minutes")
			warned = true
		}
		select {
		case <-time.After(pause + rand.N(pause)):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return fmt.Errorf("after %v, the tag list of %s/%s still lacks %s: run the command again later", maxListingWait, p.address, registry.IndexName, edition)
}

// catchUp merges the editions that it hasn't yet, and never one that it can't verify.
func (p *publisher) catchUp(ctx context.Context) error {
	editions, err := p.catalog.client.Editions(ctx, p.address, true)
	if err != nil {
		return err
	}
	for _, edition := range slices.Backward(editions) {
		if p.merged[edition] {
			continue
		}
		index, err := p.catalog.pullIndex(ctx, p.address, edition, p.keys)
		if err == nil && p.Key == nil && index.Signer != "" {
			return fmt.Errorf("the repository %s is signed, by %.80s: give its private key with --key", p.address, index.Signer)
		}
		foreign := errors.Is(err, registry.ErrUnsigned) || errors.Is(err, registry.ErrBadSignature) || errors.Is(err, registry.ErrBadIndex)
		switch {
		case err != nil && !foreign:
			return fmt.Errorf("can't read the index of %s: %w", p.address, err)
		case foreign && edition > p.newest && !p.TakeOver:
			return fmt.Errorf("can't add to the index of %s: %w\nCheck --key; or, to go on with only the packages that your key has signed, add --take-over to `kpkg publish`", p.address, err)
		case foreign:
			index = indexfile.Index{}
		}
		p.clash = cmp.Or(p.clash, p.checkFree(index, p.written))
		if edition > p.newest {
			// Where two claim one version, the highest edition decides.
			p.newest, p.top = edition, index
			p.all.Packages = union(index.Packages, p.all.Packages)
			maps.Copy(p.all.Images, index.Images)
		} else {
			p.all.Packages = union(p.all.Packages, index.Packages)
			for image, below := range index.Images {
				if _, ok := p.all.Images[image]; !ok {
					p.all.Images[image] = below
				}
			}
		}
		p.merged[edition] = true
		for _, replaced := range index.Replaces {
			p.merged[replaced] = true
		}
	}
	return nil
}

func (p *publisher) checkFree(index indexfile.Index, entries []indexfile.Entry) error {
	for _, entry := range entries {
		if i, ok := slices.BinarySearchFunc(index.Packages, entry, indexfile.CompareEntries); ok && index.Packages[i].Digest != entry.Digest {
			return fmt.Errorf("%s/%s@%s is already published with other content: raise version or release in %s",
				p.address, entry.Name, index.Packages[i].FullVersion(), pkgformat.ManifestFile)
		}
	}
	return nil
}

// union returns sorted entries, one for each version. First is sorted, and wins.
func union(first, second []indexfile.Entry) []indexfile.Entry {
	digests := make(map[string]bool, len(first))
	for _, entry := range first {
		digests[entry.Digest] = true
	}
	all := slices.Clone(first)
	for _, entry := range second {
		if digests[entry.Digest] {
			continue
		}
		if _, ok := slices.BinarySearchFunc(first, entry, indexfile.CompareEntries); !ok {
			all, digests[entry.Digest] = append(all, entry), true
		}
	}
	if len(all) > len(first) {
		slices.SortFunc(all, indexfile.CompareEntries)
	}
	return all
}
