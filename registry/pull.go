package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/errdef"
	orasregistry "oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"

	"kpkg.dev/kpkg/pkgformat"
)

// Scheme starts the address of anything in a registry.
const Scheme = "oci://"

const (
	maxTags     = 100_000
	maxTagPages = 2_000
)

// ValidateAddress checks a package's address, oci://host/path/name.
func ValidateAddress(address string) error {
	_, err := parseAddress(address)
	return err
}

func parseAddress(address string) (orasregistry.Reference, error) {
	rest, ok := strings.CutPrefix(address, Scheme)
	if host, _, _ := strings.Cut(rest, "/"); ok && strings.Contains(host, "@") {
		return orasregistry.Reference{}, errors.New("an oci:// address can't hold a user name or password: use `kpkg login`")
	}
	ref, err := orasregistry.ParseReference(rest)
	if !ok || err != nil {
		return ref, fmt.Errorf("%.200q is not a package's address: write oci://HOST/PATH/NAME, in lower case", address)
	}
	if ref.Reference != "" {
		return ref, fmt.Errorf("%s has a tag: ask for a version as %s%s/%s@VERSION", address, Scheme, ref.Registry, ref.Repository)
	}
	return ref, nil
}

// repository is where a registry keeps the versions of one package.
type repository struct {
	address  string
	remote   *remote.Repository
	session  *session
	progress func(Download)
}

func (c *Client) repository(address string) (*repository, error) {
	ref, err := parseAddress(address)
	if err != nil {
		return nil, err
	}
	return c.repositoryAt(address, ref), nil
}

func (c *Client) repositoryAt(address string, ref orasregistry.Reference) *repository {
	s := c.session()
	// TLS is used wherever it is offered: one command can involve both kinds of registry.
	plain := (c.plainHTTP || isLoopback(ref.Registry)) && !s.hosts.offersTLS(ref.Host())
	return &repository{address, &remote.Repository{
		Reference: ref,
		Client:    s.http,
		PlainHTTP: plain,
		// Many registries refuse to delete, so the old list of a digest's signatures is left to them.
		SkipReferrersGC:      true,
		ReferrerListMaxPages: maxReferrers,
	}, s, c.progress}
}

// Versions lists the builds at an address, oldest first, with only Version and Release set.
func (c *Client) Versions(ctx context.Context, address string) ([]pkgformat.Manifest, error) {
	r, err := c.repository(address)
	if err != nil {
		return nil, err
	}
	return r.versions(ctx)
}

func (r *repository) versions(ctx context.Context) ([]pkgformat.Manifest, error) {
	var versions []pkgformat.Manifest
	tags, pages := 0, 0
	err := r.remote.Tags(ctx, "", func(page []string) error {
		if tags, pages = tags+len(page), pages+1; tags > maxTags || pages > maxTagPages {
			return fmt.Errorf("more than the limit of %d tags or %d pages of them", maxTags, maxTagPages)
		}
		for _, tag := range page {
			if version, ok := pkgformat.ParseTag(tag); ok {
				versions = append(versions, version)
			}
		}
		return nil
	})
	switch {
	case statusOf(err) == http.StatusNotFound, err == nil && tags == 0:
		return nil, worded("%w: %s; check the address, which ends with the package's name", ErrNoPackage, r.address)
	case err != nil:
		return nil, r.explain(ctx, err)
	case len(versions) == 0:
		return nil, describe(r.address, fmt.Errorf("%w, as none of its tags is a version that kpkg published", pkgformat.ErrNotPackage))
	}
	slices.SortStableFunc(versions, pkgformat.Compare)
	return versions, nil
}

// Pull opens the package at an address. Target is a digest, or a tag from [pkgformat.Manifest.Tag].
func (c *Client) Pull(ctx context.Context, address, target string) (*Package, error) {
	r, err := c.repository(address)
	if err != nil {
		return nil, err
	}
	want, isTag := pkgformat.ParseTag(target)
	subject := address + "@" + want.FullVersion()
	if !isTag {
		if err := ValidateDigest(target); err != nil {
			return nil, err
		}
		subject = address + "@" + target
	}
	root, err := r.download(ctx, pkgformat.MaxManifestBytes, func() (ocispec.Descriptor, io.ReadCloser, error) {
		return r.remote.FetchReference(ctx, target)
	})
	if errors.Is(err, errdef.ErrNotFound) {
		versions, err := r.versions(ctx)
		if err != nil {
			return nil, err
		}
		return nil, NoVersionError(subject, versions)
	}
	if err != nil {
		return nil, describe(subject, err)
	}
	pkg, err := c.open(ctx, subject, root, r.fetch, Origin{Reference: address})
	if err != nil {
		return nil, err
	}
	if err := pkg.CheckName(path.Base(address)); err != nil {
		return nil, err
	}
	if isTag && pkg.Tag() != target {
		return nil, fmt.Errorf("%s holds version %s instead: its tag was moved; ask its publisher", subject, pkg.FullVersion())
	}
	return pkg, nil
}

// NoVersionError is an [ErrNoVersion] that lists the newest of the versions that exist.
func NoVersionError(wanted string, versions []pkgformat.Manifest) error {
	const shown = 12
	var names []string
	for _, version := range slices.Backward(slices.SortedFunc(slices.Values(versions), pkgformat.Compare)) {
		names = append(names, version.FullVersion())
	}
	if len(names) > shown {
		names = append(names[:shown], fmt.Sprintf("and %d older", len(names)-shown))
	}
	return worded("%w: %s; choose from %s", ErrNoVersion, wanted, strings.Join(names, ", "))
}

func (r *repository) fetch(ctx context.Context, desc ocispec.Descriptor) ([]byte, error) {
	return r.download(ctx, desc.Size, func() (ocispec.Descriptor, io.ReadCloser, error) {
		body, err := r.Fetch(ctx, desc)
		return desc, body, err
	})
}

// download reads and verifies content, and starts again if the connection breaks within it.
func (r *repository) download(ctx context.Context, limit int64, start func() (ocispec.Descriptor, io.ReadCloser, error)) ([]byte, error) {
	for attempt := 0; ; attempt++ {
		desc, body, err := start()
		if errors.Is(err, errdef.ErrNotFound) || errors.Is(err, errLacking) {
			return nil, err
		}
		if err != nil {
			return nil, r.explain(ctx, err)
		}
		data, err := io.ReadAll(io.LimitReader(body, limit+1))
		_ = body.Close() // the digest decides whether the content is good
		_, final := errors.AsType[wordedError](err)
		switch {
		case final:
			return nil, err
		case err != nil && attempt < maxRetries && !errors.Is(err, errStalled):
			continue
		case err != nil:
			return nil, r.brokeOff(ctx, err)
		case int64(len(data)) > limit:
			return nil, fmt.Errorf("its part %.19s is larger than the limit of %d bytes", desc.Digest, limit)
		case digest.FromBytes(data) != desc.Digest:
			return nil, mismatch(desc.Digest)
		}
		return data, nil
	}
}
