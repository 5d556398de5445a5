package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

// pinned returns the path of a program of .ci, and installs it first if need be.
func pinned(program string) (string, error) {
	install := exec.Command("../../.ci/" + program)
	install.Stderr = os.Stderr
	path, err := install.Output()
	return strings.TrimSpace(string(path)), err
}

// usePinned returns a command that puts such a program on the PATH.
func usePinned(program string) func(*testscript.TestScript, []string) {
	return func(ts *testscript.TestScript, _ []string) {
		path, err := pinned(program)
		ts.Check(err)
		ts.Setenv("PATH", ts.Getenv("PATH")+string(os.PathListSeparator)+filepath.Dir(path))
	}
}

// useCosign puts cosign on the PATH, behind a proxy that is down: by default it calls public services.
func useCosign(ts *testscript.TestScript, _ []string) {
	usePinned("cosign")(ts, nil)
	deadEnd(ts, []string{"HTTPS_PROXY"})
	ts.Setenv("HTTP_PROXY", ts.Getenv("HTTPS_PROXY"))
}
