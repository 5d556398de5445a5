package registry

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"

	"kpkg.dev/kpkg/registry/cosign"
)

const (
	// IndexName is where a repository keeps its index. No package's name has a dot.
	IndexName = "kpkg.index"
	// MaxIndexBytes is the size of the largest index, uncompressed.
	MaxIndexBytes = 128 << 20

	indexArtifactType = "application/vnd.kpkg.index.v1"
	indexLayerType    = "application/vnd.kpkg.index.v1+json+gzip"
)

// ErrBadIndex marks an edition of an index that isn't what its tag says.
var ErrBadIndex = errors.New("the index is not valid")

// PullIndex returns an edition's JSON. Unless keys is empty, one of them must
// have signed it, which is checked before the download.
func (c *Client) PullIndex(ctx context.Context, repository string, edition Edition, keys []cosign.PublicKey) ([]byte, error) {
	r, err := c.repository(repository + "/" + IndexName)
	if err != nil {
		return nil, err
	}
	root, err := r.edition(ctx, edition)
	if err != nil {
		return nil, err
	}
	sum := digest.FromBytes(root)
	if editionOf(edition.Serial(), sum) != edition {
		return nil, fmt.Errorf("%w: its tag %s was moved", ErrBadIndex, edition)
	}
	if len(keys) > 0 {
		if _, err := c.Verify(ctx, r.address, sum.String(), keys); err != nil {
			return nil, err
		}
	}
	var manifest ocispec.Manifest
	if json.Unmarshal(root, &manifest) != nil || manifest.ArtifactType != indexArtifactType || len(manifest.Layers) == 0 ||
		ValidateDigest(manifest.Layers[0].Digest.String()) != nil {
		return nil, fmt.Errorf("%w: %s is another kind of artifact", ErrBadIndex, edition)
	}
	tooLarge := fmt.Errorf("%w: it is larger than the limit of %d MiB", ErrBadIndex, MaxIndexBytes>>20)
	if manifest.Layers[0].Size > MaxIndexBytes {
		return nil, tooLarge
	}
	data, err := r.fetch(ctx, manifest.Layers[0])
	if err != nil {
		return nil, err
	}
	reader, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(reader, MaxIndexBytes+1))
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrBadIndex, err)
	case len(data) > MaxIndexBytes:
		return nil, tooLarge
	}
	return data, nil
}

// edition fetches the manifest of a listed edition. Distribution lists a tag a moment before it can serve it.
func (r *repository) edition(ctx context.Context, edition Edition) ([]byte, error) {
	for attempt := 0; ; attempt++ {
		root, err := r.manifest(ctx, string(edition))
		if !errors.Is(err, errdef.ErrNotFound) {
			return root, err
		}
		if attempt == maxRetries {
			return nil, fmt.Errorf("%w: the registry lists %s, but doesn't have it", ErrBadIndex, edition)
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(100 * time.Millisecond << (2 * attempt)):
		}
	}
}

// Written is an edition that [Client.PushIndex] has added.
type Written struct {
	Edition Edition
	// Contested is set if another publisher may have used its serial number too: see [Client.Listed].
	Contested bool
}

// PushIndex adds an edition. It is tagged last, so that nobody sees it without its signature.
func (c *Client) PushIndex(ctx context.Context, repository string, serial int64, data []byte, key *cosign.PrivateKey) (Written, error) {
	ctx, r, err := c.forPush(ctx, repository+"/"+IndexName)
	if err != nil {
		return Written{}, err
	}
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	// Publishers who merge at once have the same data, and Distribution loses a blob for a moment while it is uploaded again.
	writer.Comment = rand.Text()
	_, err = writer.Write(data)
	if err := errors.Join(err, writer.Close()); err != nil {
		return Written{}, fmt.Errorf("can't compress the index: %w", err)
	}
	config, layer := ocispec.DescriptorEmptyJSON, content.NewDescriptorFromBytes(indexLayerType, packed.Bytes())
	root, err := json.Marshal(ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest,
		ArtifactType: indexArtifactType, Config: config, Layers: []ocispec.Descriptor{layer},
	})
	if err != nil {
		return Written{}, err
	}
	edition := editionOf(serial, digest.FromBytes(root))
	if !edition.Valid() {
		return Written{}, fmt.Errorf("%s has run out of serial numbers: delete its highest tag", r.address)
	}
	index := graphOf("the index", root, config.Data, packed.Bytes())
	if err := r.upload(ctx, index, index.Digest()); err != nil {
		return Written{}, err
	}
	if key != nil {
		if err := c.Sign(ctx, r.address, index.Digest(), *key); err != nil {
			return Written{}, err
		}
	}
	alone, err := r.tagEdition(ctx, index, edition)
	return Written{edition, !alone}, err
}
