package layout

import (
	"slices"
	"strings"
	"testing"
)

// maxLines is about what a reader can hold of one package.
const maxLines = 2500

// Each list orders the packages of one tree from the top. A package may import only those of later rows.
var (
	installerRows = [][]string{
		{"installer"},
		{"installer/planfile"},
		{"installer/reconcile", "installer/restore", "installer/outdated"},
		{"installer/apart", "installer/credentials"},
		{"installer/operate", "installer/inspect", "installer/choose", "installer/plan", "installer/render", "installer/backup", "installer/rotate"},
		{"installer/siblings", "installer/external", "installer/apply", "installer/program", "installer/compiled", "installer/kube"},
		{"installer/kube/retry"},
		{"installer/kube/login", "installer/kube/podstream", "installer/storage", "installer/claimfiles", "installer/schedule", "installer/match", "installer/overview"},
		{"installer/txn", "installer/declarative"},
		{"installer/prune", "installer/installed", "installer/phase", "installer/serve", "installer/sharing"},
		{"installer/effects"},
		{"installer/lookup", "installer/crds", "installer/overlay", "installer/binding", "installer/https"},
		{"installer/reach"},
		{"installer/instance", "installer/approval", "installer/event"},
		{"installer/ssa"},
		{"installer/helm", "installer/diff"},
		{"installer/cluster", "installer/secret", "installer/patch", "installer/permit", "installer/links"},
		{"installer/health"},
		{"installer/object", "installer/resolver", "installer/hop"},
	}
	cmdRows = [][]string{
		{"cmd/kpkg"},
		{"cmd"},
		{"cmd/look"},
		{"cmd/change", "cmd/completion", "cmd/develop", "cmd/find", "cmd/maintain", "cmd/operate", "cmd/registries", "cmd/safekeeping"},
		{"cmd/cli"},
		{"cmd/view", "cmd/format", "cmd/replay"},
		{"cmd/terminal"},
	}
)

// Outside these trees a package may be a tenth larger. The SDK's Kubernetes types are generated.
func TestNoPackageIsMuchTooLarge(t *testing.T) {
	for name, pkg := range readModule(t) {
		if name != "sdk/k8s" && pkg.lines > maxLines+maxLines/10 {
			t.Errorf("%s has %d lines, well over %d: split it by job", name, pkg.lines, maxLines)
		}
	}
}

func rowOf(rows [][]string, pkg string) int {
	return slices.IndexFunc(rows, func(row []string) bool { return slices.Contains(row, pkg) })
}

func TestOrderWithinTrees(t *testing.T) {
	for tree, rows := range map[string][][]string{"installer": installerRows, "cmd": cmdRows} {
		for name, pkg := range readModule(t) {
			if !within(name, tree) {
				continue
			}
			row := rowOf(rows, name)
			if row < 0 {
				t.Errorf("%s has no place in the rows of this test", name)
			}
			if pkg.lines > maxLines {
				t.Errorf("%s has %d lines, over %d: split it by job", name, pkg.lines, maxLines)
			}
			for _, imported := range pkg.imports {
				target := strings.TrimPrefix(imported, module)
				if within(imported, module+tree) && rowOf(rows, target) <= row {
					t.Errorf("%s imports %s, which is not below it", name, target)
				}
			}
		}
	}
}

// chainTo returns the imports that lead from a package of the module to a match, or nil.
func chainTo(packages map[string]*sourcePackage, from string, matches func(imported string) bool) []string {
	for _, imported := range packages[from].imports {
		if matches(imported) {
			return []string{from, imported}
		}
		if next, ours := strings.CutPrefix(imported, module); ours {
			if chain := chainTo(packages, next, matches); chain != nil {
				return append([]string{from}, chain...)
			}
		}
	}
	return nil
}

// The core reaches a cluster only through the interfaces of installer/cluster, and programs only through effects.Program.
func TestCoreHasNoClientAndNoRuntime(t *testing.T) {
	packages := readModule(t)
	// jsonpath is kubectl's path language, and sends nothing.
	isClient := func(imported string) bool {
		return within(imported, "k8s.io/client-go") && imported != "k8s.io/client-go/util/jsonpath"
	}
	isRuntime := func(imported string) bool { return within(imported, "github.com/tetratelabs/wazero") }
	for _, name := range slices.Concat(installerRows...) {
		if chain := chainTo(packages, name, isClient); (chain != nil) != within(name, "installer/kube") {
			t.Errorf("installer/kube alone is to import a Kubernetes client, and %s has the chain %v", name, chain)
		}
		if chain := chainTo(packages, name, isRuntime); (chain != nil) != (name == "installer/compiled") {
			t.Errorf("installer/compiled alone is to import a WASM runtime, and %s has the chain %v", name, chain)
		}
	}
}
