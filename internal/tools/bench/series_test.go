package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func stageOf(tools []tool, timed func(run *trial, row int) error) staged {
	return staged{tools: tools, prepare: func(_ context.Context, run *trial) (task, error) {
		return task{timed: func(row int) error { return timed(run, row) }, finish: func() error { return nil }}, nil
	}}
}

func TestOnlyAPeerMayFail(t *testing.T) {
	for _, failing := range []tool{helm, kpkg} {
		runs := map[tool]int{}
		m := (&bench{dir: t.TempDir()}).newMatch(&series{rows: []*row{{name: "a"}}}, stageOf([]tool{kpkg, helm}, func(run *trial, _ int) error {
			run.sample.wall = time.Second
			if runs[run.tool]++; run.tool == failing && runs[failing] == 3 {
				return errors.New("timed out")
			}
			return nil
		}))
		err := m.rounds(t.Context(), &route{}, 4, true)
		if (err != nil) != (failing == kpkg) {
			t.Errorf("%s fails: %v", failing, err)
		}
		r := m.results[0]
		if failing == helm && (len(r.samples[kpkg]) != 4 || runs[helm] != 3 || r.wall(helm) != 0 || timeCell(r, helm) != "failed") {
			t.Errorf("after Helm's failure: runs %v, samples %v", runs, r.samples)
		}
	}
}

func TestNothingUntimedWarmsKpkgInAColdSeries(t *testing.T) {
	// A use takes a second for each use that its home has seen, itself included.
	cold := &series{cold: true, rows: []*row{{name: "first"}, {name: "second"}}}
	m := (&bench{dir: t.TempDir()}).newMatch(cold, stageOf([]tool{kpkg, helm}, func(run *trial, _ int) error {
		file := filepath.Join(run.home, "uses")
		uses, _ := os.ReadFile(file)
		run.sample.wall = time.Duration(len(uses)+1) * time.Second
		return os.WriteFile(file, append(uses, '.'), 0o600)
	}))
	if err := m.rounds(t.Context(), &route{}, 2, true); err != nil {
		t.Fatal(err)
	}
	for tool, want := range map[tool][]float64{kpkg: {1, 1, 2, 2}, helm: {3, 5, 4, 6}} {
		var got []float64
		for _, s := range slices.Concat(m.results[0].samples[tool], m.results[1].samples[tool]) {
			got = append(got, s.wall.Seconds())
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s's first and second rows were its uses %v, want %v", tool, got, want)
		}
	}
}

func TestARowBringsItsSeriesAndItsBaseline(t *testing.T) {
	chosen, err := choose(rows, "second,3000")
	if err != nil {
		t.Fatal(err)
	}
	if got, want := names(rowsOf(seriesFor(chosen))), "first,second,third,later,300,unchanged,3000"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAFailureIsAResultWhereSuccessIsTheGoal(t *testing.T) {
	m := (&bench{dir: t.TempDir()}).newMatch(&series{mayFail: true, rows: []*row{{name: "a", goals: []goal{succeeds}}}},
		stageOf([]tool{kpkg}, func(*trial, int) error { return errors.New("lost its lock") }))
	err := m.rounds(t.Context(), &route{}, 1, true)
	if got := goalsCell(m.results[0]); err != nil || got != "succeeds: **missed** (see the log)" {
		t.Errorf("got %q: %v", got, err)
	}
}
