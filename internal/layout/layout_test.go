package layout

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "kpkg.dev/kpkg/"

// layers lists the module's trees from the top. A tree may import itself and
// those of later layers. The longest match decides where a package belongs.
var layers = [][]string{
	{"cmd", "internal/tools", "internal/e2e", "internal/layout", "packages"},
	{"internal/author", "internal/sync", "internal/agent"},
	{"installer"},
	{"hooks", "state", "repo-index"},
	{"registry"},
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
	case within(imported, "text/template", "html/template") && layer > 0:
		return "it keeps the linker from dropping unused methods"
	case within(pkg, "installer/resolver") && within(imported, ioPackages...):
		return "the resolver does no I/O"
	case ours && targetTree != tree && targetLayer <= layer:
		return "imports point one way, and " + targetTree + " is not below " + tree
	}
	return ""
}

func TestImportDirection(t *testing.T) {
	const root = "../.."
	checked := 0
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name() == "testdata" || entry.Name()[0] == '.'):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		// Parsing, unlike `go list`, sees the files of every platform and build tag.
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(root, name), nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range file.Imports {
			imported, err := strconv.Unquote(spec.Path.Value)
			if err != nil {
				return err
			}
			checked++
			if why := objection(path.Dir(name), imported); why != "" {
				t.Errorf("%s imports %s: %s", name, imported, why)
			}
		}
		return nil
	})
	if err != nil || checked == 0 {
		t.Fatalf("checked %d imports: %v", checked, err)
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
		{"sdk", module + "internal/text", false},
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
