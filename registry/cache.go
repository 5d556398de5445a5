package registry

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"

	"kpkg.dev/kpkg/registry/cosign"
)

// BlobPath returns the slash-separated path of a blob in an OCI layout. The digest must be valid.
func BlobPath(sum digest.Digest) string {
	return "blobs/" + sum.Algorithm().String() + "/" + sum.Encoded()
}

// ValidateDigest checks text of the form sha256:HEX.
func ValidateDigest(text string) error {
	// An index has a digest for each build, and go-digest's regular expression takes many times as long.
	encoded, isSHA256 := strings.CutPrefix(text, "sha256:")
	if !isSHA256 || len(encoded) != 2*sha256.Size || strings.Trim(encoded, "0123456789abcdef") != "" {
		return fmt.Errorf("%.80q is not a digest: write sha256: and 64 hexadecimal digits", text)
	}
	return nil
}

func (c *Client) put(sum digest.Digest, data []byte) error {
	if err := c.cache.Put(sum, data); err != nil {
		return worded("can't write to the package cache: %w; set KPKG_HOME to a folder that you can write to", err)
	}
	return nil
}

// Pin saves a package from eviction and cleaning, unless it comes from a server. It is for one that is installed, as
// its file, its folder or the kpkg that had it built in may be gone when it is next needed.
func (p *Package) Pin(ctx context.Context) error {
	if p.client == nil || p.Origin.InRegistry() || p.Origin.OnWeb() {
		return nil
	}
	for _, part := range p.parts {
		err := p.client.cache.Pin(part.Digest, part.Size, func() ([]byte, error) { return p.client.fetch(ctx, p.source, part) })
		if err != nil {
			return fmt.Errorf("can't keep a copy of %s %s in the package cache: %w", p.Name, p.FullVersion(), err)
		}
	}
	return nil
}

func signatureName(sum digest.Digest, key cosign.PublicKey) string {
	_, keyHash, _ := strings.Cut(key.Fingerprint(), ":")
	return fmt.Sprintf("%s-%.16s.json", sum.Encoded(), keyHash)
}
