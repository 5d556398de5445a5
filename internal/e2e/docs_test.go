package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

var codeBlock = regexp.MustCompile("(?ms)^```([^\n]*)\n(.*?)^```$")

// docFiles writes out a page's code blocks that are marked as files, as in "```go file=main.go".
func (s *suite) docFiles(ts *testscript.TestScript, args []string) {
	ts.Check(os.MkdirAll(ts.MkAbs(args[1]), 0o755))
	for _, block := range codeBlock.FindAllStringSubmatch(ts.ReadFile(filepath.Join(s.root, "docs", args[0])), -1) {
		if language, name, marked := strings.Cut(block[1], " file="); marked {
			ts.Check(os.WriteFile(filepath.Join(ts.MkAbs(args[1]), name), []byte(block[2]), 0o644))
		} else if language == "go" {
			ts.Fatalf("no test compiles this code of %s; mark it with file=NAME:\n%s", args[0], block[2])
		}
	}
}
