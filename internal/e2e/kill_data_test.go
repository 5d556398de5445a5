package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	claimMove = `{apply: "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: $NAME}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}"}`

	providerValues = `
install: [` + claimMove + `]
bind:
  - apply: '{apiVersion: v1, kind: Secret, metadata: {name: login-$DEPENDENT}, stringData: {password: $PASSWORD}}'
  - export: login-$DEPENDENT
`
	dependentValues = `
word: first
install:
  - use: db
  - ` + claimMove + `
  - {step: once-$WORD, note: ran}
  - {step: reversible-$WORD, note: ran}
  - apply: '{apiVersion: v1, kind: ConfigMap, metadata: {name: app-$WORD}}'
undo:
  - {step: reversible-second, note: undone}
`
)

// dataAct is a command of a story with data, and what it leaves when nothing goes wrong.
type dataAct struct {
	command string
	writes  int
	after   dataScene
}

func (a dataAct) purges() bool { return strings.Contains(a.command, "--purge") }

// dataScene adds to a scene what must never be swapped for a namesake: claims by their UIDs, and generated values.
type dataScene struct {
	scene
	data map[string]string
}

func (s *site) dataScene() dataScene {
	sc := dataScene{s.scene(), map[string]string{}}
	// Whether a record has parts depends on how much history it holds.
	sc.records = slices.DeleteFunc(sc.records, func(record string) bool { return strings.HasSuffix(record, ": part") })
	for _, claim := range listIn[metav1.PartialObjectMetadata](s, "persistentvolumeclaims") {
		if claim.DeletionTimestamp == nil {
			sc.data["claim "+claim.Name] = string(claim.UID)
		}
	}
	for _, secret := range listIn[corev1.Secret](s, "secrets") {
		for name, value := range secret.Data {
			if strings.HasSuffix(secret.Name, ".generated") {
				sc.data["secret "+name] = string(value)
			}
		}
	}
	return sc
}

func (s *site) mustKeep(was dataScene, when string) {
	s.t.Helper()
	now := s.dataScene()
	for name, identity := range was.data {
		if now.data[name] != identity {
			s.t.Fatalf("%s, the %s is gone or is another", when, name)
		}
	}
}

// TestKillWithData kills each command of a story with claims and a binding, at each write.
func TestKillWithData(t *testing.T) {
	l := newLab(t)
	for file, manifest := range map[string]string{"db.kpkg": "{name: db, version: 1.0.0}\n", "app.kpkg": "{name: app, version: 1.0.0, requires: {db: '*'}}\n"} {
		artifact, err := l.fixtures.artifact(variant{"puppet", manifest})
		noError(t, err)
		noError(t, os.WriteFile(filepath.Join(l.packages, file), artifact, 0o644))
	}
	for file, values := range map[string]string{"db.yaml": providerValues, "app.yaml": dependentValues} {
		noError(t, os.WriteFile(filepath.Join(l.packages, file), []byte(values), 0o644))
	}
	story := []dataAct{
		{command: "install ./db.kpkg ./app.kpkg -y -f db:db.yaml -f app:app.yaml"},
		{command: "upgrade app -y --set word=second"},
		{command: "rollback app -y"},
		{command: "remove app -y"},
		{command: "install ./app.kpkg -y"},
		{command: "remove app -y --purge"},
		{command: "remove db -y --purge"},
	}
	s, most := l.newSite(t), 0
	for i := range story {
		a := &story[i]
		p := s.start(a.command, nil)
		p.exits(0)
		a.writes, a.after = p.proxy.Count(isChange), s.dataScene()
		most = max(most, a.writes)
		t.Logf("kpkg %s makes %d writes", a.command, a.writes)
	}
	if got := slices.Sorted(maps.Keys(story[3].after.data)); len(got) != 3 || len(story[6].after.data) != 0 {
		t.Fatalf("a removal keeps %v, and the purges %v", got, story[6].after.data)
	}

	tell := func(at cut) func(*testing.T) {
		return func(t *testing.T) {
			s := l.newSite(t)
			for _, a := range story {
				s.killUndoAndFinish(a, at)
			}
		}
	}
	if !full {
		// These fall around the points of no return of the rollback and the purges, and after the rollback has committed.
		sideBySide(t, map[string]func(*testing.T){"after_5": tell(cut{5, true}), "after_8": tell(cut{8, true}), "after_11": tell(cut{11, true})})
		return
	}
	for write := 1; write <= most; write++ {
		sideBySide(t, map[string]func(*testing.T){fmt.Sprint("before_", write): tell(cut{write, false}), fmt.Sprint("after_", write): tell(cut{write, true})})
	}
}

// killUndoAndFinish wants an undo to be refused or to bring all back, and the same command to finish what a kill has left.
func (s *site) killUndoAndFinish(a dataAct, at cut) {
	s.t.Helper()
	before := s.dataScene()
	if at.write <= a.writes && s.killIfItWrites(a.command, at) && s.stillPending() {
		undo := s.start("history undo -y", nil)
		if undo.wait() != 0 {
			mustSay(s.t, undo.said(), "point of no return")
		} else {
			s.mustKeep(before, "after undoing "+a.command)
			if now := s.dataScene(); !slices.Equal(now.objects, before.objects) || now.unfinished() {
				s.t.Fatalf("undoing %s leaves\n%s\n\nin place of\n%s", a.command, now, before)
			}
			s.killIfItWrites(a.command, at)
		}
	}
	done := s.finishedSteps()
	said := s.run(a.command)
	for _, step := range done {
		mustNotSay(s.t, said, "run the step "+step)
	}
	now := s.dataScene()
	s.mustEqual(now.scene, a.after.scene)
	if got, want := slices.Sorted(maps.Keys(now.data)), slices.Sorted(maps.Keys(a.after.data)); !slices.Equal(got, want) {
		s.t.Fatalf("%s leaves the data %v, and a clean run %v", a.command, got, want)
	}
	if !a.purges() {
		s.mustKeep(before, "after "+a.command)
	}
}

// stillPending reports whether a killed transaction has yet to commit. Once one member has, all count as committed.
func (s *site) stillPending() bool {
	return s.scene().unfinished() && !strings.Contains(s.run("history info last"), " done")
}

func (s *site) finishedSteps() []string {
	var steps []string
	listing := s.start("steps app", nil)
	listing.wait() // it fails before the instance has a record
	for line := range strings.Lines(listing.said()) {
		if fields := strings.Fields(line); len(fields) == 3 && fields[2] == "done" {
			steps = append(steps, fields[0])
		}
	}
	return steps
}

// TestKillRestore kills a restore of PostgreSQL at each write. An undo brings every row back, or is refused.
func TestKillRestore(t *testing.T) {
	if !full {
		t.Skip("it takes minutes: see make test-full")
	}
	s := newLab(t).newSite(t)
	sql := func(query string) string {
		t.Helper()
		var rows string
		noError(t, retry(patience, func() (err error) {
			rows, err = s.kubectl("exec", "-n", s.namespace, "postgresql-0", "--", "psql", "-XAtqc", query)
			return err
		}))
		return strings.TrimSpace(rows)
	}
	const restore, addRow, countRows = "run postgresql restore saved -y", "insert into t values (2) on conflict do nothing", "select count(*) from t"
	s.run("install postgresql -y")
	sql("create table t (n int primary key); insert into t values (1)")
	s.run("run postgresql backup saved -y")
	undone, refused := 0, 0
	for write := 2; ; write++ {
		sql(addRow)
		if !s.killIfItWrites(restore, cut{write, true}) || !s.scene().unfinished() {
			break
		}
		// A Job that the run has started works on without it.
		_, _ = s.kubectl("wait", "-n", s.namespace, "--for=condition=Complete", "--timeout=2m", "job", "--all") // there may be none
		want, undo := "2", s.start("history undo -y", nil)
		if undo.wait() == 0 {
			undone++
		} else {
			mustSay(t, undo.said(), "point of no return")
			s.run(restore)
			want, refused = "1", refused+1
		}
		if rows := sql(countRows); rows != want {
			t.Fatalf("after write %d there are %s rows, want %s; the undo said:\n%s", write, rows, want, undo.said())
		}
	}
	if undone == 0 || refused == 0 {
		t.Errorf("%d undos worked and %d were refused, and the sweep should have met both", undone, refused)
	}
}
