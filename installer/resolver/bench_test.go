package resolver

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"kpkg.dev/kpkg/pkgformat"
)

// indexed answers Providers at once, as a repository's index does.
type indexed struct{ repository }

func (indexed) Providers(string) ([]string, error) { return nil, nil }

// largeProblem has 2,000 packages of 50 versions, of which the request needs
// 50. Each requires the next and up to three later ones, by ranges that move
// with its version. With a ceiling, the last package is held to old versions,
// which rules out the newer releases of all the others.
func largeProblem(ceiling bool) Problem {
	const packages, versions, group = 2000, 50, 50
	random := rand.New(rand.NewPCG(1, 0))
	name := func(i int) string { return fmt.Sprintf("p%04d", i) }
	repo := repository{}
	for i := range packages {
		var needs []string
		if later := group - 1 - i%group; later > 0 {
			needs = []string{name(i + 1), name(i + 1 + random.IntN(later)), name(i + 1 + random.IntN(later)), name(i + 1 + random.IntN(later))}
		}
		for minor := versions - 1; minor >= 0; minor-- {
			m := pkgformat.Manifest{Name: name(i), Version: fmt.Sprintf("1.%d.0", minor), Requires: map[string]string{}}
			for _, other := range needs {
				m.Requires[other] = fmt.Sprintf("^1.%d", minor)
			}
			if ceiling && i == group-1 && minor >= versions/2 {
				m.Kubernetes = ">=1.99"
			}
			repo[m.Name] = append(repo[m.Name], m)
		}
	}
	problem := parse("server 1.34.0").Problem
	problem.Source = indexed{repo}
	problem.Requests = []Request{{Ref: Ref{"here", name(0)}, Home: "here", Candidates: repo[name(0)]}}
	return problem
}

func BenchmarkSolve(b *testing.B) {
	for _, c := range []struct {
		name, version string
		ceiling       bool
	}{{"newest", "1.49.0", false}, {"backtracking", "1.24.0", true}} {
		b.Run(c.name, func(b *testing.B) {
			problem := largeProblem(c.ceiling)
			b.ReportAllocs()
			for b.Loop() {
				solution, err := Solve(b.Context(), problem)
				if err != nil || len(solution.Choices) != 50 || solution.Choices[49].Release.Version != c.version {
					b.Fatal(outcome(solution, err))
				}
			}
		})
	}
}

func BenchmarkGiveUp(b *testing.B) {
	problem := pigeonhole(20)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := Solve(b.Context(), problem); !errors.Is(err, errTooHard) {
			b.Fatal(err)
		}
	}
}
