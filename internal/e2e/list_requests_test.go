package e2e

import (
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/internal/testfleet"
)

func TestListRequestsDontGrow(t *testing.T) {
	t.Parallel()
	s := newLab(t).newSite(t)
	s.createNamespace()
	noError(t, retry(patience, func() error {
		return s.api.Get().AbsPath(s.path("serviceaccounts"), "default").Do(t.Context()).Error()
	}))
	fleet, err := testfleet.New(s.config, []string{s.namespace})
	noError(t, err)

	// Other tests' instances come and go, so each list of all namespaces is shown only this one.
	confine := func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.URL.Query().Has("limit") && !strings.Contains(r.URL.Path, "/namespaces/") {
			api, resource := path.Split(r.URL.Path)
			r = r.Clone(r.Context())
			r.URL.Path = path.Join(api, "namespaces", s.namespace, resource)
		}
		server.ServeHTTP(w, r)
	}
	requestsOf := func(command, eachRow string, instances int) (requests []string) {
		p := s.start(command, confine)
		if said := p.exits(0); strings.Count(said, eachRow) != instances {
			t.Fatalf("kpkg %s should say %q %d times:\n%s", command, eachRow, instances, said)
		}
		for _, r := range p.proxy.Requests() {
			requests = append(requests, r.Method+" "+r.URL.Path)
		}
		return slices.Sorted(slices.Values(requests))
	}
	commands := map[string]string{"list -A": " healthy\n", "status -A": " healthy\n", "list -A --image fleet/web": " 1     " + testfleet.Image}
	few := map[string][]string{}
	noError(t, fleet.Grow(t.Context(), 2))
	for command, eachRow := range commands {
		few[command] = requestsOf(command, eachRow, 2)
	}
	noError(t, fleet.Grow(t.Context(), 40))
	for command, eachRow := range commands {
		if many := requestsOf(command, eachRow, 40); !slices.Equal(many, few[command]) {
			t.Errorf("kpkg %s sent for 2 instances\n%q\nand for 40\n%q", command, few[command], many)
		}
	}
}
