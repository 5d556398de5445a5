package installer

import (
	"context"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/hooks"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
)

// findPackage finds a release's package: in the cache, at its origin, or as the newest of its major version.
func (in *Installer) findPackage(ctx context.Context, rel *release) (*registry.Package, error) {
	rel.mu.Lock()
	defer rel.mu.Unlock()
	if rel.pkg != nil {
		return rel.pkg, nil
	}
	if in.From != nil && in.From.Name == rel.Package {
		rel.pkg = in.From
		return rel.pkg, nil
	}
	pkg, err := in.Catalog.Reopen(ctx, rel.Origin, rel.Package, rel.Version, rel.Digest)
	if err != nil {
		return nil, fmt.Errorf("can't find the program of %s %s: %w\nGive a copy of the package with --from PATH; remove, rollback and history undo can also go on without its code, with --no-hooks",
			rel.Package, rel.Version, err)
	}
	rel.pkg = pkg
	return pkg, nil
}

func (in *Installer) program(pkg *registry.Package) (hooks.Program, error) {
	native := pkg.Runtime == pkgformat.RuntimeNative
	if native && !slices.Contains(in.AllowNative, pkg.Name) {
		return hooks.Program{}, NativeRefusal(pkg.Name, pkg.Origin.String())
	}
	return hooks.Program{Name: pkg.Name, Digest: pkg.ProgramDigest(), Native: native, Load: pkg.Program}, nil
}

// preload has a program decoded while the cluster is being asked.
func (in *Installer) preload(ctx context.Context, pkg *registry.Package) {
	if program, err := in.program(pkg); err == nil {
		in.Runner.Preload(ctx, program)
	}
}

// NativeRefusal is the error for a native package that the user hasn't named with --allow-native.
func NativeRefusal(name, source string) error {
	return fmt.Errorf("%s is a native program: it would run unconfined on this machine, as you, even to make a plan\nIf you trust %s, add --allow-native %s", name, source, name)
}

// warm compiles a member's program while there is nothing else to do, so that its next run starts fast.
func (in *Installer) warm(ctx context.Context, m *member) {
	if m.target == nil || m.target.pkg == nil {
		return
	}
	if program, err := in.program(m.target.pkg); err == nil {
		in.Runner.Warm(ctx, program)
	}
}

// Warm compiles the plan's programs until ctx ends. Call it while waiting for the user.
func (in *Installer) Warm(ctx context.Context, p *Plan) {
	for _, m := range p.changing {
		in.warm(ctx, m)
	}
}
