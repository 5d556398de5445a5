package resolver

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"kpkg.dev/kpkg/pkgformat"
)

var update = flag.Bool("update", false, "rewrite the outcomes in testdata")

// Each section of a file in testdata is a scenario, "=>" and its outcome.
func TestScenarios(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txtar")
	if err != nil || len(files) == 0 {
		t.Fatalf("no scenarios: %v", err)
	}
	for _, file := range files {
		archive, err := txtar.ParseFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for i, section := range archive.Files {
			t.Run(section.Name, func(t *testing.T) {
				text, want, _ := strings.Cut(string(section.Data), "=>\n")
				got := outcome(Solve(t.Context(), parse(text).Problem))
				archive.Files[i].Data = []byte(text + "=>\n" + got + "\n")
				if !*update && strings.TrimSpace(got) != strings.TrimSpace(want) {
					t.Errorf("%s:\n%sgot:\n%swant:\n%s", file, text, got, want)
				}
			})
		}
		if *update {
			if err := os.WriteFile(file, txtar.Format(archive), 0o644); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestManyReleases(t *testing.T) {
	text := "db"
	for minor := range 200 {
		text += fmt.Sprintf(" 1.%d.0", minor)
	}
	for _, minor := range []int{0, 8, 9, 72, 73, 136, 137, 199} { // either side of each word of a set
		s := parse(fmt.Sprintf("%s\napp 1.0.0, requires db, conflicts db >1.%d.0\nask app", text, minor))
		want := fmt.Sprintf("add db 1.%d.0\nadd app 1.0.0, db=db\n", minor)
		if got := outcome(Solve(t.Context(), s.Problem)); got != want {
			t.Errorf("got:\n%swant:\n%s", got, want)
		}
	}
}

func TestLargeProblemIsFarFromTheLimit(t *testing.T) {
	if solution, err := solve(t.Context(), largeProblem(true), maxWork/5); err != nil || len(solution.Choices) != 50 {
		t.Error(outcome(solution, err))
	}
}

// watchedSource notes what it is asked, and fails for one question.
type watchedSource struct {
	Source
	asked  []string
	broken string
}

var errOffline = errors.New("offline")

func (w *watchedSource) note(question string) error {
	if w.asked = append(w.asked, question); question == w.broken {
		return errOffline
	}
	return nil
}

func (w *watchedSource) Releases(name string) ([]pkgformat.Manifest, error) {
	releases, err := w.Source.Releases(name)
	return releases, errors.Join(err, w.note("releases "+name))
}

func (w *watchedSource) Providers(name string) ([]string, error) {
	providers, err := w.Source.Providers(name)
	return providers, errors.Join(err, w.note("providers "+name))
}

func TestLooksUpOnlyWhatItNeeds(t *testing.T) {
	solveWatched := func(broken string) ([]string, error) {
		s := parse(`
			app 1.0.0 2.0.0, requires cache, requires db, requires queue >=1.1
			cache 1.0.0, requires db
			db 1.0.0 1.1.0
			queue 1.0.0 1.1.0
			installed db 1.0.0
			installed queue 1.0.0
			ask app`)
		source := &watchedSource{Source: s.repo, broken: broken}
		s.Source = source
		for i, instance := range s.Installed {
			s.Installed[i].Alternatives = func() ([]pkgformat.Manifest, error) {
				return s.repo[instance.Name], source.note("alternatives " + instance.Name)
			}
		}
		_, err := Solve(t.Context(), s.Problem)
		return source.asked, err
	}
	want := []string{"providers cache", "releases cache", "providers queue", "releases queue", "alternatives queue"}
	if asked, err := solveWatched(""); err != nil || !slices.Equal(asked, want) {
		t.Errorf("asked %q (%v), want %q", asked, err, want)
	}
	for _, broken := range want {
		if _, err := solveWatched(broken); !errors.Is(err, errOffline) {
			t.Errorf("when %q fails: got %v, want that failure", broken, err)
		}
	}
}

// pigeonhole asks for one more package than there are slots, each of which
// takes one. Every proof that this fails is exponentially long.
func pigeonhole(slots int) Problem {
	var text strings.Builder
	for pigeon := range slots + 1 {
		for slot := range slots {
			fmt.Fprintf(&text, "p%d %d.0.0, provides slot%d 1.0.0, conflicts slot%[3]d\n", pigeon, slot+1, slot)
		}
		fmt.Fprintf(&text, "ask p%d\n", pigeon)
	}
	return parse(text.String()).Problem
}

func TestHopelessGraphEndsInAMessage(t *testing.T) {
	if testing.Short() {
		t.Skip("slow under the race detector: see make test")
	}
	if _, err := Solve(t.Context(), pigeonhole(5)); err == nil || !failureShape.MatchString(err.Error()) {
		t.Errorf("5 slots: got %v, want a short chain of reasons", err)
	}
	if _, err := Solve(t.Context(), pigeonhole(20)); !errors.Is(err, errTooHard) {
		t.Errorf("20 slots: got %v, want %v", err, errTooHard)
	}
}

func TestCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Solve(ctx, pigeonhole(20)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want %v", err, context.Canceled)
	}
}
