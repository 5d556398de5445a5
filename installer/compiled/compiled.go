// Package compiled runs the WASM and native programs of packages. Nothing else under installer imports hooks.
package compiled

import (
	"context"

	"kpkg.dev/kpkg/hooks"
	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
)

// Runtime is the program.Runtime of real packages.
type Runtime struct{ Runner *hooks.Runner }

// Program returns a package's program.
func (r Runtime) Program(pkg *registry.Package) effects.Program { return executable{r.Runner, pkg} }

// Preload starts to decode a package's program, and returns at once.
func (r Runtime) Preload(ctx context.Context, pkg *registry.Package) {
	r.Runner.Preload(ctx, describe(pkg))
}

func describe(pkg *registry.Package) hooks.Program {
	return hooks.Program{Name: pkg.Name, Digest: pkg.ProgramDigest(), Native: pkg.Runtime == pkgformat.RuntimeNative, Load: pkg.Program}
}

type executable struct {
	runner *hooks.Runner
	pkg    *registry.Package
}

func (e executable) Run(ctx context.Context, start protocol.Start, host effects.Host) (protocol.Done, error) {
	program := describe(e.pkg)
	key, allowed := host.TranscriptKey()
	program.TranscriptKey, program.NoTranscript = key, !allowed
	done, err := e.runner.Run(ctx, program, start, host)
	if err != nil {
		return done, err
	}
	// The compile cache or a transcript may have served in the program's place, and a later removal may have nowhere else to get it.
	return done, e.pkg.Keep(ctx)
}
