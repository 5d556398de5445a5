package installer_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// mutants are faults that the model must catch: each replaces one text in one file.
var mutants = []struct{ name, file, old, new, violated string }{
	{"members are not prepared before the commit", "txn/commit.go",
		"record.Pending.Prepared = true", "record.Pending.Prepared = false", "all members commit or none does"},
	{"an update is not journalled", "apply/journal.go",
		"return b.journalWrites(ctx, object.IDsOf(tier), adopted, edited)", "return b.journalWrites(ctx, nil, adopted, edited)", "each write is journalled first"},
	{"unwinding deletes a claim that was bound", "prune/claims.go",
		"== nil && object.NeverBound(live)", "== nil", "no data goes without a purge"},
	{"a resumed change runs its finished steps again", "effects/steps.go",
		"done := mark.Done(h.providerData)", "done := mark.Done(h.providerData) && mark.Revision <= record.LastRevision", "no finished step runs twice"},
	{"a change can't be resumed past its point of no return", "phase/phase.go",
		"case isSame(pending, command):", "case phase == NoReturn && command.Target != nil:\nreturn Refuse, &instance.UnfinishedError{Key: key, Pending: pending}\ncase isSame(pending, command):", "a rerun converges"},
	{"a plan stores its generated secrets", "plan/recorder.go",
		"rec.Work(secret.StoringWork(name, recovered))", "_ = rec.change.Secrets.Save(context.Background(), nil)", "a plan writes nothing"},
}

// TestModelCatchesMutants builds the installer with one fault at a time, and expects TestModel to name the invariant that it breaks.
func TestModelCatchesMutants(t *testing.T) {
	if os.Getenv("KPKG_TEST_FULL") == "" {
		t.Skip("it compiles the installer for each fault: see make test-full")
	}
	for _, mutant := range mutants {
		t.Run(mutant.name, func(t *testing.T) {
			source, err := os.ReadFile(mutant.file)
			must(t, err)
			if strings.Count(string(source), mutant.old) != 1 {
				t.Fatalf("%s doesn't have %q once", mutant.file, mutant.old)
			}
			changed, overlayFile := filepath.Join(t.TempDir(), "mutant.go"), filepath.Join(t.TempDir(), "overlay.json")
			overlay, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{mutant.file: changed}})
			must(t, err)
			must(t, os.WriteFile(changed, []byte(strings.Replace(string(source), mutant.old, mutant.new, 1)), 0o600))
			must(t, os.WriteFile(overlayFile, overlay, 0o600))
			output, err := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlayFile, "-vet=off", "-run", "^TestModel$", ".", "-rapid.shrinktime=0s").CombinedOutput()
			if err == nil || !strings.Contains(string(output), "violated: "+mutant.violated) {
				t.Errorf("the model didn't find that %q is violated: %v\n%.3000s", mutant.violated, err, output)
			}
			t.Logf("%s", regexp.MustCompile(`after \d+ tests`).Find(output))
		})
	}
}
