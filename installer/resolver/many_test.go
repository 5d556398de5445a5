package resolver

import (
	"fmt"
	"testing"

	"kpkg.dev/kpkg/pkgformat"
)

// A file may list 2,000 instances, and they must fit the limit on work.
func TestManyRequestsAreWithinTheLimit(t *testing.T) {
	const requests = 2000
	repo := repository{}
	for minor := 19; minor >= 0; minor-- {
		version := fmt.Sprintf("1.%d.0", minor)
		repo["app"] = append(repo["app"], pkgformat.Manifest{Name: "app", Version: version, Requires: map[string]string{"db": "^" + version}})
		repo["db"] = append(repo["db"], pkgformat.Manifest{Name: "db", Version: version})
	}
	for _, namespaces := range []int{1, requests} {
		problem := Problem{Source: indexed{repo}}
		for i := range requests {
			home := fmt.Sprint("team-", i%namespaces)
			problem.Requests = append(problem.Requests, Request{Ref: Ref{home, fmt.Sprint("app-", i)}, Home: home, Candidates: repo["app"]})
		}
		solution, err := Solve(t.Context(), problem)
		if err != nil || len(solution.Choices) != requests+namespaces {
			t.Errorf("in %d namespaces: %d choices, with error %v", namespaces, len(solution.Choices), err)
		}
	}
}
