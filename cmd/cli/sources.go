package cli

import (
	"context"
	"fmt"

	"kpkg.dev/kpkg/internal/author"
	"kpkg.dev/kpkg/internal/source"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
)

func (a *App) fetch(ctx context.Context, address source.Address) (*source.Checkout, error) {
	fetcher := source.Fetcher{CacheDir: cacheDir(), Registry: a.Registry(), CAFiles: a.caFiles, PlainHTTP: a.plainHTTP, Named: address.URL == a.namedSource}
	return fetcher.Fetch(ctx, address)
}

// openUncompiled is [App.OpenPackage] for a path, and refuses Go source: the compiler can be made to read any file.
func (a *App) openUncompiled(ctx context.Context, path string) (*registry.Package, error) {
	if dir, kind := author.Classify(path); kind == author.PackageSource {
		if manifest, err := author.ReadManifest(dir); err == nil && !manifest.Runtime.Declarative() {
			return nil, fmt.Errorf("%s is Go source, which isn't compiled from here\nPublish the package, or commit the .kpkg file that `kpkg build` makes", dir)
		}
	}
	return a.OpenPackage(ctx, path, nil)
}

// sourceCatalog also finds the packages that a sync took from a source's own files.
type sourceCatalog struct {
	*repoindex.Catalog
	app *App
}

// Reopen fetches such a package again if it isn't cached. Anyone may have written the record, so nothing is compiled.
func (c sourceCatalog) Reopen(ctx context.Context, origin registry.Origin, name, version, digest string) (*registry.Package, error) {
	pkg, err := c.Catalog.Reopen(ctx, origin, name, version, digest)
	address, inSource := source.ParseOrigin(origin.Reference)
	if err == nil || !inSource {
		return pkg, err
	}
	pkg, err = c.app.openInSource(ctx, address)
	if err == nil && pkg.Digest != digest {
		return nil, fmt.Errorf("%s no longer gives the package that was installed", origin.Reference)
	}
	return pkg, err
}

// openInSource opens the package at a path of a source.
func (a *App) openInSource(ctx context.Context, address source.Address) (*registry.Package, error) {
	checkout, err := a.fetch(ctx, address)
	if err != nil {
		return nil, err
	}
	path, err := checkout.Path(address.Path)
	if err != nil {
		return nil, err
	}
	pkg, err := a.openUncompiled(ctx, path)
	if err != nil {
		return nil, err
	}
	pkg.Origin = registry.Origin{Reference: address.Origin()}
	return pkg, nil
}
