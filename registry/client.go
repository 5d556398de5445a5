// Package registry moves packages between OCI registries, .kpkg files and this
// machine's cache. It is part of kpkg's implementation, and is not for import
// by other modules.
package registry

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry/blobcache"
)

// The faults that callers can act on.
var (
	ErrNotCached   = errors.New("not in the cache")
	ErrNoPackage   = errors.New("no such package")
	ErrNoVersion   = errors.New("no such version")
	ErrUnreachable = errors.New("can't reach the registry")
)

// Options configures a [Client].
type Options struct {
	// CacheDir holds a [blobcache.Cache], which any number of processes may share.
	CacheDir string
	// PlainHTTP lets every registry do without TLS, and not only those on loopback.
	PlainHTTP bool
	// CAFiles hold certificates to trust, besides the system's and those in Docker's certs.d.
	CAFiles []string
	// Progress, if set, is told how downloads are going, from any goroutine.
	Progress func(Download)
}

// Client opens and publishes packages. It is safe for concurrent use.
type Client struct {
	cache     *blobcache.Cache
	plainHTTP bool
	host      pkgformat.Platform
	session   func() *session
	progress  func(Download)
}

// NewClient returns a client. It does no I/O.
func NewClient(options Options) *Client {
	return &Client{
		cache:     blobcache.New(options.CacheDir),
		plainHTTP: options.PlainHTTP,
		progress:  options.Progress,
		host:      pkgformat.Platform{OS: runtime.GOOS, Arch: runtime.GOARCH},
		session:   sync.OnceValue(func() *session { return newSession(options.CAFiles) }),
	}
}

// Origin says where a package came from.
type Origin struct {
	// Repository is the name of a configured repository, such as "base".
	Repository string `json:"repository,omitempty"`
	// Reference is oci://host/path/name, a chart's URL, or the absolute path of a file or a folder.
	Reference string `json:"reference,omitempty"`
}

func (o Origin) String() string {
	if o.Repository != "" {
		return o.Repository
	}
	return o.Reference
}

// Local reports whether the reference is a path.
func (o Origin) Local() bool { return o.Repository == "" && !o.InRegistry() && !o.OnWeb() }

// OnWeb reports whether the reference is the URL of a chart: its repository's with its name, or its archive's.
func (o Origin) OnWeb() bool {
	return strings.HasPrefix(o.Reference, "https://") || strings.HasPrefix(o.Reference, "http://")
}

// InRegistry reports whether the reference is an oci:// address.
func (o Origin) InRegistry() bool { return strings.HasPrefix(o.Reference, Scheme) }

// Package is an opened artifact, whose program may not have been fetched yet.
type Package struct {
	pkgformat.Metadata
	// Digest is that of the artifact's manifest, of a native package's index, or of a chart's archive that is in no registry.
	Digest string
	Origin Origin
	// Signer is the fingerprint of the trusted key that signed it, "built in" for base, or empty if it is unsigned.
	Signer string
	// ImageMap gives, for a package from a mirror, the copy there of each default image.
	ImageMap map[string]string

	client   *Client
	contents pkgformat.Contents
	source   source
	// parts are the blobs that [Client.Cached] needs on this platform.
	parts []ocispec.Descriptor
}

// source returns the content that a descriptor names, verified.
type source func(context.Context, ocispec.Descriptor) ([]byte, error)

// ProgramDigest identifies the program for this platform. It is empty if there is none.
func (p *Package) ProgramDigest() string {
	layer, err := p.contents.Select(p.client.host)
	if err != nil {
		return ""
	}
	return layer.Digest.String()
}

// Program returns the program for this platform, uncompressed. Once it has,
// [Client.Cached] can open the package with its origin gone.
func (p *Package) Program(ctx context.Context) ([]byte, error) {
	layer, err := p.contents.Select(p.client.host)
	if err != nil {
		return nil, err
	}
	data, err := p.client.fetch(ctx, p.source, layer)
	if err == nil && layer.MediaType != pkgformat.MediaTypeHelmChart {
		data, err = pkgformat.Decompress(data)
	}
	if err != nil {
		return nil, describe(p.Name+" "+p.FullVersion(), err)
	}
	return data, nil
}

// Keep is [Package.Program] for one who has no need of the bytes.
func (p *Package) Keep(ctx context.Context) error {
	if layer, err := p.contents.Select(p.client.host); err == nil && p.client.cache.Has(layer.Digest, layer.Size) {
		return nil
	}
	_, err := p.Program(ctx)
	return err
}

// CheckName refuses a package that isn't the one that was asked for.
func (p *Package) CheckName(name string) error {
	if p.Name != pkgformat.NameFrom(name) {
		return fmt.Errorf("%s holds the package %s, not %s: check the address, or ask its publisher", p.Origin, p.Name, name)
	}
	return nil
}

// Cached opens a package from the cache alone, and leaves its Origin empty. The
// error is [ErrNotCached] if a part that this platform needs is missing or corrupt.
func (c *Client) Cached(ctx context.Context, sum string) (*Package, error) {
	missing := fmt.Errorf("the package %s is %w", sum, ErrNotCached)
	root, ok := c.cache.Get(digest.Digest(sum), pkgformat.MaxChartBytes)
	if ok && pkgformat.IsChartArchive(root) {
		return c.AddChart(root, Origin{})
	}
	if !ok || len(root) > pkgformat.MaxManifestBytes {
		return nil, missing
	}
	nowhere := func(context.Context, ocispec.Descriptor) ([]byte, error) { return nil, missing }
	pkg, err := c.open(ctx, sum, root, nowhere, Origin{})
	if err != nil {
		return nil, err
	}
	if layer, err := pkg.contents.Select(c.host); err == nil {
		if _, ok := c.cache.Get(layer.Digest, layer.Size); !ok {
			return nil, missing
		}
	}
	return pkg, nil
}

// Add puts an artifact in the cache, and opens it.
func (c *Client) Add(ctx context.Context, artifact *Artifact, origin Origin) (*Package, error) {
	pkg, err := c.open(ctx, artifact.String(), artifact.root(), artifact.fetch, origin)
	if err != nil {
		return nil, err
	}
	if layer, err := pkg.contents.Select(c.host); err == nil {
		if _, err := c.fetch(ctx, artifact.fetch, layer); err != nil {
			return nil, err
		}
	}
	return pkg, nil
}

// OpenFile opens a .kpkg file, or a chart's archive.
func (c *Client) OpenFile(ctx context.Context, path string) (*Package, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && pkgformat.NamedAsChart(path) {
		if info.Size() > pkgformat.MaxChartBytes {
			return nil, fmt.Errorf("%s is larger than the limit of %d MiB for a chart", path, pkgformat.MaxChartBytes>>20)
		}
		archive, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		return c.AddChart(archive, Origin{Reference: absolute})
	}
	artifact, err := ReadFile(path)
	if err != nil {
		return nil, err
	}
	return c.Add(ctx, artifact, Origin{Reference: absolute})
}

// OpenFS opens a package from a folder whose files are named as by [BlobPath].
func (c *Client) OpenFS(ctx context.Context, blobs fs.FS, sum string, origin Origin) (*Package, error) {
	read := func(_ context.Context, desc ocispec.Descriptor) ([]byte, error) {
		data, err := fs.ReadFile(blobs, BlobPath(desc.Digest))
		if err == nil && digest.FromBytes(data) != desc.Digest {
			err = mismatch(desc.Digest)
		}
		return data, err
	}
	if err := ValidateDigest(sum); err != nil {
		return nil, err
	}
	subject := "the package " + sum + " in " + origin.String()
	root, err := read(ctx, ocispec.Descriptor{Digest: digest.Digest(sum)})
	if err != nil {
		return nil, describe(subject, err)
	}
	return c.open(ctx, subject, root, read, origin)
}

// open reads and caches all of an artifact but its programs. Subject is for messages.
func (c *Client) open(ctx context.Context, subject string, root []byte, from source, origin Origin) (*Package, error) {
	sum := digest.FromBytes(root)
	parts := []ocispec.Descriptor{{Digest: sum, Size: int64(len(root))}}
	contents, err := pkgformat.Unpack(root, func(desc ocispec.Descriptor) ([]byte, error) {
		parts = append(parts, desc)
		return c.fetch(ctx, from, desc)
	})
	if err != nil {
		return nil, describe(subject, err)
	}
	if _, ok := c.cache.Get(sum, pkgformat.MaxManifestBytes); !ok {
		if err := c.put(sum, root); err != nil {
			return nil, err
		}
	}
	if layer, err := contents.Select(c.host); err == nil {
		parts = append(parts, layer)
		// A cached program is then there for this command, even if it is read only after another has cleaned.
		c.cache.Has(layer.Digest, layer.Size)
	}
	return &Package{Metadata: contents.Metadata, Digest: sum.String(), Origin: origin, client: c, contents: contents, source: from, parts: parts}, nil
}

func (c *Client) fetch(ctx context.Context, from source, desc ocispec.Descriptor) ([]byte, error) {
	if data, ok := c.cache.Get(desc.Digest, desc.Size); ok {
		return data, nil
	}
	data, err := from(ctx, desc)
	if err != nil {
		return nil, err
	}
	return data, c.put(desc.Digest, data)
}
