package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sync/errgroup"

	"kpkg.dev/kpkg/internal/tools/bench/objects"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
)

// program is the build of ./program, from which each app's package is made.
type program struct {
	metadata pkgformat.Metadata
	module   []byte
}

func (b *bench) buildProgram(ctx context.Context) (*program, error) {
	file := filepath.Join(b.dir, "program.kpkg")
	env := []string{"KPKG_HOME=" + filepath.Join(b.dir, "publisher"), "KUBECONFIG=" + os.DevNull}
	// Measure waits for any process that the build leaves running.
	if _, err := output(ctx, env, b.measure, b.programs[kpkg], "build", "internal/tools/bench/program", "-o", file); err != nil {
		return nil, err
	}
	built, err := b.registry.OpenFile(ctx, file)
	if err != nil {
		return nil, err
	}
	module, err := built.Program(ctx)
	return &program{built.Metadata, module}, err
}

// moduleFor writes a name over the marker in the module's data. Real packages don't
// share a program, and kpkg would see through a difference in a custom section.
func (p *program) moduleFor(name string) ([]byte, error) {
	if n := bytes.Count(p.module, []byte(objects.Marker)); n != 1 {
		return nil, fmt.Errorf("the program has its marker %d times, and must have it once", n)
	}
	if len(name) > len(objects.Marker) {
		return nil, fmt.Errorf("the name %s is longer than the program's marker", name)
	}
	return bytes.Replace(p.module, []byte(objects.Marker), fmt.Appendf(nil, "%-*s", len(objects.Marker), name), 1), nil
}

func (b *bench) publishPackages(ctx context.Context, apps []app) (err error) {
	if b.program == nil {
		b.program, err = b.buildProgram(ctx)
		if err != nil {
			return err
		}
	}
	var group errgroup.Group
	group.SetLimit(runtime.NumCPU())
	for _, a := range apps {
		if !b.published[a] {
			b.published[a] = true
			group.Go(func() error { return b.publishPackage(ctx, a) })
		}
	}
	return group.Wait()
}

func (b *bench) publishPackage(ctx context.Context, a app) error {
	module, err := b.program.moduleFor(a.name)
	if err != nil {
		return err
	}
	metadata := b.program.metadata
	metadata.Name, metadata.Version = a.name, appVersion
	artifact, err := registry.NewArtifact(metadata, []pkgformat.Program{{Platform: pkgformat.PlatformWASM, Data: module}})
	if err != nil {
		return err
	}
	_, err = b.registry.Push(ctx, artifact, b.packages())
	return err
}
