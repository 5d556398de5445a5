package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"

	"kpkg.dev/kpkg/registry/cosign"
)

// Why [Client.Verify] refuses.
var (
	ErrUnsigned     = errors.New("is not signed")
	ErrBadSignature = errors.New("has no valid signature by a trusted key")
)

const maxBundleBytes = 1 << 20

// signature is a bundle, and the manifest that ties it to what it signs.
type signature struct {
	manifest ocispec.Descriptor
	bundle   []byte
}

// Sign attaches a cosign signature to a digest at oci://host/path/name, unless key has signed it there already.
func (c *Client) Sign(ctx context.Context, address, sum string, key cosign.PrivateKey) error {
	if err := ValidateDigest(sum); err != nil {
		return err
	}
	ctx, r, err := c.forPush(ctx, address)
	if err != nil {
		return err
	}
	subject, err := r.remote.Resolve(ctx, sum)
	if errors.Is(err, errdef.ErrNotFound) {
		return worded("%w: %s@%s; publish it before signing it", ErrNoVersion, address, sum)
	}
	if err != nil {
		return r.explain(ctx, err)
	}
	existing, err := r.signatures(ctx, subject.Digest, key.Public().Fingerprint())
	if err != nil {
		return err
	}
	if existing.by(subject.Digest, key.Public()) != nil {
		return nil
	}
	signed, err := newSignature(subject, key)
	if err != nil {
		return err
	}
	return r.attach(ctx, subject.Digest, []Graph{signed})
}

func newSignature(subject ocispec.Descriptor, key cosign.PrivateKey) (Graph, error) {
	bundle, err := cosign.NewBundle(subject.Digest, key)
	if err != nil {
		return Graph{}, err
	}
	manifest, err := json.Marshal(ocispec.Manifest{
		Versioned:    specs.Versioned{SchemaVersion: 2},
		MediaType:    ocispec.MediaTypeImageManifest,
		ArtifactType: cosign.MediaTypeBundle,
		Config:       ocispec.DescriptorEmptyJSON,
		Layers:       []ocispec.Descriptor{content.NewDescriptorFromBytes(cosign.MediaTypeBundle, bundle)},
		Subject:      new(bare(subject)),
		Annotations: map[string]string{
			ocispec.AnnotationCreated:           time.Now().UTC().Format(time.RFC3339),
			"dev.sigstore.bundle.content":       "dsse-envelope",
			"dev.sigstore.bundle.predicateType": cosign.PredicateSign,
		},
	})
	return graphOf("the signature", manifest, ocispec.DescriptorEmptyJSON.Data, bundle), err
}

// Verify returns the one of keys that has signed a digest at oci://host/path/name. A signature that
// passes is cached, and checked again from there without the registry. It covers the digest
// alone: the caller must check that the content has the name and version that it wanted.
func (c *Client) Verify(ctx context.Context, address, sum string, keys []cosign.PublicKey) (cosign.PublicKey, error) {
	if err := ValidateDigest(sum); err != nil {
		return cosign.PublicKey{}, err
	}
	signed := digest.Digest(sum)
	for _, key := range keys {
		if c.cache.HasSignature(signatureName(signed, key), maxBundleBytes, func(data []byte) bool { return cosign.Signs(data, signed, key) }) {
			return key, nil
		}
	}
	r, err := c.repository(address)
	if err != nil {
		return cosign.PublicKey{}, err
	}
	var fingerprints, trusted []string
	for _, key := range keys {
		fingerprints, trusted = append(fingerprints, key.Fingerprint()), append(trusted, fmt.Sprintf("%.19s", key.Fingerprint()))
	}
	set, err := r.signatures(ctx, signed, fingerprints...)
	if err != nil {
		return cosign.PublicKey{}, err
	}
	for _, key := range keys {
		if bundle := set.by(signed, key); bundle != nil {
			c.cache.PutSignature(signatureName(signed, key), bundle)
			return key, nil
		}
	}
	// Looking for signatures takes a refusal for their absence.
	_, err = r.remote.Resolve(ctx, sum)
	switch {
	case statusOf(err) == http.StatusForbidden:
		return cosign.PublicKey{}, r.explain(ctx, err)
	case set.outage != nil:
		return cosign.PublicKey{}, set.outage
	case len(set.found)+set.damaged == 0:
		return cosign.PublicKey{}, worded("%s@%.19s %w: ask its publisher to sign it, with `kpkg publish --key` or cosign 3", address, sum, ErrUnsigned)
	}
	return cosign.PublicKey{}, worded("%s@%.19s %w (%s): another key signed it, or it was tampered with; check the key with its publisher",
		address, sum, ErrBadSignature, strings.Join(trusted, ", "))
}

// signatureSet is the bundles that refer to a digest, unverified.
type signatureSet struct {
	found []signature
	// Damaged ones are only counted, so that one can't hide a good signature beside it.
	damaged int
	// outage is set if the referrers API failed, so that there may be more.
	outage error
}

// by returns key's bundle, or nil.
func (set signatureSet) by(sum digest.Digest, key cosign.PublicKey) []byte {
	for _, s := range set.found {
		if cosign.Signs(s.bundle, sum, key) {
			return s.bundle
		}
	}
	return nil
}

// signatures fetches the signatures of a digest. Signers are the fingerprints of the keys whose own tags are to be tried too.
func (r *repository) signatures(ctx context.Context, sum digest.Digest, signers ...string) (signatureSet, error) {
	fromAPI, outage := r.referrersFromAPI(ctx, sum)
	fromTags, err := r.referrersFromTags(ctx, sum, signers)
	if err != nil {
		return signatureSet{}, err
	}
	set, seen := signatureSet{outage: outage}, map[digest.Digest]bool{}
	for _, referrer := range slices.Concat(fromAPI, fromTags) {
		// Some registries and clients list a referrer under its config's type.
		maySign := slices.Contains([]string{cosign.MediaTypeBundle, ocispec.MediaTypeEmptyJSON, ""}, referrer.ArtifactType)
		if !maySign || seen[referrer.Digest] {
			continue
		}
		seen[referrer.Digest] = true
		data, err := r.bundle(ctx, referrer)
		switch {
		case IsExplained(err):
			return signatureSet{}, err
		case err != nil:
			set.damaged++
		case data != nil:
			set.found = append(set.found, signature{referrer, data})
		}
	}
	return set, nil
}

// bundle returns nil for a referrer that isn't one, or is too large to be a signature.
func (r *repository) bundle(ctx context.Context, referrer ocispec.Descriptor) ([]byte, error) {
	if err := ValidateDigest(referrer.Digest.String()); err != nil {
		return nil, err
	}
	data, err := r.manifest(ctx, referrer.Digest.String())
	if err != nil {
		return nil, err
	}
	var manifest ocispec.Manifest
	if err := json.Unmarshal(data, &manifest); err != nil {
		return nil, err
	}
	if len(manifest.Layers) != 1 || manifest.Layers[0].MediaType != cosign.MediaTypeBundle || manifest.Layers[0].Size > maxBundleBytes {
		return nil, nil
	}
	if err := ValidateDigest(manifest.Layers[0].Digest.String()); err != nil {
		return nil, err
	}
	return r.fetch(ctx, manifest.Layers[0])
}
