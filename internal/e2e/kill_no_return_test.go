package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	rowsMove = `{apply: "{apiVersion: v1, kind: ConfigMap, metadata: {name: rows}}"}`
	// swapMoves leave a trace on each side of a point of no return, by which a test knows where a kill fell.
	swapMoves = `{step: prepare, apply: "{apiVersion: v1, kind: ConfigMap, metadata: {name: prepared}}"},
  {noReturn: the rows are being swapped},
  {step: swap, "on": v1 ConfigMap rows, patch: '{"data": {"rows": "swapped"}}'}`

	swappableValues = "install: [" + claimMove + ", " + rowsMove + "]\nundo: [{step: prepare, note: undone}]\nact: [" + swapMoves + "]\n"
	swappingValues  = "install: [" + claimMove + ", " + rowsMove + ", " + swapMoves + "]\n"
)

// TestKillAroundNoReturn kills an action and an upgrade that each declare a point of no return.
// It tries every third write, and with KPKG_TEST_FULL both sides of every write.
func TestKillAroundNoReturn(t *testing.T) {
	l := newLab(t)
	artifact, err := l.fixtures.artifact(variant{"puppet", "{name: app, version: 1.0.0}\n"})
	noError(t, err)
	for file, content := range map[string][]byte{"app.kpkg": artifact, "swappable.yaml": []byte(swappableValues), "swapping.yaml": []byte(swappingValues)} {
		noError(t, os.WriteFile(filepath.Join(l.packages, file), content, 0o644))
	}
	sideBySide(t, map[string]func(*testing.T){
		"action":  func(t *testing.T) { l.sweepNoReturn(t, "run app act -y") },
		"upgrade": func(t *testing.T) { l.sweepNoReturn(t, "upgrade app -y -f swapping.yaml") },
	})
}

func (l *lab) swappableSite(t *testing.T) *site {
	s := l.newSite(t)
	s.run("install ./app.kpkg -y -f swappable.yaml")
	return s
}

func (l *lab) sweepNoReturn(t *testing.T, command string) {
	clean := l.swappableSite(t)
	p := clean.start(command, nil)
	mustSay(t, p.exits(0), "run the step prepare")
	a := dataAct{command: command, writes: p.proxy.Count(isChange), after: clean.dataScene()}
	mustSay(t, a.after.String(), "swapped")

	outcomes := map[undoOutcome]int{}
	for write := 1; write <= a.writes; write++ {
		var cuts []cut
		if full {
			cuts = []cut{{write, false}, {write, true}}
		} else if write%3 == 0 {
			cuts = []cut{{write, true}}
		}
		for _, at := range cuts {
			t.Run(fmt.Sprintf("write_%d_after_%t", at.write, at.after), func(t *testing.T) { outcomes[l.swappableSite(t).killAroundNoReturn(a, at)]++ })
		}
	}
	t.Logf("kpkg %s makes %d writes: %v", command, a.writes, outcomes)
	if outcomes[undoWorked] == 0 || outcomes[undoRefused] == 0 {
		t.Errorf("the sweep should have met both sides of the point of no return: %v", outcomes)
	}
}

type undoOutcome string

const (
	nothingPending undoOutcome = "nothing pending"
	undoWorked     undoOutcome = "undone"
	undoRefused    undoOutcome = "refused"
)

// killAroundNoReturn wants an undo to work before the point and to be refused after it, and the same command to finish either way.
func (s *site) killAroundNoReturn(a dataAct, at cut) undoOutcome {
	before := s.dataScene()
	s.kill(a.command, at)
	outcome := nothingPending
	if s.stillPending() {
		outcome = s.undoAroundNoReturn(before)
	}
	said := s.run(a.command)
	if outcome == undoRefused {
		mustNotSay(s.t, said, "run the step prepare")
	}
	s.mustEqual(s.dataScene().scene, a.after.scene)
	s.mustKeep(before, "after "+a.command)
	return outcome
}

func (s *site) undoAroundNoReturn(before dataScene) undoOutcome {
	left := s.scene()
	undo := s.start("history undo -y", nil)
	refused := undo.wait() != 0
	switch swapped := strings.Contains(left.String(), "swapped"); {
	case swapped && !refused:
		s.t.Fatalf("the rows were swapped, and the undo went ahead:\n%s", undo.said())
	case refused && !swapped && !left.has("prepared"):
		s.t.Fatalf("the first step had written nothing, and the undo failed:\n%s", undo.said())
	case refused:
		mustSay(s.t, undo.said(), "point of no return", "the rows are being swapped")
		s.mustEqual(s.scene(), left)
		return undoRefused
	}
	s.mustEqual(s.dataScene().scene, before.scene)
	return undoWorked
}
