package author

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kpkg.dev/kpkg/hooks"
	"kpkg.dev/kpkg/pkgformat"
)

func TestBadModules(t *testing.T) {
	runner := hooks.NewRunner(hooks.Options{})
	defer runner.Close()
	const empty = "\x00asm\x01\x00\x00\x00"
	for _, c := range []struct {
		line, content string
		size          int64
		want          string
	}{
		{"", empty, 0, "as in `program: a b.wasm`"},
		{"program: .", empty, 0, "is not a file"},
		{"program: a b.wasm\nruntime: native", empty, 0, "kpkg.yaml:3: program names a WASI module"},
		{"program: a b.wasm", "(module)", 0, "is not WebAssembly"},
		{"program: a b.wasm", "\x00asm\x0d\x00\x01\x00", 0, "preview 2 component"},
		{"program: a b.wasm", empty, 0, "exports no _start"},
		{"program: a b.wasm", empty, pkgformat.MaxProgramBytes + 1, "larger than the limit"},
	} {
		dir := t.TempDir()
		module := filepath.Join(dir, "a b.wasm")
		for _, err := range []error{
			os.WriteFile(filepath.Join(dir, "kpkg.yaml"), []byte(manifest+c.line), 0o644),
			os.WriteFile(module, []byte(c.content), 0o644),
			os.Truncate(module, max(c.size, int64(len(c.content)))),
		} {
			if err != nil {
				t.Fatal(err)
			}
		}
		if _, err := Build(t.Context(), dir, runner); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %s", c.line, err, c.want)
		}
	}
}
