package repoindex

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
)

// Open opens a build, if this machine's configuration trusts it and it is what it was listed as.
func (c *Catalog) Open(ctx context.Context, build Build) (*registry.Package, error) {
	pkg, err := c.openKnown(ctx, build)
	if errors.Is(err, registry.ErrNotCached) && build.Origin.Repository == "" {
		pkg, err = c.client.OpenFile(ctx, build.Origin.Reference)
	}
	if err != nil {
		return nil, err
	}
	if err := pkg.CheckName(build.Name); err != nil {
		return nil, err
	}
	asListed := pkg.Digest == build.Digest && sameListing(pkg.Manifest, build.Manifest)
	if build.Origin.OnWeb() {
		// Nothing else that such an index says is relied on, and the digest has been checked if it gives one.
		asListed = pkg.Version == build.Version
	}
	if !asListed {
		return nil, fmt.Errorf("%s lists %s %s, but the package, %s %s, doesn't match that entry: ask its publisher",
			build.Origin, build.Name, build.FullVersion(), pkg.Name, pkg.FullVersion())
	}
	return pkg, nil
}

// openKnown needs only a build's name, version, digest and origin.
func (c *Catalog) openKnown(ctx context.Context, build Build) (*registry.Package, error) {
	if build.Origin.OnWeb() {
		return c.openChart(ctx, build.Origin, build.Name, build.Version, build.Digest)
	}
	return c.openDigest(ctx, build.Origin, build.Digest)
}

// sameListing compares all that an index holds of two manifests.
func sameListing(a, b pkgformat.Manifest) bool {
	a.Description, b.Description = "", ""
	first, firstErr := json.Marshal(a)
	second, secondErr := json.Marshal(b)
	return firstErr == nil && secondErr == nil && bytes.Equal(first, second)
}

// openDigest is the one way to a package in a repository or a registry. Being
// in the cache earns a package nothing: the origin's rules apply all the same.
func (c *Catalog) openDigest(ctx context.Context, origin registry.Origin, digest string) (*registry.Package, error) {
	if err := registry.ValidateDigest(digest); err != nil {
		return nil, err
	}
	s, err := c.sourceOf(origin)
	var pkg *registry.Package
	switch {
	case err != nil:
	case s != nil && s.Name == Base:
		pkg, err = s.openBuiltIn(ctx, digest)
	case origin.InRegistry():
		pkg, err = c.client.PullDigest(ctx, origin.Reference, digest)
		if err == nil && s != nil {
			err = s.admit(ctx, pkg)
		}
	default:
		pkg, err = c.client.Cached(ctx, digest)
	}
	if err != nil {
		return nil, err
	}
	pkg.Origin = origin
	return pkg, nil
}

// admit checks a package that is in the repository's part of a registry, and sets its Signer and ImageMap.
func (s *source) admit(ctx context.Context, pkg *registry.Package) error {
	keys, err := s.keys()
	if err != nil {
		return err
	}
	if len(keys) > 0 {
		signer, err := s.catalog.client.Verify(ctx, s.origin(pkg.Name).Reference, pkg.Digest, keys)
		if err != nil {
			return fmt.Errorf("can't trust %s %s of the repository %s: %w", pkg.Name, pkg.FullVersion(), s.Name, err)
		}
		pkg.Signer = signer.Fingerprint()
	}
	t, err := s.index(ctx, anyAge)
	if err != nil {
		return err
	}
	builds, err := s.builds(ctx, pkg.Name, anyAge)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(builds, func(b Build) bool { return b.Tag() == pkg.Tag() && b.Digest != pkg.Digest }) {
		return fmt.Errorf("%s %s is not the build that the index of %s lists: its tag was moved; ask its publisher", pkg.Name, pkg.FullVersion(), s.Name)
	}
	for image, below := range t.Images {
		if pkg.ImageMap == nil {
			pkg.ImageMap = map[string]string{}
		}
		pkg.ImageMap[image] = strings.TrimPrefix(s.Address, registry.Scheme) + "/" + below
	}
	return nil
}

// openBuiltIn opens a package of this binary, or one that an earlier binary has left in the cache with a mark.
func (s *source) openBuiltIn(ctx context.Context, digest string) (*registry.Package, error) {
	client := s.catalog.client
	mark := filepath.Join(s.catalog.options.CacheDir, builtInMarks, strings.TrimPrefix(digest, "sha256:"))
	_, unmarked := os.Stat(mark)
	var pkg *registry.Package
	files, err := s.catalog.base()
	if err == nil {
		_, err = fs.Stat(files, "blobs/"+strings.Replace(digest, ":", "/", 1))
	}
	switch {
	case err == nil:
		pkg, err = client.OpenFS(ctx, files, digest, s.origin(""))
		if err == nil && unmarked != nil {
			err = errors.Join(os.MkdirAll(filepath.Dir(mark), 0o700), os.WriteFile(mark, nil, 0o600))
		}
	case unmarked == nil:
		pkg, err = client.Cached(ctx, digest)
	default:
		err = fmt.Errorf("the package %s is not built in, and %w", digest, registry.ErrNotCached)
	}
	if err != nil {
		return nil, err
	}
	pkg.Signer = BuiltIn
	return pkg, nil
}
