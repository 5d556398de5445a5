package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// shellBench measures sh in kpkg's place.
func shellBench(t *testing.T) *bench {
	dir := t.TempDir()
	b := &bench{dir: dir, measure: filepath.Join(dir, "measure"), programs: map[tool]string{kpkg: "/bin/sh"}}
	if _, err := output(t.Context(), nil, "go", "build", "-o", b.measure, "../../e2e/measure"); err != nil {
		t.Fatal(err)
	}
	return b
}

func TestProcesses(t *testing.T) {
	b := shellBench(t)

	t.Run("only a settled row waits for the background", func(t *testing.T) {
		b.backgroundLimit = patience
		scripts := []string{
			`cd; (until [ -e second ]; do sleep 0.01; done; sleep 0.1; touch compiled) &`,
			`cd; [ ! -e compiled ] && touch second`,
			`cd; [ -e compiled ]`,
		}
		uses := &series{cold: true, rows: []*row{{name: "first"}, {name: "second"}, {name: "later", settled: true}}}
		m := b.newMatch(uses, stageOf([]tool{kpkg}, func(run *trial, row int) error {
			_, err := run.command(t.Context(), "-c", scripts[row])
			return err
		}))
		if err := m.rounds(t.Context(), &route{}, 1, true); err != nil {
			t.Fatal(err)
		}
		first, second := backgroundCell(m.results[0]), backgroundCell(m.results[1])
		if first == "" || strings.Contains(first, "killed") || second != "" {
			t.Errorf("the first row left %q running, and the second %q", first, second)
		}
	})

	t.Run("the background is killed at the limit", func(t *testing.T) {
		run := b.newTrial(kpkg, &route{}, "limit")
		said, err := run.command(t.Context(), "-c", "sleep 600 & echo $!")
		if err != nil {
			t.Fatal(err)
		}
		if err := run.settle(0); err != nil || !run.sample.background.stopped {
			t.Errorf("got %+v: %v", run.sample.background, err)
		}
		if _, err := os.Stat("/proc/" + strings.TrimSpace(said)); err == nil {
			t.Error("it is still running")
		}
	})

	t.Run("a child's memory adds to its parent's", func(t *testing.T) {
		// Each shell holds 20 MB while its child runs.
		const hold = `text=$(head -c 20000000 /dev/zero | tr '\0' x); if [ $1 -gt 1 ]; then sh -c "$0" "$0" $(($1 - 1)); else sleep 0.5; fi; true`
		run := b.newTrial(kpkg, &route{}, "memory")
		if _, err := run.command(t.Context(), "-c", hold, hold, "5"); err != nil {
			t.Fatal(err)
		}
		if err := run.settle(patience); err != nil || megabytes(run.sample.peakKiB) < 100 {
			t.Errorf("five shells had %.0f MB: %v", megabytes(run.sample.peakKiB), err)
		}
	})

	t.Run("a failure has the output", func(t *testing.T) {
		_, err := b.newTrial(kpkg, &route{}, "failure").command(t.Context(), "-c", "echo $((6 * 7)); exit 3")
		if err == nil || !strings.Contains(err.Error(), "42\nexit status 3") {
			t.Errorf("got %v", err)
		}
	})
}
