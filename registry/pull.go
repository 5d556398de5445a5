package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/errdef"

	"kpkg.dev/kpkg/pkgformat"
)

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
	tags := 0
	err := r.eachPageOfTags(ctx, func(page []string) {
		tags += len(page)
		for _, tag := range page {
			if version, ok := parseTag(tag); ok {
				versions = append(versions, version)
			}
		}
	})
	switch {
	case statusOf(err) == http.StatusNotFound, err == nil && tags == 0:
		return nil, worded("%w: %s; check the address, which ends with the package's name%s", ErrNoPackage, r.address, quoteReason(err))
	case err != nil:
		return nil, r.explain(ctx, err)
	case len(versions) == 0:
		return nil, describe(r.address, fmt.Errorf("%w, as none of its tags is a version of a package or a chart", pkgformat.ErrNotPackage))
	}
	slices.SortStableFunc(versions, pkgformat.Compare)
	return versions, nil
}

// UnlistedVersions returns the builds that VERSION or VERSION-RELEASE may mean and that
// exist at an address, whatever its tag list says. With no release, it looks for the first.
func (c *Client) UnlistedVersions(ctx context.Context, address, exact string) ([]pkgformat.Manifest, error) {
	r, err := c.repository(address)
	if err != nil {
		return nil, err
	}
	chartTag := strings.ReplaceAll(strings.TrimPrefix(exact, "="), "+", "_")
	tags := []string{chartTag, chartTag + "_r1"}
	if dash := strings.LastIndex(chartTag, "-"); dash > 0 {
		tags = append(tags, chartTag[:dash]+"_r"+chartTag[dash+1:])
	}
	var versions []pkgformat.Manifest
	for _, tag := range tags {
		version, ok := parseTag(tag)
		if !ok {
			continue
		}
		sum, err := r.lookUp(ctx, tag)
		if err != nil {
			return nil, err
		}
		if sum != "" {
			versions = append(versions, version)
		}
	}
	return versions, nil
}

func parseTag(tag string) (pkgformat.Manifest, bool) {
	if version, ok := pkgformat.ParseTag(tag); ok {
		return version, true
	}
	return pkgformat.ParseChartTag(tag)
}

// Pull opens the package at an address. Target is a digest, or a tag from [pkgformat.Manifest.Tag].
func (c *Client) Pull(ctx context.Context, address, target string) (*Package, error) {
	r, err := c.repository(address)
	if err != nil {
		return nil, err
	}
	want, isTag := parseTag(target)
	subject := address + "@" + want.FullVersion()
	if !isTag {
		if err := ValidateDigest(target); err != nil {
			return nil, err
		}
		subject = address + "@" + target
	}
	root, err := r.manifest(ctx, target)
	if errors.Is(err, errdef.ErrNotFound) && isTag && want.Release == 0 {
		root, err = r.manifest(ctx, "v"+target)
	}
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

// PullDigest is [Client.Pull] for a digest, but asks the registry only for what the cache lacks.
func (c *Client) PullDigest(ctx context.Context, address, sum string) (*Package, error) {
	root, ok := c.cache.Get(digest.Digest(sum), pkgformat.MaxManifestBytes)
	if !ok {
		return c.Pull(ctx, address, sum)
	}
	// Opening a repository may probe it for TLS, which a cached package has no need of.
	fetch := func(ctx context.Context, desc ocispec.Descriptor) ([]byte, error) {
		r, err := c.repository(address)
		if err != nil {
			return nil, err
		}
		return r.fetch(ctx, desc)
	}
	pkg, err := c.open(ctx, address+"@"+sum, root, fetch, Origin{Reference: address})
	if err != nil {
		return nil, err
	}
	if err := pkg.CheckName(path.Base(address)); err != nil {
		return nil, err
	}
	return pkg, nil
}
