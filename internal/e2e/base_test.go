package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestNoBasePackageIsLeftOut(t *testing.T) {
	const packages = "../../packages/"
	single, _ := filepath.Glob(packages + "*/kpkg.yaml") // the patterns are valid
	majors, _ := filepath.Glob(packages + "*/*/kpkg.yaml")
	if len(single) == 0 {
		t.Fatal("no base package was found")
	}
	for _, manifest := range append(single, majors...) {
		folder := strings.TrimPrefix(filepath.ToSlash(filepath.Dir(manifest)), packages)
		script := "base_" + strings.ReplaceAll(folder, "/", "_")
		command := "exec kpkg test " + strings.ReplaceAll(folder, "/", "@") + " --cluster"
		var text []byte
		var err error
		for _, path := range []string{script, script + "_slow", "alone/" + script, "alone/" + script + "_slow"} {
			text, err = os.ReadFile("../../testdata/script/" + path + ".txtar")
			if err == nil {
				break
			}
		}
		if err != nil || !strings.Contains(string(text), "\n"+command) {
			t.Errorf("a script named %s must run `%s`", script, command)
		}
	}
}
