package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/rogpeppe/go-internal/txtar"
)

// absent wants the server to say that an object doesn't exist. A misspelt kind or a dead server doesn't pass for that.
func absent(ts *testscript.TestScript, args []string) {
	if ts.Exec("kubectl", append([]string{"get"}, args...)...) == nil {
		ts.Fatalf("it exists")
	}
	if !strings.Contains(ts.ReadFile("stderr"), "Error from server (NotFound)") {
		ts.Fatalf("kubectl failed with another error than NotFound")
	}
}

var (
	failingKubectl  = regexp.MustCompile(`^(\[\S+\] +)*(! +exec|exits +[1-9]\d*|eventually( .*)? !) +(sh -c '.*)?kubectl `)
	backgroundName  = regexp.MustCompile(` &(\w+)&$`)
	outputAssertion = regexp.MustCompile(`^(stderr|stdout) `)
)

// unexplainedFailures returns the lines of a script that want kubectl to fail, and would pass on any error.
func unexplainedFailures(script string) (found []string) {
	lines := append(strings.Split(script, "\n"), "")
	for i, line := range lines {
		if !failingKubectl.MatchString(line) {
			continue
		}
		if name := backgroundName.FindStringSubmatch(line); name != nil {
			i += max(0, slices.Index(lines[i:], "wait "+name[1]))
		}
		if !outputAssertion.MatchString(lines[i+1]) {
			found = append(found, line)
		}
	}
	return found
}

func TestScriptsSayWhyKubectlFails(t *testing.T) {
	const folder = "../../testdata/script/"
	together, _ := filepath.Glob(folder + "*.txtar") // the patterns are valid
	alone, _ := filepath.Glob(folder + "*/*.txtar")
	if len(together) == 0 || len(alone) == 0 {
		t.Fatal("no scripts were found")
	}
	for _, file := range append(together, alone...) {
		data, err := os.ReadFile(file)
		noError(t, err)
		for _, line := range unexplainedFailures(string(txtar.Parse(data).Comment)) {
			t.Errorf("%s: `%s` passes on any error: use `absent`, or follow it with a `stderr` line", filepath.Base(file), line)
		}
	}
}

func TestUnexplainedFailures(t *testing.T) {
	for script, want := range map[string]int{
		"! exec kubectl get pod a":                                           1,
		"[linux] exits 1 kubectl get pod a\n! stderr Forbidden":              1,
		"eventually ! kubectl get pod a\nexec true\nstderr NotFound":         1,
		"! exec sh -c 'cat a | kubectl apply -f -'":                          1,
		"! exec kubectl exec a -- sleep 9 &a&\nwait a":                       1,
		"! exec kubectl exec a -- sleep 9 &a&\nexec true\nwait a\nstderr 13": 0,
		"! exec kubectl get pod a\nstderr Forbidden":                         0,
		"exits 0 kubectl get pod a\nabsent pod b":                            0,
	} {
		if got := unexplainedFailures(script); len(got) != want {
			t.Errorf("in %q it finds %q, want %d", script, got, want)
		}
	}
}
