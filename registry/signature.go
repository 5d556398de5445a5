package registry

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"

	"kpkg.dev/kpkg/internal/wholefile"
	"kpkg.dev/kpkg/registry/cosign"
)

// Why [Client.Verify] refuses.
var (
	ErrUnsigned     = errors.New("is not signed")
	ErrBadSignature = errors.New("has no valid signature by a trusted key")
)

const maxReferrers = 500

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
	r, err := c.repository(address)
	if err != nil {
		return err
	}
	ctx = r.pushing(ctx)
	subject, err := r.remote.Resolve(ctx, sum)
	if errors.Is(err, errdef.ErrNotFound) {
		return worded("%w: %s@%s; publish it before signing it", ErrNoVersion, address, sum)
	}
	if err != nil {
		return r.explain(ctx, err)
	}
	// With no referrers API the list of signatures is a tag, which another signer can overwrite: so look again.
	for attempt := 0; ; attempt++ {
		signatures, _, err := r.signatures(ctx, subject.Digest)
		if err != nil {
			return err
		}
		for _, s := range signatures {
			if cosign.Signs(s.bundle, subject.Digest, key.Public()) {
				return nil
			}
		}
		if attempt == maxRetries {
			return worded("%s took the signature of %.19s but doesn't list it: try again, or ask the registry's operator", address, sum)
		}
		if err := r.attach(ctx, subject, key); err != nil {
			return r.explain(ctx, err)
		}
	}
}

func (r *repository) attach(ctx context.Context, subject ocispec.Descriptor, key cosign.PrivateKey) error {
	data, err := cosign.NewBundle(subject.Digest, key)
	if err != nil {
		return err
	}
	layer := content.NewDescriptorFromBytes(cosign.MediaTypeBundle, data)
	if err := r.remote.Push(ctx, layer, bytes.NewReader(data)); err != nil {
		return err
	}
	_, err = oras.PackManifest(ctx, r.remote, oras.PackManifestVersion1_1, cosign.MediaTypeBundle, oras.PackManifestOptions{
		Subject: &subject,
		Layers:  []ocispec.Descriptor{layer},
		ManifestAnnotations: map[string]string{
			"dev.sigstore.bundle.content":       "dsse-envelope",
			"dev.sigstore.bundle.predicateType": cosign.PredicateSign,
		},
	})
	return err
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
		if data, err := os.ReadFile(c.cache.bundlePath(signed, key)); err == nil && cosign.Signs(data, signed, key) {
			return key, nil
		}
	}
	r, err := c.repository(address)
	if err != nil {
		return cosign.PublicKey{}, err
	}
	signatures, damaged, err := r.signatures(ctx, signed)
	if err != nil {
		return cosign.PublicKey{}, err
	}
	if len(signatures)+damaged == 0 {
		return cosign.PublicKey{}, worded("%s@%.19s %w: ask its publisher to sign it, with `kpkg publish --key` or cosign 3", address, sum, ErrUnsigned)
	}
	var trusted []string
	for _, key := range keys {
		for _, s := range signatures {
			if cosign.Signs(s.bundle, signed, key) {
				c.cache.putBundle(signed, key, s.bundle)
				return key, nil
			}
		}
		trusted = append(trusted, fmt.Sprintf("%.19s", key.Fingerprint()))
	}
	return cosign.PublicKey{}, worded("%s@%.19s %w (%s): another key signed it, or it was tampered with; check the key with its publisher",
		address, sum, ErrBadSignature, strings.Join(trusted, ", "))
}

// signatures fetches the bundles that refer to a digest, unverified. Damaged
// ones are only counted, so that one can't hide a good signature beside it.
func (r *repository) signatures(ctx context.Context, sum digest.Digest) (found []signature, damaged int, err error) {
	var referrers []ocispec.Descriptor
	// No filter: some registries and clients list a referrer under its config's type.
	err = r.remote.Referrers(ctx, ocispec.Descriptor{Digest: sum}, "", func(page []ocispec.Descriptor) error {
		referrers = append(referrers, page...)
		if len(referrers) > maxReferrers {
			return fmt.Errorf("more than the limit of %d artifacts refer to %.19s", maxReferrers, sum)
		}
		return nil
	})
	if err != nil {
		return nil, 0, r.explain(ctx, err)
	}
	for _, referrer := range referrers {
		if kind := referrer.ArtifactType; kind != cosign.MediaTypeBundle && kind != ocispec.MediaTypeEmptyJSON && kind != "" {
			continue
		}
		data, err := r.bundle(ctx, referrer)
		if _, registrysFault := errors.AsType[wordedError](err); registrysFault {
			return nil, 0, err
		}
		if err != nil {
			damaged++
		} else if data != nil {
			found = append(found, signature{referrer, data})
		}
	}
	return found, damaged, nil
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

func (c cache) bundlePath(sum digest.Digest, key cosign.PublicKey) string {
	_, keyHash, _ := strings.Cut(key.Fingerprint(), ":")
	return filepath.Join(c.dir, "signatures", fmt.Sprintf("%s-%.16s.json", sum.Encoded(), keyHash))
}

// putBundle ignores a failure, which only means that the bundle is fetched again.
func (c cache) putBundle(sum digest.Digest, key cosign.PublicKey, data []byte) {
	if file := c.bundlePath(sum, key); os.MkdirAll(filepath.Dir(file), 0o700) == nil {
		_ = wholefile.Write(file, data, 0o600)
	}
}
