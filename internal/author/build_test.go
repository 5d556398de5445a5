package author

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kpkg.dev/kpkg/hooks"
	"kpkg.dev/kpkg/registry"
)

const manifest = "name: app\nversion: 1.10\n"

// program speaks just enough of the protocol to describe itself.
func program(description string) string {
	return "package main\nimport \"os\"\nfunc main() {\nos.Stdin.Read(make([]byte, 999))\n" +
		"os.Stdout.WriteString(`{\"done\":{\"description\":{\"protocol\":1," + description + "}}}\n`)\n}\n"
}

func buildFiles(t *testing.T, manifest, source string) (*registry.Artifact, error) {
	t.Helper()
	dir := t.TempDir()
	for name, content := range map[string]string{"go.mod": "module app\ngo 1.26\n", "kpkg.yaml": manifest, "main.go": source} {
		if content == "" {
			continue
		}
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	runner := hooks.NewRunner(hooks.Options{})
	defer runner.Close()
	return BuildForHost(t.Context(), dir, runner)
}

func TestBuildIsReproducible(t *testing.T) {
	if testing.Short() {
		t.Skip("it compiles two programs: see make test")
	}
	source := program(`"entries":["install"],"images":["b","a"]`)
	first, err := buildFiles(t, manifest, source)
	if err != nil {
		t.Fatal(err)
	}
	if first.Version != "1.10" || !first.Handles("install") || strings.Join(first.Images, " ") != "a b" {
		t.Errorf("got %+v", first.Metadata)
	}
	t.Setenv("GOFLAGS", "-tags=other -gcflags=-N")
	t.Setenv("GOEXPERIMENT", "nogreenteagc")
	t.Setenv("CGO_ENABLED", "1")
	second, err := buildFiles(t, strings.ReplaceAll(manifest, "\n", "\r\n"), source)
	if err != nil || second.Digest != first.Digest {
		t.Errorf("another folder and environment gave another digest: %v", err)
	}
}

func TestBuildErrors(t *testing.T) {
	const native = manifest + "runtime: native"
	for _, c := range []struct{ manifest, source, want string }{
		{"", "package main", "has no kpkg.yaml"},
		{manifest, "package main\nfunc main() { oops }", "main.go:2:15: undefined: oops"},
		{manifest, "package app", "must be `package main`"},
		{native, program(`"entries":["check"]`), "no install entry point"},
		{native, program(`"entries":["install","backup"]`), "give it both, or neither"},
		{native, program(`"entries":["install","restore"]`), "give it both, or neither"},
		{native, program(`"entries":["install"],"schema":{"type":"text"}`), "schema is not valid"},
	} {
		if _, err := buildFiles(t, c.manifest, c.source); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
	t.Setenv("PATH", t.TempDir())
	if _, err := buildFiles(t, manifest, "package main"); err == nil || !strings.Contains(err.Error(), "needs Go") {
		t.Errorf("without Go: %v", err)
	}
}
