package repoindex

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"sync"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
)

// Base is the name of the repository that is built into kpkg.
const Base = "base"

// ErrSourceOrigin marks a package that only its source folder can give again.
var ErrSourceOrigin = errors.New("was installed from a source folder")

// Catalog finds packages. It is safe for concurrent use.
type Catalog struct {
	client *registry.Client
	base   func() (folder, error)
}

// folder is a repository whose index and blobs are files.
type folder struct {
	files fs.FS
	index Index
}

// NewCatalog returns a catalog of the base repository. It reads nothing until it is asked.
func NewCatalog(client *registry.Client) *Catalog { return newCatalog(client, baseFiles) }

func newCatalog(client *registry.Client, open func() (fs.FS, error)) *Catalog {
	return &Catalog{client, sync.OnceValues(func() (folder, error) {
		files, err := open()
		if err != nil {
			return folder{}, err
		}
		data, err := fs.ReadFile(files, IndexFile)
		if err != nil {
			return folder{}, err
		}
		index, err := ParseIndex(data)
		return folder{files, index}, err
	})}
}

// Names lists the packages that can be found by name, in order.
func (c *Catalog) Names() []string {
	base, err := c.base()
	if err != nil {
		return nil
	}
	return base.index.names()
}

// Find opens the newest package that matches a spec. A source folder must be built instead.
func (c *Catalog) Find(ctx context.Context, spec Spec) (*registry.Package, error) {
	switch {
	case spec.Kind == SpecName:
		return c.findInBase(ctx, spec.Location, spec.Range)
	case spec.Kind == SpecOCI && spec.isDigest():
		if pkg, err := c.client.Cached(ctx, spec.Range); err == nil && pkg.Name == path.Base(spec.Location) {
			pkg.Origin = registry.Origin{Reference: spec.Location}
			return pkg, nil
		}
		return c.client.Pull(ctx, spec.Location, spec.Range)
	case spec.Kind == SpecOCI:
		return c.findInRegistry(ctx, spec.Location, spec.Range)
	case spec.Kind == SpecFile:
		return c.client.OpenFile(ctx, spec.Location)
	}
	return nil, fmt.Errorf("%s is a source folder: build it first, with `kpkg build`", spec.Location)
}

// FindAt opens the newest version in a range at the origin that an instance came from.
func (c *Catalog) FindAt(ctx context.Context, origin registry.Origin, name, versionRange string) (*registry.Package, error) {
	pkg, err := c.findAt(ctx, origin, name, versionRange)
	if err != nil {
		return nil, err
	}
	if err := pkg.CheckName(name); err != nil {
		return nil, err
	}
	return pkg, nil
}

func (c *Catalog) findAt(ctx context.Context, origin registry.Origin, name, versionRange string) (*registry.Package, error) {
	switch {
	case origin.Repository == Base:
		return c.findInBase(ctx, name, versionRange)
	case origin.Repository != "":
		return nil, fmt.Errorf("%s came from the repository %q, which this kpkg doesn't have: install it again by its oci:// address", name, origin.Repository)
	case strings.HasPrefix(origin.Reference, registry.Scheme):
		return c.findInRegistry(ctx, origin.Reference, versionRange)
	case pathKind(origin.Reference) == SpecSource:
		return nil, fmt.Errorf("%s %w: install the folder again, with `kpkg install %s`", name, ErrSourceOrigin, origin.Reference)
	}
	pkg, err := c.client.OpenFile(ctx, origin.Reference)
	if err != nil || versionRange == "" || pkg.Name != name {
		return pkg, err
	}
	_, err = newest(origin.Reference, []pkgformat.Manifest{pkg.Manifest}, versionRange)
	return pkg, err
}

// Reopen finds the package of an installed instance: in the cache, else at its
// origin by digest, else as the newest release there of the same major version.
// In that last case the result has another Digest.
func (c *Catalog) Reopen(ctx context.Context, origin registry.Origin, name, version, digest string) (*registry.Package, error) {
	pkg, err := c.client.Cached(ctx, digest)
	if errors.Is(err, registry.ErrNotCached) {
		pkg, err = c.refetch(ctx, origin, name, version, digest)
	}
	if err != nil {
		return nil, fmt.Errorf("can't get the package of %s %s: %w", name, version, err)
	}
	pkg.Origin = origin
	if err := pkg.CheckName(name); err != nil {
		return nil, err
	}
	return pkg, nil
}

func (c *Catalog) refetch(ctx context.Context, origin registry.Origin, name, version, digest string) (*registry.Package, error) {
	if origin.Repository == Base {
		base, err := c.base()
		if err != nil {
			return nil, err
		}
		for _, entry := range base.index.Packages {
			if entry.Digest == digest {
				return c.client.OpenFS(ctx, base.files, digest, origin)
			}
		}
	} else if origin.Repository == "" && strings.HasPrefix(origin.Reference, registry.Scheme) {
		// Only a build that is gone has a stand-in; one that is damaged is reported.
		if pkg, err := c.client.Pull(ctx, origin.Reference, digest); !errors.Is(err, registry.ErrNoVersion) {
			return pkg, err
		}
	}
	major, err := SameMajor(version)
	if err != nil {
		return nil, err
	}
	return c.findAt(ctx, origin, name, major)
}

func (c *Catalog) findInRegistry(ctx context.Context, address, versionRange string) (*registry.Package, error) {
	builds, err := c.client.Versions(ctx, address)
	if err != nil {
		return nil, err
	}
	i, err := newest(address, builds, versionRange)
	if err != nil {
		return nil, err
	}
	return c.client.Pull(ctx, address, builds[i].Tag())
}

func (c *Catalog) findInBase(ctx context.Context, name, versionRange string) (*registry.Package, error) {
	base, err := c.base()
	if err != nil {
		return nil, fmt.Errorf("can't look for %s: %w", name, err)
	}
	var builds []pkgformat.Manifest
	var digests []string
	for _, entry := range base.index.Packages {
		if entry.Name == name {
			builds, digests = append(builds, entry.Manifest), append(digests, entry.Digest)
		}
	}
	if len(builds) == 0 {
		return nil, unknownName(name, base.index.names())
	}
	i, err := newest(name, builds, versionRange)
	if err != nil {
		return nil, err
	}
	return c.client.OpenFS(ctx, base.files, digests[i], registry.Origin{Repository: Base})
}

func unknownName(name string, known []string) error {
	if near := pkgformat.Suggest(name, known); near != "" {
		return fmt.Errorf("%w: %s; did you mean %q?", registry.ErrNoPackage, name, near)
	}
	return fmt.Errorf("%w: %s; the base repository has %s; name any other as oci://HOST/PATH/%[2]s, FILE.kpkg or ./%[2]s",
		registry.ErrNoPackage, name, strings.Join(known, ", "))
}
