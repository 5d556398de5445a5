package layout

import (
	"bytes"
	"cmp"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const module = "kpkg.dev/kpkg/"

// layers lists the module's trees from the top. A tree may import itself and
// those of later layers. The longest match decides where a package belongs.
var layers = [][]string{
	{"cmd", "internal/tools", "internal/e2e", "internal/layout", "packages"},
	{"internal/author", "internal/sync", "internal/agent", "internal/pull", "internal/export", "internal/installertest", "internal/upstream", "internal/testfleet"},
	{"installer", "charts/folder", "internal/source"},
	{"hooks", "state", "repo-index", "charts/engine"},
	{"registry", "charts/rendering", "charts/classic", "charts/hub", "backups"},
	{"pkgformat"},
	{".", "sdk", "internal"}, // the rest of internal is plumbing that any layer may use
	{"hooks/protocol"},
}

var ioPackages = []string{
	"os", "net", "syscall", "io/fs", "io/ioutil", "log", "database", "path/filepath",
	"k8s.io/client-go", "oras.land", "go.etcd.io",
	module + "hooks", module + "state", module + "registry", module + "repo-index", module + "installer/kube", module + "installer/cluster",
}

func within(pkg string, trees ...string) bool {
	return slices.ContainsFunc(trees, func(tree string) bool { return pkg == tree || strings.HasPrefix(pkg, tree+"/") })
}

func place(pkg string) (tree string, layer int) {
	for i, trees := range layers {
		for _, candidate := range trees {
			if within(pkg, candidate) && len(candidate) > len(tree) {
				tree, layer = candidate, i
			}
		}
	}
	return tree, layer
}

// objection says why pkg, a folder of the module, may not import a path. It is empty if it may.
func objection(pkg, imported string) string {
	target, ours := strings.CutPrefix(imported, module)
	host, _, _ := strings.Cut(imported, "/")
	standard := !strings.Contains(host, ".")
	tree, layer := place(pkg)
	targetTree, targetLayer := place(target)
	switch {
	case tree == "":
		return "the package has no place in the layers of this test"
	case within(pkg, "sdk", "hooks/protocol") && !standard && !within(imported, module+"sdk", module+"hooks/protocol"):
		return "package authors get only the standard library, sdk and hooks/protocol"
	case within(pkg, "hooks") && strings.HasSuffix(host, "k8s.io"):
		return "hooks knows nothing of Kubernetes"
	case within(imported, "k8s.io/client-go/kubernetes", "k8s.io/client-go/informers", "k8s.io/client-go/discovery"):
		return "it registers every type of Kubernetes at each start of kpkg"
	case within(pkg, "installer/resolver") && within(imported, ioPackages...):
		return "the resolver does no I/O"
	case ours && targetTree != tree && targetLayer <= layer:
		return "imports point one way, and " + targetTree + " is not below " + tree
	}
	return ""
}

// sourcePackage is the product code of one folder.
type sourcePackage struct {
	imports []string
	lines   int
}

// readModule parses the module's files. Unlike `go list`, that sees those of every platform and build tag.
func readModule(t *testing.T) map[string]*sourcePackage {
	const root = "../.."
	packages := map[string]*sourcePackage{}
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name() == "testdata" || entry.Name()[0] == '.'):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		source, err := os.ReadFile(filepath.Join(root, name))
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.ImportsOnly)
		if err != nil {
			return err
		}
		pkg := cmp.Or(packages[path.Dir(name)], &sourcePackage{})
		packages[path.Dir(name)] = pkg
		pkg.lines += bytes.Count(source, []byte("\n"))
		for _, spec := range file.Imports {
			if imported := strings.Trim(spec.Path.Value, `"`); !slices.Contains(pkg.imports, imported) {
				pkg.imports = append(pkg.imports, imported)
			}
		}
		return nil
	})
	if err != nil || len(packages) == 0 {
		t.Fatalf("read %d packages: %v", len(packages), err)
	}
	return packages
}

func TestImportDirection(t *testing.T) {
	for name, pkg := range readModule(t) {
		for _, imported := range pkg.imports {
			if why := objection(name, imported); why != "" {
				t.Errorf("%s imports %s: %s", name, imported, why)
			}
		}
	}
}

func TestObjections(t *testing.T) {
	for _, c := range []struct {
		pkg, imported string
		allowed       bool
	}{
		{"cmd/kpkg", module + "cmd", true},
		{"installer/kube", module + "state", true},
		{"pkgformat", module + "hooks/protocol", true},
		{"sdk/kube", module + "sdk/k8s", true},
		{"registry", module + "installer", false},
		{"state", module + "hooks", false},
		{"installer", module + "internal/author", false},
		{"hooks/protocol", module + "hooks", false},
		{"sdk", module + "internal/message", false},
		{"sdk/kube", "k8s.io/api/core/v1", false},
		{"hooks", "sigs.k8s.io/yaml", false},
		{"installer/resolver", "net/http", false},
		{"utils", "fmt", false},
	} {
		if why := objection(c.pkg, c.imported); (why == "") != c.allowed {
			t.Errorf("%s importing %s: objection %q, want allowed = %v", c.pkg, c.imported, why, c.allowed)
		}
	}
}
