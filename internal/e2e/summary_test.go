package e2e

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kpkg.dev/kpkg/internal/faultproxy"
)

// TestUnpublishedSummaryIsMended installs what every namespace's list shows, and so doesn't run in parallel.
func TestUnpublishedSummaryIsMended(t *testing.T) {
	const summary = "/api/v1/namespaces/kpkg-system/configmaps/kpkg.mended"
	s := newLab(t).newSite(t)
	artifact, err := s.fixtures.artifact(variant{"puppet", "{name: mended, version: 1.0.0, scope: cluster}\n"})
	noError(t, err)
	noError(t, os.WriteFile(filepath.Join(s.packages, "mended.kpkg"), artifact, 0o644))
	install := "install ./mended.kpkg -y -n " + s.namespace
	mustPublish := func(status string) {
		t.Helper()
		body, err := s.api.Get().AbsPath(summary).DoRaw(t.Context())
		noError(t, err)
		mustSay(t, string(body), `\"status\":\"`+status+`\"`)
	}
	defer s.run("forget mended -y")

	s.start(install, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		body, _ := io.ReadAll(r.Body) // the server refuses one that broke off
		r.Body = io.NopCloser(bytes.NewReader(body))
		if strings.Contains(r.URL.Path, "/configmaps") && bytes.Contains(body, []byte(`\"status\":\"installed\"`)) {
			faultproxy.Refuse(w, http.StatusForbidden, "not now")
			return
		}
		server.ServeHTTP(w, r)
	}).exits(1)
	mustPublish("pending")
	mustNotSay(t, s.run(install), waitingForLock)
	mustPublish("installed")
}
