// Package author turns a package's source folder into an artifact.
package author

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"kpkg.dev/kpkg/hooks"
	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
	"kpkg.dev/kpkg/registry"
)

var (
	hostPlatform = pkgformat.Platform{OS: runtime.GOOS, Arch: runtime.GOARCH}
	// nativePlatforms are those that kpkg itself is released for.
	nativePlatforms = []pkgformat.Platform{
		{OS: "darwin", Arch: "amd64"}, {OS: "darwin", Arch: "arm64"},
		{OS: "linux", Arch: "amd64"}, {OS: "linux", Arch: "arm64"},
		{OS: "windows", Arch: "amd64"}, {OS: "windows", Arch: "arm64"},
	}
)

// ReadManifest reads the kpkg.yaml of a source folder.
func ReadManifest(dir string) (pkgformat.Manifest, error) {
	switch info, err := os.Stat(dir); {
	case errors.Is(err, fs.ErrNotExist):
		return pkgformat.Manifest{}, fmt.Errorf("there is no folder %s: check the path", dir)
	case err == nil && !info.IsDir():
		return pkgformat.Manifest{}, fmt.Errorf("%s is a file: name the folder that holds %s", dir, pkgformat.ManifestFile)
	}
	file := filepath.Join(dir, pkgformat.ManifestFile)
	data, err := yamldoc.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return pkgformat.Manifest{}, fmt.Errorf("%s has no %s, so it is not a package: add one, with a name and a version", dir, pkgformat.ManifestFile)
	}
	if err != nil {
		return pkgformat.Manifest{}, err
	}
	return pkgformat.ParseManifest(file, data)
}

// Build compiles the package in dir, and runs its program to have it describe
// itself. A native program runs unconfined, so a caller that needs the user's
// consent for that checks [ReadManifest] first.
func Build(ctx context.Context, dir string, runner *hooks.Runner) (*registry.Artifact, error) {
	return build(ctx, dir, runner, nativePlatforms, false)
}

// BuildForHost is [Build] for a package that is only to be installed from this
// machine: it compiles a native program for no other platform.
func BuildForHost(ctx context.Context, dir string, runner *hooks.Runner) (*registry.Artifact, error) {
	return build(ctx, dir, runner, nil, false)
}

// BuildSmallest is [Build] for a WASM package that goes into kpkg's own binary.
func BuildSmallest(ctx context.Context, dir string, runner *hooks.Runner) (*registry.Artifact, error) {
	return build(ctx, dir, runner, nil, true)
}

func build(ctx context.Context, dir string, runner *hooks.Runner, others []pkgformat.Platform, smallest bool) (*registry.Artifact, error) {
	manifest, err := ReadManifest(dir)
	if err != nil {
		return nil, err
	}
	first := hostPlatform
	if manifest.Runtime == pkgformat.RuntimeWASM {
		first, others = pkgformat.PlatformWASM, nil
	}
	var program pkgformat.Program
	if manifest.Program != "" {
		program, err = readModule(dir, manifest.Program)
	} else {
		err = requireGoSource(dir)
		if err == nil {
			program, err = compile(ctx, dir, first)
		}
	}
	if err != nil {
		return nil, err
	}
	meta, err := describe(ctx, runner, manifest, program.Data)
	if err != nil {
		return nil, err
	}
	program.Smallest = smallest
	programs := []pkgformat.Program{program}
	for _, platform := range others {
		if platform == first {
			continue
		}
		program, err = compile(ctx, dir, platform)
		if err != nil {
			return nil, err
		}
		programs = append(programs, program)
	}
	return registry.NewArtifact(meta, programs)
}

func describe(ctx context.Context, runner *hooks.Runner, manifest pkgformat.Manifest, program []byte) (pkgformat.Metadata, error) {
	description, err := runner.Describe(ctx, hooks.Program{
		Name:   manifest.Name,
		Digest: digest.FromBytes(program).String(),
		Native: manifest.Runtime == pkgformat.RuntimeNative,
		Load:   func(context.Context) ([]byte, error) { return program, nil },
	})
	if err != nil {
		return pkgformat.Metadata{}, err
	}
	if len(description.Entries) == 0 {
		description.Entries = []protocol.Entry{protocol.EntryInstall, protocol.EntryUpgrade}
	}
	if !slices.Contains(description.Entries, protocol.EntryInstall) {
		return pkgformat.Metadata{}, fmt.Errorf("the program of %s has no install entry point: every package needs one", manifest.Name)
	}
	if slices.Contains(description.Entries, protocol.EntryBackup) != slices.Contains(description.Entries, protocol.EntryRestore) {
		return pkgformat.Metadata{}, fmt.Errorf("the program of %s has only one of the backup and restore entry points: give it both, or neither", manifest.Name)
	}
	schema, err := pkgvalues.ParseSchema(description.Schema)
	if err == nil {
		err = schema.Check()
	}
	if err != nil {
		return pkgformat.Metadata{}, fmt.Errorf("%s: %w", manifest.Name, err)
	}
	// Sorting keeps the digest the same for a program that lists these from a map.
	meta := pkgformat.Metadata{Manifest: manifest, Schema: description.Schema, Images: slices.Sorted(slices.Values(description.Images))}
	for _, entry := range slices.Sorted(slices.Values(description.Entries)) {
		meta.Entries = append(meta.Entries, string(entry))
	}
	for _, action := range description.Actions {
		meta.Actions = append(meta.Actions, pkgformat.Action(action))
	}
	slices.SortFunc(meta.Actions, func(a, b pkgformat.Action) int { return strings.Compare(a.Name, b.Name) })
	return meta, nil
}
