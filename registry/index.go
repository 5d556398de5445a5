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
	"net/http"
	"regexp"
	"slices"
	"strconv"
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

// Edition is the tag of one state of an index: its serial number, and the start
// of its digest. Editions sort as text, oldest first. As no two share a tag,
// publishers never overwrite each other.
type Edition string

var editionPattern = regexp.MustCompile(`^v[0-9]{10}-[0-9a-f]{16}$`)

func editionOf(serial int64, sum digest.Digest) Edition {
	return Edition(fmt.Sprintf("v%010d-%.16s", serial, sum.Encoded()))
}

// Valid reports whether e has the form of an edition.
func (e Edition) Valid() bool { return editionPattern.MatchString(string(e)) }

// Serial returns the edition's number, or 0 if it is not valid.
func (e Edition) Serial() int64 {
	if !e.Valid() {
		return 0
	}
	serial, _ := strconv.ParseInt(string(e[1:11]), 10, 64) // ten digits always fit
	return serial
}

// Editions lists the editions of the index of a repository, oci://host/path, oldest first.
// With push set it asks for that right too, which some registries want before they admit that there are none.
func (c *Client) Editions(ctx context.Context, repository string, push bool) ([]Edition, error) {
	r, err := c.repository(repository + "/" + IndexName)
	if err != nil {
		return nil, err
	}
	if push {
		ctx = r.pushing(ctx)
	}
	var editions []Edition
	pages := 0
	err = r.eachPageOfTags(ctx, func(page []string) {
		pages++
		for _, tag := range page {
			if Edition(tag).Valid() {
				editions = append(editions, Edition(tag))
			}
		}
	})
	neverPushed := statusOf(err) == http.StatusNotFound && pages == 0
	if err != nil && !neverPushed {
		return nil, r.explain(ctx, err)
	}
	slices.Sort(editions)
	return slices.Compact(editions), nil
}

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

// PushIndex adds an edition. It is tagged last, so that nobody sees it without its signature.
func (c *Client) PushIndex(ctx context.Context, repository string, serial int64, data []byte, key *cosign.PrivateKey) (Edition, error) {
	r, err := c.repository(repository + "/" + IndexName)
	if err != nil {
		return "", err
	}
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	// Publishers who merge at once have the same data, and Distribution loses a blob for a moment while it is uploaded again.
	writer.Comment = rand.Text()
	_, err = writer.Write(data)
	if err := errors.Join(err, writer.Close()); err != nil {
		return "", fmt.Errorf("can't compress the index: %w", err)
	}
	config, layer := ocispec.DescriptorEmptyJSON, content.NewDescriptorFromBytes(indexLayerType, packed.Bytes())
	root, err := json.Marshal(ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest,
		ArtifactType: indexArtifactType, Config: config, Layers: []ocispec.Descriptor{layer},
	})
	if err != nil {
		return "", err
	}
	manifest := content.NewDescriptorFromBytes(ocispec.MediaTypeImageManifest, root)
	edition := editionOf(serial, manifest.Digest)
	if !edition.Valid() {
		return "", fmt.Errorf("%s has run out of serial numbers: delete its highest tag", r.address)
	}
	ctx = r.pushing(ctx)
	push := func(desc ocispec.Descriptor, data []byte) error {
		exists, err := r.remote.Exists(ctx, desc)
		if err == nil && !exists {
			err = r.remote.Push(ctx, desc, bytes.NewReader(data))
		}
		if err != nil && !errors.Is(err, errdef.ErrAlreadyExists) {
			return r.explain(ctx, err)
		}
		return nil
	}
	err = push(config, config.Data)
	if err == nil {
		err = push(layer, packed.Bytes())
	}
	if err == nil && key != nil {
		err = push(manifest, root)
		if err == nil {
			err = c.Sign(ctx, r.address, manifest.Digest.String(), *key)
		}
	}
	if err != nil {
		return "", err
	}
	if err := r.remote.PushReference(ctx, manifest, bytes.NewReader(root), string(edition)); err != nil {
		return "", r.explain(ctx, err)
	}
	return edition, nil
}
