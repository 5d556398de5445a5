package repoindex

import (
	"context"
	"errors"
	"slices"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
)

// versionsAt lists the builds at an oci:// address, oldest first. As a registry may serve an old tag list, it adds
// those in the index of the address's repository, s, if there is one, and the one that an exact range names.
func (c *Catalog) versionsAt(ctx context.Context, s *source, address, name, versionRange string) ([]pkgformat.Manifest, error) {
	versions, listErr := c.client.Versions(ctx, address)
	if listErr != nil && !errors.Is(listErr, registry.ErrNoPackage) {
		return nil, listErr
	}
	add := func(build pkgformat.Manifest) {
		if i, listed := slices.BinarySearchFunc(versions, build, pkgformat.Compare); !listed {
			versions = slices.Insert(versions, i, pkgformat.Manifest{Version: build.Version, Release: build.Release})
		}
	}
	if s != nil && s.origin(name).Reference == address {
		builds, err := s.builds(ctx, name, current)
		if err != nil {
			return nil, err
		}
		for _, build := range builds {
			add(build.Manifest)
		}
	}
	if _, err := Select(name, buildsOf(versions, name, registry.Origin{}), versionRange, true); err == nil {
		return versions, nil
	}
	unlisted, err := c.client.UnlistedVersions(ctx, address, versionRange)
	for _, build := range unlisted {
		add(build)
	}
	if len(versions) == 0 {
		return nil, listErr
	}
	return versions, err
}

// buildsOf turns versions, oldest first, into builds that are known by a tag alone, newest first.
func buildsOf(versions []pkgformat.Manifest, name string, origin registry.Origin) []Build {
	var builds []Build
	for _, version := range slices.Backward(versions) {
		version.Name = pkgformat.NameFrom(name)
		builds = append(builds, Build{Manifest: version, Origin: origin})
	}
	return builds
}
