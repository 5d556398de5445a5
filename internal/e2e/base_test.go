package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// TestBase takes each base package through `kpkg test --cluster`. It runs apart from
// the other scripts, as the whole cluster sees some of the packages.
func TestBase(t *testing.T) {
	s := newSuite(t)
	s.run(t, s.scripts(t, "base/*.txtar")...)
}

func TestNoBasePackageIsLeftOut(t *testing.T) {
	const packages = "../../packages/"
	single, _ := filepath.Glob(packages + "*/kpkg.yaml") // the patterns are valid
	majors, _ := filepath.Glob(packages + "*/*/kpkg.yaml")
	if len(single) == 0 {
		t.Fatal("no base package was found")
	}
	for _, manifest := range append(single, majors...) {
		folder := strings.TrimPrefix(filepath.ToSlash(filepath.Dir(manifest)), packages)
		script := "testdata/script/base/" + strings.ReplaceAll(folder, "/", "-") + ".txtar"
		command := "exec kpkg test " + strings.ReplaceAll(folder, "/", "@") + " --cluster"
		if text, err := os.ReadFile("../../" + script); err != nil || !strings.Contains(string(text), "\n"+command) {
			t.Errorf("%s must run `%s`", script, command)
		}
	}
}
