package author

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"kpkg.dev/kpkg/pkgformat"
)

// readModule reads the ready-made WASI module that a kpkg.yaml in dir names.
func readModule(dir, name string) (pkgformat.Program, error) {
	path := filepath.FromSlash(name)
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	refuse := func(why string) (pkgformat.Program, error) {
		return pkgformat.Program{}, fmt.Errorf("%s names the program %s, which %s", pkgformat.ManifestFile, path, why)
	}
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return refuse("doesn't exist: compile it first, with its language's own tools")
	case err != nil:
		return pkgformat.Program{}, err
	case !info.Mode().IsRegular():
		return refuse("is not a file: name the compiled module, as in app.wasm")
	case info.Size() > pkgformat.MaxProgramBytes:
		return refuse(fmt.Sprintf("is larger than the limit of %d MiB", pkgformat.MaxProgramBytes>>20))
	}
	data, err := os.ReadFile(path)
	switch {
	case err != nil:
		return pkgformat.Program{}, err
	case !bytes.HasPrefix(data, []byte("\x00asm")):
		return refuse("is not WebAssembly: compile it for WASI preview 1 (wasip1), and name the .wasm file")
	case !bytes.HasPrefix(data, []byte("\x00asm\x01\x00\x00\x00")):
		return refuse("is not a core module, and may be a WASI preview 2 component: compile it for WASI preview 1 (wasip1)")
	}
	return pkgformat.Program{Platform: pkgformat.PlatformWASM, Data: data}, nil
}

// requireGoSource keeps a folder in another language from being met with Go's complaints.
func requireGoSource(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	module := "app.wasm"
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".go") {
			return nil
		}
		if strings.HasSuffix(entry.Name(), ".wasm") {
			module = entry.Name()
		}
	}
	return fmt.Errorf("%s has no Go code: add a main package, or name a ready-made WASI module in %s, as in `program: %s`", dir, pkgformat.ManifestFile, module)
}
