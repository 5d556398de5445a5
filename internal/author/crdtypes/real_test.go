package crdtypes_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"kpkg.dev/kpkg/internal/author/crdtypes"
	"kpkg.dev/kpkg/internal/expect"
	"kpkg.dev/kpkg/internal/upstream"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

// roundTrip is a program that reads each line of stdin into its kind's type. It prints that twice: as the SDK
// writes it, and as encoding/json does, which shows only what the typed fields hold.
const roundTrip = `package main

import ("bufio"; "encoding/json"; "fmt"; "os"; "kpkg.dev/kpkg/sdk")

func check(err error) { if err != nil { panic(err) } }

func main() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var head struct{ Kind string }
		check(sdk.Unmarshal(lines.Bytes(), &head))
		object := map[string]any{%s}[head.Kind]
		check(sdk.Unmarshal(lines.Bytes(), object))
		whole, err := sdk.Marshal(object)
		check(err)
		typed, err := json.Marshal(object)
		check(err)
		fmt.Printf("%%s\n%%s\n", whole, typed)
	}
}
`

func TestRealCRDs(t *testing.T) {
	if os.Getenv("KPKG_TEST_FULL") == "" {
		t.Skip("it downloads modules and compiles: set KPKG_TEST_FULL")
	}
	for _, c := range []struct{ module, crds, examples string }{
		{"github.com/cert-manager/cert-manager@v1.21.3", "deploy/crds", "test/fixtures"},
		{"sigs.k8s.io/gateway-api@v1.6.3", "config/crd/experimental", "examples"},
		{"sigs.k8s.io/external-dns@v0.21.0", "config/crd/standard", "docs/sources/crd"},
	} {
		t.Run(c.module, func(t *testing.T) {
			root := expect.Must(upstream.Download(t.Context(), c.module)).Dir
			files := expect.Must(filepath.Glob(filepath.Join(root, c.crds, "*_*.yaml")))
			files = append(files, expect.Must(filepath.Glob(filepath.Join(root, c.crds, "dns*.yaml")))...)
			source, kinds, err := crdtypes.Generate(readFiles(t, files...), crdtypes.Options{Package: "main"})
			if err != nil {
				t.Fatal(err)
			}
			examples := examplesOf(t, filepath.Join(root, c.examples), source)
			printed := strings.Split(runRoundTrip(t, source, kinds, examples), "\n")
			for i, example := range examples {
				sameJSON(t, []byte(printed[2*i]), string(example))
				var got, want struct{ Spec json.RawMessage }
				if err := cmp.Or(json.Unmarshal([]byte(printed[2*i+1]), &got), json.Unmarshal(example, &want)); err != nil {
					t.Fatal(err)
				}
				sameJSON(t, []byte(withoutEmpty(got.Spec)), withoutEmpty(want.Spec))
			}
			t.Logf("%d kinds, %d objects", len(kinds), len(examples))
		})
	}
}

// withoutEmpty drops the members that are "", which optional fields leave to OtherFields.
func withoutEmpty(object []byte) string {
	return regexp.MustCompile(`"\w+":"",|,"\w+":""`).ReplaceAllString(string(object), "")
}

// examplesOf returns the objects in a folder that have a type in the source.
func examplesOf(t *testing.T, dir string, source []byte) (examples [][]byte) {
	for _, file := range expect.Must(yamldoc.DocumentFiles(dir)) {
		for _, document := range expect.Must(yamldoc.ReadManifests(file, expect.Must(os.ReadFile(file)))) {
			var head struct{ APIVersion, Kind string }
			if json.Unmarshal(document.JSON, &head) == nil && bytes.Contains(source, fmt.Appendf(nil, "return %q, %q", head.APIVersion, head.Kind)) {
				examples = append(examples, document.JSON)
			}
		}
	}
	if len(examples) == 0 {
		t.Fatalf("%s has no example", dir)
	}
	return examples
}

func runRoundTrip(t *testing.T, source []byte, kinds []string, examples [][]byte) string {
	var entries strings.Builder
	for _, kind := range kinds {
		fmt.Fprintf(&entries, "%[1]q: new(%[1]s), ", kind)
	}
	dir := t.TempDir()
	types, main := filepath.Join(dir, "types.go"), filepath.Join(dir, "main.go")
	if err := cmp.Or(os.WriteFile(types, source, 0o644), os.WriteFile(main, fmt.Appendf(nil, roundTrip, &entries), 0o644)); err != nil {
		t.Fatal(err)
	}
	run := exec.CommandContext(t.Context(), "go", "run", types, main)
	run.Stdin = bytes.NewReader(bytes.Join(examples, []byte("\n")))
	out, err := run.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return string(out)
}
