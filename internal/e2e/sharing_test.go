package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/internal/faultproxy"
)

// TestSharingOfSummaries changes what the whole cluster shares, and so doesn't run in parallel.
func TestSharingOfSummaries(t *testing.T) {
	const binding = "/apis/rbac.authorization.k8s.io/v1/namespaces/kpkg-system/rolebindings/kpkg-summaries"
	s := newLab(t).newSite(t)
	artifact, err := s.fixtures.artifact(variant{"puppet", "{name: shared, version: 1.0.0, scope: cluster}\n"})
	noError(t, err)
	noError(t, os.WriteFile(filepath.Join(s.packages, "shared.kpkg"), artifact, 0o644))
	install := "install ./shared.kpkg -y -n " + s.namespace
	wantBinding := func(want bool, when string) {
		t.Helper()
		err := s.api.Get().AbsPath(binding).Do(t.Context()).Error()
		if err != nil && !apierrors.IsNotFound(err) || (err == nil) != want {
			t.Fatalf("%s, reading the binding gives %v; want it to exist: %t", when, err, want)
		}
	}
	onGKE := func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.URL.Path != "/version" {
			server.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprint(w, `{"gitVersion": "v1.34.1-gke.1829001"}`)
	}
	hardened := func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if faultproxy.IsWrite(r) && strings.Contains(r.URL.Path, "/rolebindings") {
			faultproxy.Refuse(w, http.StatusForbidden, "binding system:authenticated is forbidden")
			return
		}
		server.ServeHTTP(w, r)
	}

	s.deleteLater(binding)
	mustSay(t, s.start(install, hardened).exits(0), "the cluster refuses to share their summaries")
	s.run("forget shared -y")
	mustSay(t, s.start(install, onGKE).exits(0), "On GKE, users of one namespace don't see")
	wantBinding(false, "after an install on GKE")

	s.start("reinstall shared -y --share-summaries", onGKE).exits(0)
	s.start("reinstall shared -y", onGKE).exits(0)
	wantBinding(true, "once it is asked for")

	s.run("forget shared -y")
	s.run(install)
	mustSay(t, s.start("reinstall shared -y", onGKE).exits(0), "loses the group system:authenticated")
	wantBinding(false, "after a change on GKE, where it was made unasked")

	s.run("forget shared -y")
	s.run(install)
	wantBinding(true, "on any other cluster")
	s.run("forget shared -y")
}
