package registry

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/opencontainers/go-digest"

	"kpkg.dev/kpkg/internal/wholefile"
)

// BlobPath returns the slash-separated path of a blob in an OCI layout. The digest must be valid.
func BlobPath(sum digest.Digest) string {
	return "blobs/" + sum.Algorithm().String() + "/" + sum.Encoded()
}

// ValidateDigest checks text of the form sha256:HEX.
func ValidateDigest(text string) error {
	if sum := digest.Digest(text); sum.Validate() != nil || sum.Algorithm() != digest.SHA256 {
		return fmt.Errorf("%.80q is not a digest: write sha256: and 64 hexadecimal digits", text)
	}
	return nil
}

// cache is a folder of blobs named by digest. It needs no lock and no fsync:
// files appear by rename, and each read is verified.
type cache struct{ dir string }

func (c cache) path(sum digest.Digest) string {
	return filepath.Join(c.dir, filepath.FromSlash(BlobPath(sum)))
}

// get reports false for a blob that is missing, corrupt or larger than maxSize.
func (c cache) get(sum digest.Digest, maxSize int64) ([]byte, bool) {
	if ValidateDigest(sum.String()) != nil {
		return nil, false
	}
	if info, err := os.Stat(c.path(sum)); err != nil || info.Size() > maxSize {
		return nil, false
	}
	data, err := os.ReadFile(c.path(sum))
	return data, err == nil && digest.FromBytes(data) == sum
}

func (c cache) put(sum digest.Digest, data []byte) error {
	err := os.MkdirAll(filepath.Dir(c.path(sum)), 0o700)
	if err == nil {
		err = wholefile.Write(c.path(sum), data, 0o600)
	}
	if err == nil {
		return nil
	}
	// On Windows a rename fails while another process reads the same blob.
	if _, ok := c.get(sum, int64(len(data))); ok {
		return nil
	}
	return worded("can't write to the package cache: %w; set KPKG_HOME to a folder that you can write to", err)
}
