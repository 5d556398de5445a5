// Precompile puts a package's program in a compile cache: precompile CACHE FILE.kpkg.
// The tests can't do that themselves: the cache's keys hold wazero's version, which a test binary doesn't record.
package main

import (
	"context"
	"log"
	"os"
	"path/filepath"

	"kpkg.dev/kpkg/hooks"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
)

func main() {
	ctx, cache, file := context.Background(), os.Args[1], os.Args[2]
	pkg, err := registry.NewClient(registry.Options{CacheDir: filepath.Dir(file)}).OpenFile(ctx, file)
	if err != nil {
		log.Fatal(err)
	}
	runner := hooks.NewRunner(hooks.Options{CacheDir: cache})
	defer runner.Close()
	runner.Warm(ctx, hooks.Program{Name: pkg.Name, Digest: pkg.ProgramDigest(), Native: pkg.Runtime == pkgformat.RuntimeNative, Load: pkg.Program})
}
