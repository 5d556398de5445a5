package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/rogpeppe/go-internal/testscript"

	"kpkg.dev/kpkg/hooks"
	"kpkg.dev/kpkg/internal/author"
	"kpkg.dev/kpkg/internal/upstream"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
)

// fixtures builds the packages in testdata/packages, each variant once for all scripts.
type fixtures struct {
	root, kpkg, dir string
	builds          sync.Map // variant to func() ([]byte, error)
}

// variant is a fixture's program under its own kpkg.yaml or, if set, under manifest.
type variant struct{ name, manifest string }

func (f *fixtures) fixture(ts *testscript.TestScript, args []string) {
	v := variant{name: args[0]}
	if len(args) > 2 {
		v.manifest = ts.ReadFile(args[2])
	}
	artifact, err := f.artifact(v)
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), artifact, 0o644))
}

func (f *fixtures) artifact(v variant) ([]byte, error) {
	build, _ := f.builds.LoadOrStore(v, sync.OnceValues(func() ([]byte, error) { return f.build(v) }))
	return build.(func() ([]byte, error))()
}

// shelf writes a fixture as NAME-VERSION.kpkg, once for each kpkg.yaml in a file that has one on each line.
func (f *fixtures) shelf(ts *testscript.TestScript, args []string) {
	for line := range strings.Lines(ts.ReadFile(args[1])) {
		line = strings.ReplaceAll(line, "$NS", ts.Getenv("NS"))
		manifest, err := pkgformat.ParseManifest(args[1], []byte(line))
		ts.Check(err)
		artifact, err := f.artifact(variant{args[0], line})
		ts.Check(err)
		ts.Check(os.WriteFile(ts.MkAbs(manifest.Name+"-"+manifest.Version+".kpkg"), artifact, 0o644))
	}
}

// repack gives a fixture's program another manifest, which is much quicker than building it again.
func (f *fixtures) repack(name string, manifest pkgformat.Manifest, out string) ([]byte, error) {
	original, err := f.artifact(variant{name: name})
	if err == nil {
		err = os.WriteFile(out, original, 0o644)
	}
	if err != nil {
		return nil, err
	}
	pkg, err := registry.NewClient(registry.Options{CacheDir: f.dir}).OpenFile(context.Background(), out)
	if err != nil {
		return nil, err
	}
	program, err := pkg.Program(context.Background())
	if err != nil {
		return nil, err
	}
	pkg.Manifest = manifest
	artifact, err := registry.NewArtifact(pkg.Metadata, []pkgformat.Program{{Platform: pkgformat.PlatformWASM, Data: program}})
	if err == nil {
		err = artifact.WriteFile(out)
	}
	if err != nil {
		return nil, err
	}
	return os.ReadFile(out)
}

func (f *fixtures) build(v variant) ([]byte, error) {
	work, err := os.MkdirTemp(f.dir, v.name)
	if err != nil {
		return nil, err
	}
	dir, out := filepath.Join(work, v.name), filepath.Join(work, "out.kpkg")
	manifest, invalid := pkgformat.ParseManifest("kpkg.yaml", []byte(v.manifest))
	if invalid == nil && manifest.Runtime == pkgformat.RuntimeWASM {
		return f.repack(v.name, manifest, out)
	}
	if err := f.copySource(v.name, dir); err != nil {
		return nil, err
	}
	if v.manifest != "" {
		if err := os.WriteFile(filepath.Join(dir, "kpkg.yaml"), []byte(v.manifest), 0o644); err != nil {
			return nil, err
		}
	}
	if invalid == nil && manifest.Runtime == pkgformat.RuntimeNative {
		return buildForHost(dir, out)
	}
	cmd := exec.Command(f.kpkg, "build", dir, "-o", out)
	cmd.Env = append(os.Environ(), "KPKG_HOME="+filepath.Join(f.dir, "home"), "KUBECONFIG="+os.DevNull, noBackgroundCompile)
	if said, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("kpkg build of the fixture %s: %w\n%s", v.name, err, said)
	}
	if said, err := exec.Command("go", "run", "./precompile", sharedCache(), out).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("compiling the fixture %s: %w\n%s", v.name, err, said)
	}
	return os.ReadFile(out)
}

// buildForHost leaves out a native program's other platforms, each of which compiles the standard library again.
func buildForHost(dir, out string) ([]byte, error) {
	runner := hooks.NewRunner(hooks.Options{})
	defer runner.Close()
	artifact, err := author.BuildForHost(context.Background(), dir, runner)
	if err == nil {
		err = artifact.WriteFile(out)
	}
	if err != nil {
		return nil, err
	}
	return os.ReadFile(out)
}

// sharedCache holds compiled programs, and outlasts the test run. That is safe: its
// entries are named by program and compiler, checksummed, and bounded in size.
func sharedCache() string {
	caches, err := os.UserCacheDir()
	if err != nil {
		caches = os.TempDir()
	}
	return filepath.Join(caches, "kpkg-e2e")
}

func shareCompileCache(home string) error {
	shared, link := filepath.Join(sharedCache(), "wasm-v1"), filepath.Join(home, "cache", "wasm-v1")
	return errors.Join(os.MkdirAll(shared, 0o700), os.MkdirAll(filepath.Dir(link), 0o700), os.Symlink(shared, link))
}

// noBackgroundCompile is for a KPKG_HOME with a cache of its own, to which a worker would write while the test deletes it.
const noBackgroundCompile = "KPKG_BACKGROUND_COMPILE=false"

func (f *fixtures) source(ts *testscript.TestScript, args []string) {
	ts.Check(f.copySource(args[0], ts.MkAbs(args[1])))
}

// copySource makes dir a module of its own that takes the SDK from this checkout, as an author's would.
func (f *fixtures) copySource(name, dir string) error {
	if err := os.CopyFS(dir, os.DirFS(filepath.Join(f.root, "testdata", "packages", name))); err != nil {
		return err
	}
	goMod := fmt.Sprintf("module example.com/%s\n\ngo 1.26.0\n\nrequire kpkg.dev/kpkg v0.0.0\n\nreplace kpkg.dev/kpkg => %q\n", name, f.root)
	return os.WriteFile(filepath.Join(dir, "go.mod"), []byte(goMod), 0o644)
}

// moduleFolder downloads a Go module, and sets a variable to its folder.
func moduleFolder(ts *testscript.TestScript, args []string) {
	module, err := upstream.Download(context.Background(), args[0])
	ts.Check(err)
	ts.Setenv(args[1], module.Dir)
}

// useGo gives a script the Go toolchain and its caches, and no module proxy.
func (f *fixtures) useGo(ts *testscript.TestScript, _ []string) {
	out, err := exec.Command("go", "env", "-json", "GOROOT", "GOCACHE", "GOMODCACHE", "GOFLAGS", "CGO_ENABLED").Output()
	ts.Check(err)
	var env map[string]string
	ts.Check(json.Unmarshal(out, &env))
	for name, value := range env {
		ts.Setenv(name, value)
	}
	ts.Setenv("GOPROXY", "off")
	ts.Setenv("PATH", ts.Getenv("PATH")+string(os.PathListSeparator)+filepath.Join(env["GOROOT"], "bin"))
}
