// Package program finds the package of a release, and decides whether its program may run.
package program

import (
	"context"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/charts/rendering"
	"kpkg.dev/kpkg/installer/declarative"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/permit"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
)

// Runtime turns packages into programs.
type Runtime interface {
	Program(pkg *registry.Package) effects.Program
	// Preload starts to ready a package's program for its first run, and returns at once.
	Preload(ctx context.Context, pkg *registry.Package)
}

// Catalog finds a package again from what a record says of it.
type Catalog interface {
	Reopen(ctx context.Context, origin registry.Origin, name, version, digest string) (*registry.Package, error)
}

// Loader is the [effects.Loader] of one command.
type Loader struct {
	Catalog Catalog
	Runtime Runtime
	Charts  rendering.Engine
	// From stands in for the installed programs of the same package.
	From *registry.Package
	// AllowNative names the packages whose native programs may run.
	AllowNative []string
	// Disposable says that no instance outlives the command, so that no package need be pinned.
	Disposable bool
}

// Find returns a release's package: from the cache, from its origin, or as the newest of its series.
func (l Loader) Find(ctx context.Context, rel *instance.Release) (*registry.Package, error) {
	return rel.Open(func() (*registry.Package, error) {
		if l.From != nil && l.From.Name == rel.Package {
			return l.From, l.pin(ctx, l.From)
		}
		pkg, err := l.Catalog.Reopen(ctx, rel.Origin, rel.Package, rel.Version, rel.Digest)
		if err == nil {
			err = checkSameSide(rel, pkg)
		}
		if err != nil {
			return nil, fmt.Errorf("%w of %s %s: %w\nGive a copy of the package with --from PATH; remove, rollback and history undo can also go on without its code, with --no-hooks",
				effects.ErrNoPackage, rel.Package, rel.Version, err)
		}
		return pkg, l.pin(ctx, pkg)
	})
}

// checkSameSide refuses a stand-in from across a one-way boundary that only the installed release declares.
func checkSameSide(rel *instance.Release, standIn *registry.Package) error {
	if boundary, crosses := pkgformat.OneWayBetween(rel.Manifest(), standIn.Manifest); crosses {
		return fmt.Errorf("it is gone from %s, and %s is across the one-way boundary at %s", rel.Origin, standIn.Version, boundary)
	}
	return nil
}

// Pin saves a release's package, if that is at hand, for later commands on this machine. The release may be nil.
func (l Loader) Pin(ctx context.Context, rel *instance.Release) error {
	if rel == nil || rel.Opened() == nil {
		return nil
	}
	return l.pin(ctx, rel.Opened())
}

func (l Loader) pin(ctx context.Context, pkg *registry.Package) error {
	if l.Disposable {
		return nil
	}
	return pkg.Pin(ctx)
}

// Load implements [effects.Loader].
func (l Loader) Load(ctx context.Context, rel *instance.Release) (effects.Code, error) {
	pkg, err := l.Find(ctx, rel)
	if err != nil {
		return effects.Code{}, err
	}
	code := effects.Code{Rights: permit.Rights{Permissions: pkg.Permissions, Declarative: pkg.Runtime.Declarative()}, Images: pkg.ImageMap, Charts: l.Charts}
	switch {
	case code.Declarative:
		code.Program = declarative.Program{Package: pkg}
	case l.mayRun(pkg):
		code.Program = l.Runtime.Program(pkg)
	default:
		return effects.Code{}, NativeRefusal(pkg.Name, pkg.Origin.String())
	}
	return code, nil
}

// Preload has a package's program readied while the cluster is being asked.
func (l Loader) Preload(ctx context.Context, pkg *registry.Package) {
	if l.mayRun(pkg) {
		l.Runtime.Preload(ctx, pkg)
	}
	if pkg.Runtime == pkgformat.RuntimeChart {
		l.Charts.Preload(ctx)
	}
}

// mayRun reports whether a package has a program, and one that the runtime may be given.
func (l Loader) mayRun(pkg *registry.Package) bool {
	allowedNative := pkg.Runtime == pkgformat.RuntimeNative && slices.Contains(l.AllowNative, pkg.Name)
	return pkg.Runtime == pkgformat.RuntimeWASM || allowedNative
}

// NativeRefusal is the error for a native package that the user hasn't named with --allow-native.
func NativeRefusal(name, source string) error {
	return fmt.Errorf("%s is a native program: it would run unconfined on this machine, as you, even to make a plan\nIf you trust %s, add --allow-native %s", name, source, name)
}
