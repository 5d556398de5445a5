package sdktest

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"
	"testing"
)

const manifestFile = "kpkg.yaml"

// Manifest is the part of kpkg.yaml that decides what a program may do.
// Its zero value is that of a namespaced package that declares nothing.
type Manifest struct {
	// ClusterScoped stands for `scope: cluster`.
	ClusterScoped bool
	Permissions   Permissions
	// Dependencies holds the names under requires, recommends, optional and suggests.
	Dependencies []string
}

// Permissions is what a package declares beyond the ordinary namespaced kinds.
type Permissions struct {
	// Read and Write list kinds: "Kind" for the core group, else "Kind.group".
	Read, Write []string
	Exec        bool
	// Secrets names the Secrets of others that the package may use.
	Secrets []string
}

// warnOnce guards a copy of the warning on stderr, since go test shows the log of a passing test only with -v.
var warnOnce sync.Once

// loadManifest reads kpkg.yaml in the test's folder. It returns nil if there is none, or if its meaning is in doubt.
func loadManifest(t testing.TB) *Manifest {
	t.Helper()
	data, err := os.ReadFile(manifestFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var manifest *Manifest
	if err == nil {
		manifest, err = parseManifest(string(data))
	}
	if err != nil {
		warning := fmt.Sprintf("sdktest can't read %s, so scope, permissions and dependencies are NOT checked: %v\n"+
			"Write that part as plain YAML, or set the Instance's Manifest", manifestFile, err)
		t.Log(warning)
		warnOnce.Do(func() { fmt.Fprintln(os.Stderr, warning) })
	}
	return manifest
}

// parseManifest gives what kpkg reads from a valid manifest, or an error. A fuzz test holds it to that.
func parseManifest(text string) (*Manifest, error) {
	root, err := parseYAML(text)
	if err != nil {
		return nil, err
	}
	var r manifestReader
	fields := r.mapping(root)
	permissions := r.mapping(fields["permissions"])
	manifest := &Manifest{
		ClusterScoped: r.choice(fields["scope"], "namespace", "cluster") == "cluster",
		Permissions: Permissions{
			Read: r.list(permissions["read"]), Write: r.list(permissions["write"]), Secrets: r.list(permissions["secrets"]),
			Exec: r.choice(permissions["exec"], "true", "false") == "true",
		},
	}
	for _, relation := range []string{"requires", "recommends", "optional", "suggests"} {
		manifest.Dependencies = slices.AppendSeq(manifest.Dependencies, maps.Keys(r.mapping(fields[relation])))
	}
	slices.Sort(manifest.Dependencies)
	if r.err != nil {
		return nil, r.err
	}
	return manifest, nil
}

// manifestReader reads nodes of an expected shape, and keeps the first mismatch.
type manifestReader struct{ err error }

func (r *manifestReader) expect(holds bool, n yamlNode, what string) {
	if !holds && r.err == nil {
		r.err = fmt.Errorf("line %d: expected %s", n.line, what)
	}
}

func (r *manifestReader) mapping(n yamlNode) map[string]yamlNode {
	r.expect(n.kind == yamlNull || n.kind == yamlMapping, n, "a map")
	return n.fields
}

func (r *manifestReader) list(n yamlNode) []string {
	r.expect(n.kind == yamlNull || n.kind == yamlSequence, n, "a list")
	var words []string
	for _, item := range n.items {
		r.expect(item.kind == yamlScalar, item, "a word on one line, with no escapes")
		words = append(words, item.text)
	}
	return words
}

func (r *manifestReader) choice(n yamlNode, one, other string) string {
	r.expect(n.kind == yamlNull || n.text == one || n.text == other, n, one+" or "+other)
	return n.text
}
